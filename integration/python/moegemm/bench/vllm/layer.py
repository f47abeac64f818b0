"""One of vLLM's MoE layers, loaded by vLLM's loader from a seeded checkpoint."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.model_loader.reload import finalize_layerwise_processing
from vllm.utils.torch_utils import set_default_torch_dtype

from ...checkpoints import Recipe
from ...serving.summary import recipe_of
from ..checkpoint import DOWN, GATE, UP, Checkpoint, Projection
from ..presets import Settings
from . import producers, shared_expert


class Layer:
    def __init__(
        self, config: VllmConfig, arguments: Settings, *, has_shared_expert: bool = False
    ) -> None:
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
            if has_shared_expert:
                share = arguments["intermediate_size"] // arguments.get("tp_size", 1)
                mlp = shared_expert.build(config.quant_config, arguments["hidden_size"], share)
                tensors["shared_experts"] = mlp
            self.runner = FusedMoEFactory(**arguments | tensors)
        self.padding: Tensor | None = None  # The mask that a server has.
        self._shared = tensors.get("shared_experts")
        self.experts, self.moe = self.runner.routed_experts, self.runner.moe_config
        self.shards = (GATE, UP) if is_gated else (GATE,)
        self.routed_experts, self.has_bias = self.moe.num_experts, self.moe.has_bias
        self.hidden = self.moe.hidden_dim_unpadded
        self.intermediate = self.moe.intermediate_size_per_partition
        self.logits_dtype = self.moe.router_logits_dtype or torch.bfloat16
        self._holds_words = any(hasattr(self.experts, name) for name in producers.SIGNS_OF_WORDS)
        local_id = self.experts._map_global_expert_id_to_local_expert_id
        self._routed = [expert for expert in range(self.routed_experts) if local_id(expert) >= 0]
        self.local_experts = self._routed + [self.routed_experts] * has_shared_expert

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.experts)

    def checkpoint(self) -> Checkpoint:
        """It has 16 bits if vLLM quantizes on line."""
        is_online = self.experts.quant_method.uses_meta_device
        sizes = (self.hidden, self.moe.intermediate_size)
        weights = None if is_online else self.recipe.stored
        scale_dtype = self.moe.in_dtype if self._holds_words else torch.float32
        return Checkpoint(weights, *sizes, self.device, scale_dtype=scale_dtype)

    def load(self, checkpoint: Checkpoint) -> None:
        with set_current_vllm_config(self.config):
            self.load_tensors(checkpoint)
            if self.experts.quant_method.uses_meta_device:
                finalize_layerwise_processing(self.experts, self.config.model_config)
            self.experts.quant_method.process_weights_after_loading(self.experts)
            if self._shared:
                shared_expert.load(self._shared, checkpoint, self.routed_experts)

    def load_tensors(self, checkpoint: Checkpoint) -> None:
        parameters = dict(self.experts.named_parameters())
        for expert in self._routed:
            for name, shard, tensor in self._tensors(checkpoint, expert):
                if (parameter := parameters.get(name)) is not None:
                    parameter.weight_loader(parameter, tensor, name, shard, expert)

    def _tensors(self, checkpoint: Checkpoint, expert: int) -> Iterator[tuple[str, str, Any]]:
        shards = {shard: checkpoint.projection(expert, shard) for shard in (*self.shards, DOWN)}
        if self.moe.activation.value == "swigluoai":
            w13 = Projection(*checkpoint.alternating(expert, GATE, UP))
            shards = {"gpt_oss_w13": w13, "gpt_oss_w2": shards[DOWN]}
        for shard, projection in shards.items():
            if self._holds_words:
                bits = 4 if checkpoint.weights and checkpoint.weights.is_int4 else 8
                config = self.config.model_config.model_arch_config.quantization_config
                tensors = producers.integers(projection, bits, config)
            else:
                tensors = producers.floats(projection)
            if self.has_bias:
                tensors["bias"] = projection.bias
            for name, tensor in tensors.items():
                if tensor is not None:
                    yield f"{'w2' if shard.endswith(DOWN) else 'w13'}_{name}", shard, tensor

    def route(self, input: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        with set_forward_context(None, self.config):
            weights, ids = self.runner.router.select_experts(input, logits)
        if self._shared:
            return pad(ids, (0, 1), value=self.routed_experts), pad(weights, (0, 1), value=1)
        return ids, weights

    def __call__(self, input: Tensor, logits: Tensor) -> Tensor:
        with (
            set_current_vllm_config(self.config),
            set_forward_context(None, self.config, num_tokens=len(input), is_padding=self.padding),
        ):
            return self.runner(input, logits)
