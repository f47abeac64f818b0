"""Modular experts for vLLM's Standard and BatchedExperts formats."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe import modular_kernel as mk
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.fused_moe.config import (
    FusedMoEConfig,
    FusedMoEParallelConfig,
    FusedMoEQuantConfig,
    FusedMoEQuantDesc,
)
from vllm.model_executor.layers.fused_moe.moe_output import route_major_moe_output
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import (
    TopKWeightAndReduceDelegate,
    TopKWeightAndReduceNoOP,
)
from vllm.model_executor.layers.quantization.utils.quant_utils import GroupShape
from vllm.platforms import current_platform
from vllm.utils.deep_gemm import is_deep_gemm_e8m0_used

from ..checkpoints import Recipe
from ..ops import LayerOptions, Weights
from ..ops.quantizer import GROUP
from ..serving import compute

_Shape = tuple[int, ...]
_WEIGHT_TYPES = {"FP8": torch.float8_e4m3fn, "INT8": torch.int8}  # vLLM has names for the others.
_SCALES_IN_A_WORD = 4  # Of those that DeepEP rounds to powers of two.


@dataclass(kw_only=True)
class QuantConfig(FusedMoEQuantConfig):  # type: ignore[misc]
    """vLLM makes experts from it again when it rescales. Its own fields instruct the dispatcher."""

    recipe: Recipe
    static_scales: tuple[Tensor, Tensor] | None


def make_quant_config(
    moe: FusedMoEConfig,
    recipe: Recipe,
    w13: Weights,
    w2: Weights,
    static_scales: tuple[Tensor, Tensor] | None,
) -> QuantConfig:
    sent = FusedMoEQuantDesc()
    if _dispatcher_quantizes(moe, recipe):
        sent = FusedMoEQuantDesc(torch.float8_e4m3fn, GroupShape(GROUP, GROUP))
    dtype = _WEIGHT_TYPES.get(recipe.weights.type, recipe.weights.type.lower())
    weights = (FusedMoEQuantDesc(dtype, scale=w.scales, bias=w.bias) for w in (w13, w2))
    return QuantConfig(sent, sent, *weights, recipe=recipe, static_scales=static_scales)


def _dispatcher_quantizes(moe: FusedMoEConfig, recipe: Recipe) -> bool:
    """A layer quantizes as it routes. But tokens that cross ranks do so as FP8, where the
    dispatcher can quantize them as the recipe says."""
    parallel, inputs = moe.moe_parallel_config, recipe.inputs
    if not parallel.use_all2all_kernels and parallel.dp_size == 1:
        return False
    if (inputs.type, inputs.group) != ("FP8", GROUP) or moe.hidden_dim % GROUP:
        return False
    if not inputs.power_of_two:
        return True
    if parallel.use_deepep_ll_kernels:
        return bool(moe.hidden_dim % (_SCALES_IN_A_WORD * GROUP) == 0)
    return bool(is_deep_gemm_e8m0_used())  # Which is when vLLM's quantizer rounds up.


class Experts(mk.FusedMoEExpertsModular):  # type: ignore[misc]
    """What the two formats share. `selection` has checked the scheme and the activation."""

    quant_config: QuantConfig
    sm_limit = 0
    shares_gpu = False  # With the shared expert, on a second stream.

    @staticmethod
    def _supports_current_device() -> bool:
        return bool(current_platform.is_cuda() or current_platform.is_cpu())

    @staticmethod
    def _supports_no_act_and_mul() -> bool:
        return True

    @staticmethod
    def _supports_quant_scheme(weight_key: Any, activation_key: Any) -> bool:
        return True

    @staticmethod
    def _supports_activation(activation: MoEActivation) -> bool:
        return True

    @staticmethod
    def _supports_parallel_config(parallel: FusedMoEParallelConfig) -> bool:
        """Other dispatchers have layouts of their own, or leave the exchange to the experts."""
        return not parallel.use_passthrough_all2all and bool(
            not parallel.use_all2all_kernels
            or parallel.use_ag_rs_all2all_kernels
            or parallel.use_deepep_ht_kernels
            or parallel.use_deepep_ll_kernels
        )

    @staticmethod
    def _supports_expert_bias() -> bool:
        return True

    @staticmethod
    def _supports_batch_invariance() -> bool:
        return True

    def supports_packed_ue8m0_act_scales(self) -> bool:
        return self.quant_config.recipe.inputs.power_of_two and self.quant_config.is_quantized

    def moe_problem_size(self, a1: Tensor, w1: Tensor, w2: Tensor, topk_ids: Tensor) -> _Shape:
        """Packed weights do not show their sizes."""
        *_, rows, hidden = a1.shape
        options = self.quant_config.recipe.options
        return len(w1), rows, options.w13_parts * options.intermediate, hidden, topk_ids.shape[1]

    def workspace_shapes(
        self,
        M: int,  # noqa: N803
        N: int,  # noqa: N803
        K: int,  # noqa: N803
        topk: int,
        global_num_experts: int,
        local_num_experts: int,
        expert_tokens_meta: mk.ExpertTokensMetadata | None,
        activation: MoEActivation,
    ) -> tuple[_Shape, _Shape, _Shape]:
        """Asks only for the output, and leaves scratch to PyTorch's allocator.

        vLLM locks its workspace at the size of its largest batch, but a smaller batch has another
        plan, which may need more.
        """
        slabs = (local_num_experts,) if self.activation_format().is_batched else ()
        return (0,), (0,), (*slabs, M, K)

    def options(self) -> LayerOptions:
        """The one launch fills every SM, so that a shared expert would have to wait for it."""
        options = self.quant_config.recipe.options
        if self.shares_gpu and options.precision == "fastest":
            options = options._replace(precision="quantized")
        return options._replace(sm_limit=self.sm_limit) if self.sm_limit else options

    def layer(
        self, w1: Tensor, w2: Tensor, activation_scale: Tensor | None = None
    ) -> compute.Layer:
        return compute.Layer(
            Weights(w1, self.w1_scale, self.w1_bias),
            Weights(w2, self.w2_scale, self.w2_bias),
            self.options(),
            activation_scale,
        )

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        w1: Tensor,
        w2: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        activation: MoEActivation,
        global_num_experts: int,
        expert_map: Tensor | None,
        a1q_scale: Tensor | None,
        a2_scale: Tensor | None,
        workspace13: Tensor,
        workspace2: Tensor,
        expert_tokens_meta: Any,  # None, unless a dispatcher has counted the rows.
        apply_router_weight_on_input: bool,
    ) -> None:
        input_scales, activation_scale = self.quant_config.static_scales or (a1q_scale, None)
        layer = self.layer(w1, w2, activation_scale)
        rows = (output, hidden_states, input_scales)
        if self.activation_format().is_batched:
            tokens, top_k = topk_ids.shape
            # As if each rank had as many tokens as this one, and spread them evenly.
            expected_rows = tokens * self.num_dispatchers * top_k * len(w1) // global_num_experts
            layer.batched(*rows, expert_tokens_meta.expert_num_tokens, top_k, expected_rows)
        elif self._uses_post_gemm2_hook(len(hidden_states)):
            slots = layer.by_slot(hidden_states, topk_ids, expert_map)
            unsummed = route_major_moe_output(slots, topk_weights, topk_ids, expert_map)
            self._run_post_gemm2_hook(unsummed, output)
        else:
            if apply_router_weight_on_input:  # The dispatcher has applied them.
                topk_weights = torch.ones_like(topk_weights)
            host_counts = expert_tokens_meta and expert_tokens_meta.expert_num_tokens_cpu
            layer.standard(*rows, topk_ids, topk_weights, expert_map, host_counts)


class StandardExperts(Experts):
    @staticmethod
    def activation_format() -> mk.FusedMoEActivationFormat:
        return mk.FusedMoEActivationFormat.Standard

    def finalize_weight_and_reduce_impl(self) -> mk.TopKWeightAndReduce:
        return TopKWeightAndReduceNoOP()


class BatchedExperts(Experts):
    @staticmethod
    def activation_format() -> mk.FusedMoEActivationFormat:
        return mk.FusedMoEActivationFormat.BatchedExperts

    def finalize_weight_and_reduce_impl(self) -> mk.TopKWeightAndReduce:
        return TopKWeightAndReduceDelegate()


def experts_class(moe: FusedMoEConfig) -> type[Experts]:
    return BatchedExperts if moe.activation_format.is_batched else StandardExperts
