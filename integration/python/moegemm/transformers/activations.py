"""Recognizes an experts module's activation by the values that it gives.

Models and releases name an activation's parameters differently, and some ignore those they have.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..activations import activate
from ..checkpoints import DeclinedError, activation
from ..ops import LayerOptions

_POINTS = (-3e4, -300.0, -9.0, -2.5, -0.3, 0.4, 1.5, 8.0, 200.0, 2e4)  # Past any limit in use.
_TOLERANCE = 2e-5  # The two GELUs are 4e-4 apart at -2.5.


def recognize(experts: nn.Module) -> LayerOptions:
    points = torch.tensor(_POINTS, dtype=torch.float32, device="cpu")
    gate, up = torch.meshgrid(points, points, indexing="ij")
    if not experts.has_gate:
        up = torch.ones_like(up)
    learns = any(True for child in experts.children() for _ in child.parameters())
    theirs = None if learns else _their_values(experts, gate, up)
    for options in _candidates(experts):
        ours = activate(gate, up, options)
        margin = _TOLERANCE * (ours.abs() + up.abs().clamp(min=1))
        if theirs is not None and ((theirs - ours).abs() <= margin).all():
            alternates = experts.has_gate and not experts.is_concatenated
            return options._replace(gate_order="alternating") if alternates else options
    raise DeclinedError("moegemm lacks their activation")


def _their_values(experts: nn.Module, gate: Tensor, up: Tensor) -> Tensor:
    if not experts.has_gate:
        return experts.act_fn(gate.clone())
    rows = torch.stack([gate, up], dim=1 if experts.is_concatenated else 2)
    return experts._apply_gate(rows.flatten(1))


def _candidates(experts: nn.Module) -> Iterator[LayerOptions]:
    for name in ("silu", "gelu", "gelu_tanh", "relu2"):
        yield activation(name, gated=experts.has_gate)
    if not experts.has_gate:
        return
    for limit in _numbers(experts, "limit", "swiglu_limit"):
        yield activation("silu", limit=limit)
        yield activation("swiglustep", limit=limit)
        for alpha in _numbers(experts, "alpha", "swiglu_alpha"):
            yield activation("swigluoai_uninterleave", limit=limit, alpha=alpha, offset=1)
    for limit in _numbers(experts, "mlp_gate_softcap"):
        for up_limit in (*_numbers(experts, "mlp_up_softcap"), None):
            yield activation("situ", limit=limit, up_limit=up_limit)


def _numbers(experts: nn.Module, *names: str) -> list[float]:
    found = (getattr(owner, name, None) for owner in (experts, experts.config) for name in names)
    return [value for value in found if isinstance(value, (int, float)) and value > 0]
