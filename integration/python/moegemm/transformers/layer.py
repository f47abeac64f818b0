"""Works out from a quantized module's tensors how moegemm runs it, or says why it cannot."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..abi import PER_TENSOR, WHOLE
from ..checkpoints import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    NVFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    Recipe,
    WeightFormat,
    integer_weights,
    make_recipe,
)
from ..checkpoints.config import DeclaredScheme, declared_scheme
from ..ops import LayerOptions
from ..ops.packing import FP4_PAIRS, MXFP4_GROUP, NVFP4_GROUP
from ..serving.precision import precision
from .activations import recognize
from .experts import EXTRA_SUFFIXES, SCALE_SUFFIXES, VALUE_SUFFIXES, local, naming, projections

_BYTE_TYPES = {torch.float8_e4m3fn: "FP8", torch.int8: "INT8"}
_FP4_GROUPS = {MXFP4: MXFP4_GROUP, NVFP4: NVFP4_GROUP}
_WORD_CODES = 8  # Of INT4, in an int32.


class Projection(NamedTuple):
    """w13 or w2, as a module holds it."""

    values: str  # The names of its tensors.
    scales: str
    bias: str | None
    n: int
    k: int
    scaled_parts: int = 1  # 2 where gate and up were quantized as two matrices.
    extra: str | None = None  # The name of NVFP4's global scales, or of the zero points.
    groups: str | None = None  # The name of each column's group, if those are reordered.


class Layer(NamedTuple):
    """A module that moegemm has looked at keeps this as its attribute `moegemm`."""

    recipe: Recipe
    w13: Projection
    w2: Projection
    on_request: LayerOptions  # In place of the recipe's, where FP8 inputs are asked for.


class Origin(NamedTuple):
    """What the module's tensors do not tell."""

    config: Mapping[str, Any]  # The quantization_config.
    names: Sequence[Sequence[str]] = (("experts",),)  # By which that may target each matrix.
    gate_apart: bool = False  # The checkpoint is known to hold gate and up as two matrices.


def describe(experts: nn.Module, origin: Origin) -> Layer:
    """Reads only the types and shapes of tensors, so they may be on the meta device."""
    with naming(experts):
        if getattr(experts, "has_post_expert_norm", False):
            raise DeclinedError("each expert's output is normalized")
        activation = recognize(experts)._replace(precision=precision(is_strict=False))
        schemes = {declared_scheme(origin.config, names) for names in origin.names}
        if len(schemes) > 1:
            raise DeclinedError("their projections are quantized by different schemes")
        scheme = schemes.pop()
        w13, w2 = _projections(experts)
        weights = _weight_format(experts, w13, w2, scheme)
        if suffix := EXTRA_SUFFIXES.get(weights.type):
            w13, w2 = (
                each._replace(extra=_held(experts, name, [suffix], suffix[1:].replace("_", " ")))
                for each, name in zip((w13, w2), projections(experts), strict=True)
            )
        if weights.is_reordered:
            w13, w2 = (
                _reordered(experts, name, each)
                for each, name in zip((w13, w2), projections(experts), strict=True)
            )
        if weights.has_blocks and experts.has_gate:
            w13 = w13._replace(scaled_parts=_scaled_parts(experts, w13, weights, origin))
        scales = _tensor(experts, w2.scales)
        recipe = on_request = make_recipe(
            weights,
            _dynamic(scheme.inputs),
            activation,
            w2.k,
            dtype=scales.dtype,
            device=scales.device if scales.is_cuda else None,
        )
        if weights.is_int4:  # Only some groups can be packed.
            recipe.check(torch.device("cpu"), scales.dtype, len(scales), w13.k, top_k=1)
        if scheme.inputs == UNQUANTIZED and weights.type in ("FP8", "MXFP4"):
            on_request = make_recipe(weights, Inputs("FP8"), activation, w2.k)
    return Layer(recipe, w13, w2, on_request.options)


def _dynamic(inputs: Inputs) -> Inputs:
    """Static scales differ by expert. A token's own scale is finer than any, and clips nothing."""
    return inputs._replace(group=WHOLE, static=False) if inputs.group == PER_TENSOR else inputs


def _projections(experts: nn.Module) -> tuple[Projection, Projection]:
    names = [
        (
            _held(experts, name, VALUE_SUFFIXES, "values"),
            _held(experts, name, SCALE_SUFFIXES, "scales"),
            _held(experts, name, ["_bias"], "bias") if experts.has_bias else None,
        )
        for name in projections(experts)
    ]
    rows, hidden = (_tensor(experts, values).shape[1] for values, _, _ in names)
    intermediate = rows // 2 if experts.has_gate else rows
    return Projection(*names[0], rows, hidden), Projection(*names[1], hidden, intermediate)


def _held(experts: nn.Module, projection: str, suffixes: Sequence[str], what: str) -> str:
    for suffix in suffixes:
        if getattr(experts, projection + suffix, None) is not None:
            return projection + suffix
    raise DeclinedError(f"their {projection} has no {what}")


def _reordered(experts: nn.Module, name: str, projection: Projection) -> Projection:
    if projection.bias:
        raise DeclinedError("their groups are reordered, and they have biases")
    groups = _held(experts, name, ["_g_idx"], "g_idx")
    shape, count = list(_tensor(experts, groups).shape), len(_tensor(experts, projection.values))
    matrices = 2 if name == "gate_up_proj" else 1
    if shape not in ([count, projection.k], [count, matrices * projection.k]):
        raise DeclinedError(
            f"their {groups} is {shape}, and a rank has {count} experts of {projection.k} columns"
        )
    return projection._replace(groups=groups)


def _tensor(experts: nn.Module, name: str) -> Tensor:
    return local(getattr(experts, name))


def _weight_format(
    experts: nn.Module, w13: Projection, w2: Projection, scheme: DeclaredScheme
) -> WeightFormat:
    """The scheme's block may describe only the dense layers."""
    dtype = _tensor(experts, w2.values).dtype
    kind = _BYTE_TYPES.get(dtype, "")
    blocks = [each for each in (scheme.block, BY_TENSOR, BY_CHANNEL) if each and kind]
    candidates = [*_FP4_GROUPS, *(WeightFormat(kind, each) for each in blocks)]
    if dtype is torch.int32:
        group = scheme.block[1] if scheme.block else WHOLE
        traits = {"has_zero_points": scheme.has_zero_points, "is_reordered": scheme.is_reordered}
        candidates = [integer_weights(4, group, w13.k, **traits)]
    for weights in candidates:
        if _fits(experts, w13, weights, 1 + experts.has_gate) and _fits(experts, w2, weights, 1):
            return weights
    tensors = {name: _tensor(experts, name) for name in (*w13[:2], *w2[:2])}
    forms = ", ".join(f"{name} is {t.dtype} {list(t.shape)}" for name, t in tensors.items())
    raise DeclinedError(
        "their weights are not MXFP4, NVFP4, INT4 with 16-bit scales, or FP8 or INT8 with a scale"
        f" for each block, channel or tensor: {forms}"
    )


def _fits(experts: nn.Module, projection: Projection, weights: WeightFormat, parts: int) -> bool:
    values, scales = _tensor(experts, projection.values), _tensor(experts, projection.scales)
    n, k, count = projection.n, projection.k, scales.shape[1:].numel()
    columns = values.shape[2:].numel()
    if len(scales) != len(values):
        return False
    if weights.is_fp4:
        has_pairs = values.dtype in FP4_PAIRS and 2 * columns == k
        return has_pairs and count * _FP4_GROUPS[weights] == n * k
    if weights.is_int4:
        group = weights.block[1] if weights.has_blocks else k
        has_words = values.dtype is torch.int32 and _WORD_CODES * columns == k
        return has_words and scales.element_size() == 2 and count * group == n * k
    if _BYTE_TYPES.get(values.dtype) != weights.type or columns != k:
        return False
    if not weights.has_blocks:
        counts = (n,) if weights.block == BY_CHANNEL else (1, parts)
        return count in counts and scales.shape[2:].numel() == 1
    grids = {_grid(projection, weights, each) for each in (1, parts)}
    if scales.ndim == 3:
        return tuple(scales.shape[1:]) in grids
    # transformers 5.17 drops a grid's axes of one element when it saves.
    return any(count == rows * cols and (cols == 1 or rows <= parts) for rows, cols in grids)


def _grid(projection: Projection, weights: WeightFormat, parts: int) -> tuple[int, int]:
    """The shape of one expert's scales."""
    rows, columns = weights.block
    return parts * -(-projection.n // parts // rows), -(-projection.k // columns)


def _scaled_parts(
    experts: nn.Module, w13: Projection, weights: WeightFormat, origin: Origin
) -> int:
    """Whether up starts a block of its own matters only where gate ends within one."""
    if w13.n // 2 % weights.block[0] == 0 or not experts.is_concatenated:
        return 1
    if origin.gate_apart:
        return 2
    together, (rows, columns) = _grid(w13, weights, 1), _grid(w13, weights, 2)
    if together == (rows, columns):
        raise DeclinedError(
            f"their intermediate size, {w13.n // 2}, ends within a block, and {w13.scales} does"
            " not show whether gate and up share that block"
        )
    return 2 if _tensor(experts, w13.scales).shape[1:].numel() == rows * columns else 1
