"""SGLang's top-k and experts, joined as its models join them and loaded by its loader."""

import copy
from typing import Any

import torch
from sglang.srt.configs.shared_experts import SharedExpertsConfig
from sglang.srt.layers.moe.ep_moe.layer import get_moe_impl_class
from sglang.srt.layers.moe.topk import TopK
from sglang.srt.layers.quantization import get_quantization_config
from sglang.srt.model_loader.loader import DefaultModelLoader
from sglang.srt.runtime_context import get_device
from torch import Tensor, nn

from ...checkpoints import Recipe
from ...serving.summary import recipe_of
from ..checkpoint import DOWN, GATE, STATIC_INPUT_SCALE, UP, Checkpoint, Projection
from ..presets import Settings


def quant_config(quantization: Settings) -> Any:
    """What SGLang's loader makes of a config.json's `quantization_config`."""
    name = quantization["quant_method"].replace("modelopt", "modelopt_fp8")
    config = get_quantization_config(name).from_config(copy.deepcopy(quantization))
    if name == "fp8":
        config.is_fp4_experts = quantization.get("expert_dtype") == "fp4"
    return config


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Any, experts: Settings, router: Settings) -> None:
        """Takes arguments of FusedMoE and of TopK, but for those that follow from others."""
        super().__init__()
        self.device = torch.device(get_device().device)
        self.hidden, self.intermediate = experts["hidden_size"], experts["intermediate_size"]
        shared = experts.get("num_fused_shared_experts", 0)
        self.routed_experts = experts["num_experts"] - shared
        self.local_experts = list(range(experts["num_experts"]))
        self.has_bias = experts.get("with_bias", False)
        self.logits_dtype = torch.bfloat16 if "correction_bias" not in router else torch.float32
        self._factor = experts.get("routed_scaling_factor")
        with self.device:
            self.experts = get_moe_impl_class(config)(
                layer_id=0,
                quant_config=config,
                prefix="model.layers.0.mlp.experts",
                **{"params_dtype": torch.bfloat16, "inplace": False} | experts,
            )
        self.topk = TopK(
            experts["top_k"] - shared,
            layer_id=0,
            routed_scaling_factor=self._factor,
            apply_routed_scaling_factor_on_output=(
                self.experts.should_fuse_routed_scaling_factor_in_topk
            ),
            is_fp4_experts=getattr(config, "is_fp4_experts", False),
            shared_experts=SharedExpertsConfig(num_fused_shared_experts=shared),
            **router,
        )
        self.topk.bind_runner_backend(self.experts.runner_backend)

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.experts)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.recipe.stored, self.hidden, self.intermediate, self.device)

    def load(self, checkpoint: Checkpoint) -> None:
        """As SGLang loads a model, and later updates it from disk."""
        DefaultModelLoader.restore_weights_before_loading(self, self.device)
        self.load_tensors(checkpoint)
        DefaultModelLoader.postprocess_weights(self, self.device)

    def load_tensors(self, checkpoint: Checkpoint) -> None:
        if self.has_bias:
            self._load_gpt_oss(checkpoint)
            return
        parameters = dict(self.named_parameters())
        mapping = self.experts.make_expert_params_mapping(GATE, DOWN, UP, self.experts.num_experts)
        for prefix, _, expert, shard in mapping:
            if shard == UP and not self.experts.moe_runner_config.is_gated:
                continue
            for leaf, tensor in self.stored(checkpoint.projection(expert, shard)).items():
                parameter = parameters[name := prefix + leaf]
                parameter.weight_loader(parameter, tensor, name, shard_id=shard, expert_id=expert)

    def stored(self, projection: Projection) -> Settings:
        """The tensors of one matrix, under the names and in the types that its producer gives."""
        values, scales, *_ = projection
        config = self.experts.quant_config
        if scales is None:
            return {"weight": values}
        if getattr(config, "is_fp4_experts", False):
            values, scales = values.view(torch.int8), scales.view(torch.float8_e8m0fnu)
        if config.get_name() == "fp8" and config.weight_block_size:
            return {"weight": values, "weight_scale_inv": scales}
        is_static = scales.ndim == 0 and getattr(config, "activation_scheme", "") != "dynamic"
        inputs = {"input_scale": torch.tensor(STATIC_INPUT_SCALE)} if is_static else {}
        return {"weight": values, "weight_scale": scales} | inputs

    def _load_gpt_oss(self, checkpoint: Checkpoint) -> None:
        """It stores all experts in one tensor, in which gate and up alternate."""
        for name, shards in (("w13", (GATE, UP)), ("w2", (DOWN,))):
            experts = [checkpoint.alternating(expert, *shards) for expert in self.local_experts]
            leaves = ("weight", "weight_scale", "weight_bias")
            for leaf, tensors in zip(leaves, zip(*experts, strict=True), strict=True):
                parameter = getattr(self.experts, key := f"{name}_{leaf}")
                parameter.weight_loader(parameter, torch.stack(tensors), key, None, None)

    def route(self, input: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        chosen = self.topk(input, logits)
        return chosen.topk_ids, chosen.topk_weights * (self._factor or 1)

    def forward(self, input: Tensor, logits: Tensor) -> Tensor:
        return self.experts(input, self.topk(input, logits))
