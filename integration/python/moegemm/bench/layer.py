"""One of vLLM's MoE layers, loaded by vLLM's loader from a seeded checkpoint."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.model_loader.reload import finalize_layerwise_processing
from vllm.utils.torch_utils import set_default_torch_dtype

from ..checkpoints import DeclinedError, Recipe
from ..serving.summary import verdict_on
from .checkpoint import DOWN, GATE, STATIC_INPUT_SCALE, UP, Checkpoint
from .presets import Settings


class Layer:
    def __init__(self, config: VllmConfig, arguments: Settings) -> None:
        self.config, self.device = config, torch.device(config.device_config.device)
        is_gated = not arguments.get("activation", "").endswith("_no_mul")
        bias = torch.zeros(arguments["num_experts"], device=self.device)
        tensors = {
            "quant_config": config.quant_config,
            "ckpt_names": (GATE, DOWN, UP if is_gated else None),
            "e_score_correction_bias": bias if arguments.get("e_score_correction_bias") else None,
        }
        dtype = config.model_config.dtype
        with set_current_vllm_config(config), set_default_torch_dtype(dtype), self.device:
            self.runner = FusedMoEFactory(**arguments | tensors)
        self.experts, self.moe = self.runner.routed_experts, self.runner.moe_config
        self.shards = (GATE, UP) if is_gated else (GATE,)

    @property
    def recipe(self) -> Recipe:
        """Raises DeclinedError unless moegemm runs the layer."""
        verdict = verdict_on(self.experts)
        if isinstance(verdict, DeclinedError):
            raise verdict
        return verdict

    @property
    def local_experts(self) -> list[int]:
        local_id = self.experts._map_global_expert_id_to_local_expert_id
        return [expert for expert in range(self.moe.num_experts) if local_id(expert) >= 0]

    def checkpoint(self) -> Checkpoint:
        """In the format that the layer loads. That is 16 bits if vLLM quantizes on line."""
        is_online = self.experts.quant_method.uses_meta_device
        sizes = (self.moe.hidden_dim_unpadded, self.moe.intermediate_size)
        return Checkpoint(None if is_online else self.recipe.stored, *sizes, self.device)

    def load(self, checkpoint: Checkpoint) -> None:
        with set_current_vllm_config(self.config):
            self.load_tensors(checkpoint)
            if self.experts.quant_method.uses_meta_device:
                finalize_layerwise_processing(self.experts, self.config.model_config)
            self.experts.quant_method.process_weights_after_loading(self.experts)

    def load_tensors(self, checkpoint: Checkpoint) -> None:
        parameters = dict(self.experts.named_parameters())
        for expert in self.local_experts:
            for name, shard, tensor in self._tensors(checkpoint, expert):
                if (parameter := parameters.get(name)) is not None:
                    parameter.weight_loader(parameter, tensor, name, shard, expert)

    def _tensors(self, checkpoint: Checkpoint, expert: int) -> Iterator[tuple[str, str, Any]]:
        """Under each name that one of vLLM's methods has for them."""
        shards: Settings = {s: checkpoint.projection(expert, s) for s in (*self.shards, DOWN)}
        if self.moe.activation.value == "swigluoai":
            pairs = zip(shards[GATE], shards[UP], strict=True)
            w13 = [torch.stack(pair, 1).flatten(0, 1) for pair in pairs]
            shards = {"gpt_oss_w13": w13, "gpt_oss_w2": shards[DOWN]}
        for shard, (values, scales, bias) in shards.items():
            tensors = {
                "input_scale": torch.tensor(STATIC_INPUT_SCALE),
                **dict.fromkeys(("weight_scale", "weight_scale_inv"), scales),
                "bias": bias,
                **dict.fromkeys(("weight", "weight_packed"), values),
            }
            for name, tensor in tensors.items():
                if tensor is not None:
                    yield f"{'w2' if shard.endswith(DOWN) else 'w13'}_{name}", shard, tensor

    def route(self, input: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each token's experts, and their weights."""
        with set_forward_context(None, self.config):
            weights, ids = self.runner.router.select_experts(input, logits)
        return ids, weights

    def __call__(self, input: Tensor, logits: Tensor) -> Tensor:
        with (
            set_current_vllm_config(self.config),
            set_forward_context(None, self.config, num_tokens=len(input)),
        ):
            return self.runner(input, logits)
