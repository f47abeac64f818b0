"""Turns an activation, as models' configs and runtimes name it, into a layer's options."""

import math

from ..ops import LayerOptions
from .formats import DeclinedError

_WITHOUT_PARAMETERS = {
    "gelu": "gelu",
    "gelu_tanh": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu2": "squared_relu",
}


def activation(
    name: str,
    *,
    gated: bool = True,
    limit: float | None = None,
    alpha: float | None = None,
    offset: float | None = None,
    up_limit: float | None = None,
) -> LayerOptions:
    """An activation ignores the parameters that it lacks. A limit that is not positive is none."""
    limit, up_limit = (float(cap) if cap and cap > 0 else 0.0 for cap in (limit, up_limit))
    if name == "swigluoai":  # As gpt-oss has it, whatever the parameters.
        return LayerOptions("gpt_oss", gate_order="alternating")
    if name == "silu":
        options = LayerOptions("clamped_silu", limit) if limit and gated else LayerOptions("silu")
    elif name == "swigluoai_uninterleave":
        options = LayerOptions("clamped_silu", limit or math.inf, float(alpha or 1))
        options = options._replace(activation_offset=float(offset or 0))
    elif name == "swiglustep":
        options = LayerOptions("capped_silu", limit)
    elif name == "situ":
        options = LayerOptions("situ", limit, activation_up_limit=up_limit)
    elif name in _WITHOUT_PARAMETERS:
        options = LayerOptions(_WITHOUT_PARAMETERS[name])
    else:
        raise DeclinedError(f"moegemm lacks their activation, {name}")
    return options if gated else options._replace(gate_order="none")
