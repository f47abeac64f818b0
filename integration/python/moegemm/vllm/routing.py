"""Reads from one of vLLM's routers whether, and how, the layer can route in its place."""

from typing import Any

from torch import Tensor
from vllm.model_executor.layers.fused_moe.router.base_router import get_moe_padding_mask
from vllm.model_executor.layers.fused_moe.router.cpu_router import CPURouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_bias_router import FusedTopKBiasRouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import FusedTopKRouter
from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import GroupedTopKRouter

from ..serving.routing import Routing, read_routing

_ROUTERS = (FusedTopKRouter, FusedTopKBiasRouter, GroupedTopKRouter, CPURouter)
# A router with any of these does more than choose by logits, or has a reader of its choices.
_EXTRAS = (
    *("custom_routing_function", "_hash_indices_table", "bias_vl"),
    *("eplb_state", "capture_fn", "_routing_replay_out"),
)


def routing_of(router: Any, logits: Tensor) -> Routing | None:
    if type(router) not in _ROUTERS or vars(router).get("num_fused_shared_experts"):
        return None
    if any(getattr(router, name, None) is not None for name in _EXTRAS):
        return None
    is_grouped = getattr(router, "use_grouped_topk", type(router) is GroupedTopKRouter)
    bias = getattr(router, "e_score_correction_bias", None)
    scale = getattr(router, "routed_scaling_factor", 1.0)
    if type(router) is CPURouter and not is_grouped and router.scoring_func == "softmax":
        bias, scale = None, 1.0  # It ignores them.
    return read_routing(
        logits,
        bias,
        top_k=router.top_k,
        scoring=router.scoring_func,
        renormalize=router.renormalize,
        scale=scale,
        groups=router.num_expert_group if is_grouped else None,
        top_groups=router.topk_group if is_grouped else None,
        is_padding=get_moe_padding_mask(len(logits)),
    )
