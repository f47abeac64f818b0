"""Modular experts for vLLM's Standard and BatchedExperts formats, on block FP8 or MXFP4."""

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe import modular_kernel as mk
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig, FusedMoEParallelConfig
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import (
    TopKWeightAndReduceDelegate,
    TopKWeightAndReduceNoOP,
)
from vllm.model_executor.layers.quantization.utils.quant_utils import (
    QuantKey,
    kFp8Dynamic128Sym,
    kFp8Static128BlockSym,
    kMxfp4Static,
)
from vllm.platforms import current_platform

from .. import abi
from ..binding import MoegemmError
from ..ops import LayerOptions, Weights, devices
from ..ops.operands import type_of
from ..ops.quantizer import GROUP
from . import compute

_Shape = tuple[int, ...]
_WEIGHT_TYPES = {kFp8Static128BlockSym: abi.Type.E4M3, kMxfp4Static: abi.Type.MXFP4}


class Experts(mk.FusedMoEExpertsModular):  # type: ignore[misc]
    """What the two formats share."""

    scale_rounding = "exact"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._options = self._activation_options()._replace(
            scale_rounding=self.scale_rounding,
            batch_invariant=envs.VLLM_BATCH_INVARIANT,
            intermediate=self.moe_config.intermediate_size_per_partition,
        )

    def _activation_options(self) -> LayerOptions:
        activation, config = self.moe_config.activation, self.activation_config
        if activation == MoEActivation.SWIGLUOAI:
            return LayerOptions("gpt_oss", gate_order="alternating")
        if activation == MoEActivation.SWIGLUOAI_UNINTERLEAVE:
            return LayerOptions("gpt_oss", config.clamp_limit, config.alpha)
        if config.clamp_limit is not None:
            return LayerOptions("clamped_silu", config.clamp_limit)
        return LayerOptions("silu")

    @staticmethod
    def is_supported_config(
        experts: type["Experts"],
        moe_config: FusedMoEConfig,
        weight_key: QuantKey | None,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[bool, str | None]:
        check = mk.FusedMoEExperts.is_supported_config
        _, reason = check(experts, moe_config, weight_key, *args, **kwargs)
        reason = reason or _other_obstacle(moe_config, _WEIGHT_TYPES[weight_key])
        return reason is None, reason

    @staticmethod
    def _supports_current_device() -> bool:
        return bool(current_platform.is_cuda() or current_platform.is_cpu())

    @staticmethod
    def _supports_no_act_and_mul() -> bool:
        return False

    @staticmethod
    def _supports_quant_scheme(
        weight_key: QuantKey | None, activation_key: QuantKey | None
    ) -> bool:
        return weight_key in _WEIGHT_TYPES and activation_key == kFp8Dynamic128Sym

    @staticmethod
    def _supports_activation(activation: MoEActivation) -> bool:
        gpt_oss = (MoEActivation.SWIGLUOAI, MoEActivation.SWIGLUOAI_UNINTERLEAVE)
        return activation in (MoEActivation.SILU, *gpt_oss)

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

    def moe_problem_size(self, a1: Tensor, w1: Tensor, w2: Tensor, topk_ids: Tensor) -> _Shape:
        """Packed weights do not show their sizes."""
        *_, rows, hidden = a1.shape
        return len(w1), rows, 2 * self._options.intermediate, hidden, topk_ids.shape[1]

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
        layer = compute.Layer(
            Weights(w1, self.w1_scale, self.w1_bias),
            Weights(w2, self.w2_scale, self.w2_bias),
            self._options,
        )
        rows = (output, hidden_states, a1q_scale)
        if self.activation_format().is_batched:
            tokens, top_k = topk_ids.shape
            # As if each rank had as many tokens as this one, and spread them evenly.
            expected_rows = tokens * self.num_dispatchers * top_k * len(w1) // global_num_experts
            layer.batched(*rows, expert_tokens_meta.expert_num_tokens, top_k, expected_rows)
        else:
            if apply_router_weight_on_input:  # The dispatcher has applied them.
                topk_weights = torch.ones_like(topk_weights)
            host_counts = expert_tokens_meta and expert_tokens_meta.expert_num_tokens_cpu
            layer.standard(*rows, topk_ids, topk_weights, expert_map, host_counts)


def _other_obstacle(config: FusedMoEConfig, weight_type: abi.Type) -> str | None:
    """What vLLM's own checks do not ask about."""
    intermediate = config.intermediate_size_per_partition
    # Gate and up have FP8 blocks of their own, which must not straddle.
    if weight_type == abi.Type.E4M3 and intermediate % GROUP:
        return f"the intermediate size of a rank, {intermediate}, is no multiple of {GROUP}"
    if config.activation == MoEActivation.SWIGLUOAI_UNINTERLEAVE and (
        config.swiglu_beta != 1 or not config.swiglu_limit
    ):
        return f"swiglu_beta is {config.swiglu_beta} and swiglu_limit is {config.swiglu_limit}"
    try:
        desc = abi.LayerDesc(
            experts=config.num_local_experts,
            hidden=config.hidden_dim,
            intermediate=intermediate,
            top_k=config.experts_per_token,
            max_tokens=1,
            input_type=type_of("the model's dtype", config.in_dtype),
            weight_type=weight_type,
        )
        info = devices.context(torch.device(config.device)).query_layer(desc)
    except MoegemmError as error:
        return str(error)
    return "it has no tuned kernel for them on this GPU" if info.portable else None


class StandardExperts(Experts):
    @staticmethod
    def activation_format() -> mk.FusedMoEActivationFormat:
        return mk.FusedMoEActivationFormat.Standard

    @property
    def expects_unquantized_inputs(self) -> bool:
        """The layer quantizes as it routes, but tokens that cross ranks should do so as FP8."""
        parallel = self.moe_config.moe_parallel_config
        return not parallel.use_all2all_kernels and parallel.dp_size == 1

    def finalize_weight_and_reduce_impl(self) -> mk.TopKWeightAndReduce:
        return TopKWeightAndReduceNoOP()


class BatchedExperts(Experts):
    @staticmethod
    def activation_format() -> mk.FusedMoEActivationFormat:
        return mk.FusedMoEActivationFormat.BatchedExperts

    def finalize_weight_and_reduce_impl(self) -> mk.TopKWeightAndReduce:
        return TopKWeightAndReduceDelegate()
