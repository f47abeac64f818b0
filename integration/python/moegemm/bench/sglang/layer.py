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
from ..checkpoint import DOWN, GATE, STATIC_INPUT_SCALE, UP, Checkpoint
from ..presets import Settings
from ..producers import compressed_integers

_MODELOPT = {"FP8": "modelopt_fp8", "NVFP4": "modelopt_fp4", "MXFP8": "mxfp8"}


def quant_config(quantization: Settings) -> Any:
    """What SGLang's loader makes of a config.json's `quantization_config`."""
    name = quantization["quant_method"]
    if name == "modelopt":
        name = _MODELOPT[quantization["quant_algo"].removeprefix("W4A16_")]
        quantization = {"activation_scheme": "dynamic", "ignore": []} | quantization
        quantization["quant_method"] = "mxfp8" if name == "mxfp8" else "modelopt"
    config = get_quantization_config(name).from_config(copy.deepcopy(quantization))
    if name == "fp8":
        config.is_fp4_experts = quantization.get("expert_dtype") == "fp4"
    return config


def _nvfp4(values: Tensor, scales: Tensor, global_scale: Tensor, producer: str) -> Settings:
    input_scale = torch.tensor(STATIC_INPUT_SCALE)
    if producer.startswith("modelopt"):
        own = {"weight": values, "weight_scale_2": global_scale, "input_scale": input_scale}
    else:
        own = {"weight_packed": values, "weight_global_scale": 1 / global_scale[None]}
        own["input_global_scale"] = 1 / input_scale[None]
    return own | {"weight_scale": scales}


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
        weights = self.recipe.stored
        dtype = self.experts.params_dtype if weights.is_int4 else torch.float32
        return Checkpoint(weights, self.hidden, self.intermediate, self.device, scale_dtype=dtype)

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
            for leaf, tensor in self.stored(checkpoint, expert, shard).items():
                parameter = parameters[name := prefix + leaf]
                parameter.weight_loader(parameter, tensor, name, shard_id=shard, expert_id=expert)

    def stored(self, checkpoint: Checkpoint, expert: int, shard: str) -> Settings:
        """The tensors of one matrix, under the names and in the types that its producer gives."""
        values, scales, _, global_scale, _ = projection = checkpoint.projection(expert, shard)
        config = self.experts.quant_config
        if not checkpoint.weights or scales is None:
            return {"weight": values}
        if getattr(config, "quant_format", None) == "pack-quantized":
            return compressed_integers(projection, 4 if checkpoint.weights.is_int4 else 8)
        if global_scale is not None:
            return _nvfp4(values, scales, global_scale, config.get_name())
        if getattr(config, "is_fp4_experts", False):
            values, scales = values.view(torch.int8), scales.view(torch.float8_e8m0fnu)
        if config.get_name() in ("fp8", "mxfp8") and config.weight_block_size:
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
