"""The experts implementation. It reads a module's own weights, and keeps no copy of them."""

import torch
from torch import Tensor, nn
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from ..checkpoints import Recipe
from ..ops import Weights, routed_layer
from .adoption import adopt_on_first_call
from .experts import FP8_INPUTS, NAME, aligned, widened
from .layer import Layer, Projection
from .packed import packed_weights

_SCALE_TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float8_e8m0fnu, torch.uint8)


def register() -> None:
    for functions in (ALL_EXPERTS_FUNCTIONS, ALL_FP8_EXPERTS_FUNCTIONS):
        for name in (NAME, FP8_INPUTS):
            functions.register(name, experts_forward)


def experts_forward(
    experts: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    """Under expert parallelism a foreign slot's id is past the local experts, and is skipped."""
    layer: Layer | None = (
        experts.moegemm if hasattr(experts, "moegemm") else adopt_on_first_call(experts)
    )
    if layer is None:
        stock = ALL_EXPERTS_FUNCTIONS["auto" if "auto" in ALL_EXPERTS_FUNCTIONS else "grouped_mm"]
        return stock(experts, hidden_states, top_k_index, top_k_weights)
    if hidden_states.dtype is torch.float32:  # As from DeepSeek-V4's norms in transformers 5.17.
        rounded = hidden_states.bfloat16()
        return experts_forward(experts, rounded, top_k_index, top_k_weights).float()
    if layer.recipe.weights.is_packed:
        data13, data2, *order = packed_weights(experts, hidden_states.device)
        w13 = Weights(data13, None, _bias(experts, layer.w13), *order)
        w2 = Weights(data2, None, _bias(experts, layer.w2))
    else:
        w13, w2 = _byte_weights(experts, layer)
    if hidden_states.is_cpu and not torch.compiler.is_compiling():  # Some are only lent.
        w13, w2 = (Weights(*(t if t is None else aligned(t) for t in w)) for w in (w13, w2))
    asks_for_fp8 = experts.config._experts_implementation == FP8_INPUTS
    return routed_layer(
        hidden_states.contiguous(),
        top_k_index.contiguous(),
        top_k_weights.contiguous(),
        w13,
        w2,
        layer.on_request if asks_for_fp8 else layer.recipe.options,
    )


def _bias(experts: nn.Module, projection: Projection) -> Tensor | None:
    return getattr(experts, projection.bias) if projection.bias else None


def _byte_weights(experts: nn.Module, layer: Layer) -> tuple[Weights, Weights]:
    """Scales are spread anew on each call, so they follow whatever happens to the parameters."""
    recipe, w13, w2, _ = layer
    scales13, scales2 = getattr(experts, w13.scales), getattr(experts, w2.scales)
    readable = scales13.dtype == scales2.dtype and scales2.dtype in _SCALE_TYPES
    if recipe.stored != recipe.weights or not readable:
        scales13, scales2 = widened(scales13), widened(scales2)
    return _prepare(experts, recipe, w13, scales13), _prepare(experts, recipe, w2, scales2)


def _prepare(experts: nn.Module, recipe: Recipe, projection: Projection, scales: Tensor) -> Weights:
    n, k, parts = projection.n, projection.k, projection.scaled_parts
    if recipe.stored.has_blocks and (recipe.stored != recipe.weights or scales.ndim != 3):
        grids = scales.reshape(len(scales), parts, -1, -(-k // recipe.stored.block[1]))
        scales = recipe.refined_scales(grids, n // parts, k).flatten(1, 2)
    return recipe.prepare(getattr(experts, projection.values), scales, _bias(experts, projection))
