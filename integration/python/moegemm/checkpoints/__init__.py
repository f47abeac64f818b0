"""What a checkpoint's experts are, and how moegemm runs them. Every adapter decides here.

An adapter states the experts' `WeightFormat`, `Inputs` and `activation` as its runtime found them.
`make_recipe` answers with a `Recipe`, or raises `DeclinedError`. Nothing here imports a runtime.
"""

from .activations import activation
from .config import declared_inputs
from .formats import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    MXFP8,
    NVFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    WeightFormat,
    awq_weights,
    integer_weights,
    nvfp4_weights,
)
from .recipe import Recipe, make_recipe
from .reordering import Order, sorting_orders

__all__ = [
    "BY_CHANNEL",
    "BY_TENSOR",
    "MXFP4",
    "MXFP8",
    "NVFP4",
    "UNQUANTIZED",
    "DeclinedError",
    "Inputs",
    "Order",
    "Recipe",
    "WeightFormat",
    "activation",
    "awq_weights",
    "declared_inputs",
    "integer_weights",
    "make_recipe",
    "nvfp4_weights",
    "sorting_orders",
]
