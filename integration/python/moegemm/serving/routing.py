"""A routing that a runtime has not yet done, so that the layer can do it in its one launch."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import abi
from ..ops import LayerOptions, Router

FEW_TOKENS = 16  # With more, the layer's router is a launch of its own, like the runtime's.
_SCORINGS = {"softmax": "softmax", "sigmoid": "sigmoid", "sqrtsoftplus": "sqrt_softplus"}
_LOGIT_TYPES = (torch.float32, torch.bfloat16, torch.float16)


class Routing(NamedTuple):
    logits: Tensor
    bias: Tensor | None
    router: Router
    is_padding: Tensor | None

    def scaled(self, factor: float) -> "Routing":
        """With every slot's weight multiplied."""
        router = self.router
        routed, shared = router.routed_scale * factor, router.shared_weight * factor
        return self._replace(router=router._replace(routed_scale=routed, shared_weight=shared))


def is_few(logits: Tensor) -> bool:
    """A compiled graph may serve any batch."""
    return not torch.compiler.is_compiling() and 0 < len(logits) <= FEW_TOKENS


def may_route(options: LayerOptions) -> bool:
    """Otherwise no launch is saved, and one router for all batches keeps them alike."""
    return options.precision != "quantized" and not options.batch_invariant


def read_routing(
    logits: Tensor,
    bias: Tensor | None,
    *,
    top_k: int,
    scoring: str,
    renormalize: bool,
    scale: float,
    groups: int | None,
    top_groups: int | None,
    is_padding: Tensor | None = None,
) -> Routing | None:
    """From the settings of a model's config.json. None if the library has no such router."""
    experts, groups, top_groups = logits.shape[-1], groups or 1, top_groups or 1
    fits = (
        scoring in _SCORINGS
        and scale > 0
        and logits.dtype in _LOGIT_TYPES
        and logits.ndim == 2
        and logits.stride(1) == 1
        and experts <= abi.MAX_ROUTER_EXPERTS
        and groups <= abi.MAX_ROUTER_GROUPS
        and groups < experts
        and experts % groups == 0
        and top_k <= experts // groups * top_groups
        and (bias is None or (bias.dtype is torch.float32 and bias.shape == (experts,)))
    )
    if not fits:
        return None
    grouping = (groups, top_groups) if top_groups < groups else (0, 0)
    router = Router(top_k, _SCORINGS[scoring], bool(renormalize), float(scale), *grouping)
    return Routing(logits, bias, router, is_padding)
