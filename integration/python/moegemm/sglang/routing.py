"""Puts off SGLang's top-k where the layer can route in its place."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sglang.srt.layers.moe import topk
from sglang.srt.runtime_context import get_exec, get_parallel
from torch import Tensor

from ..serving.routing import Routing, read_routing


class Deferred(topk.StandardTopKOutput):  # type: ignore[misc]
    """Some models and dispatchers use the ids or weights. SGLang's router runs once any does."""

    routing: Routing
    _select: Callable[[], Any]

    @classmethod
    def of(cls, routing: Routing, select: Callable[[], Any]) -> "Deferred":
        deferred = cls(None, None, routing.logits)
        deferred.routing, deferred._select = routing, select
        return deferred

    @functools.cached_property
    def _selected(self) -> Any:
        return self._select()

    @property
    def is_pending(self) -> bool:
        return "_selected" not in vars(self)

    @property
    def topk_weights(self) -> Tensor:
        return self._selected.topk_weights

    @property
    def topk_ids(self) -> Tensor:
        return self._selected.topk_ids

    def __iter__(self) -> Iterator[Tensor]:
        yield from self._selected

    def __getitem__(self, index: Any) -> Any:
        return self._selected[index]

    def _replace(self, **fields: Tensor) -> Any:
        return self._selected._replace(**fields)


def routing_of(config: Any, logits: Tensor) -> Routing | None:
    """`config` is a TopKConfig."""
    if config.runner_backend is not None or config.custom_routing_function or _does_more():
        return None
    bias, scoring, is_grouped = config.correction_bias, config.scoring_func, config.use_grouped_topk
    if bias is not None and is_grouped:
        scoring = "sigmoid"  # Whatever the config says.
    elif bias is not None and scoring == "softmax":  # SGLang's kernels differ on its meaning.
        return None
    factor, shared = config.routed_scaling_factor or 1.0, config.num_shared_topk_slots
    if shared and (shared > 1 or bias is None or not config.renormalize):  # Here too.
        return None
    scale = factor if config.apply_routed_scaling_factor_on_output else 1.0
    routing = read_routing(
        logits,
        bias,
        top_k=config.top_k - shared,
        scoring=scoring,
        renormalize=config.renormalize,
        scale=scale,
        groups=config.num_expert_group if is_grouped else None,
        top_groups=config.topk_group if is_grouped else None,
    )
    if not routing or not shared:
        return routing
    weight = scale / factor * (config.fused_shared_experts_scaling_factor or 1.0)
    router = routing.router._replace(top_k=config.top_k, shared_slots=shared, shared_weight=weight)
    return routing._replace(router=router)


def _does_more() -> bool:
    """SGLang's router also records its choices, hides padding, and names other ranks' experts."""
    return bool(
        get_exec().moe.expert_distribution_recorder_mode
        or topk.get_global_experts_capturer() is not None
        or topk.routing_simulation_enabled()
        or topk._resolve_dp_real_rows() is not None
        or get_parallel().moe_ep_size > 1
    )
