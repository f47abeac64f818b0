"""Turns DeepGEMM's pairs of values and scales, and its recipes, into the ops' arguments.

Nothing is kept between calls. No copy could tell that its weights had been written through `.data`
or before a graph's replay, which is how runtimes reload and rebalance experts.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import abi, ops
from ..binding import MoegemmError
from ..ops.operands import PACKED, expect
from ..ops.packing import FP4_PAIRS
from ..ops.quantizer import GROUP
from .scales import MX_BLOCK, WORDS, Block, as_e8m0, unpacked

Pair = tuple[Tensor, Tensor]
WeightPair = tuple[Tensor, Tensor | None]  # Weights from pack_mxfp4 have no scales.
Recipe = Sequence[int] | None


def arguments(
    a: Pair, b: WeightPair, d: Tensor, recipe: Recipe, recipe_a: Recipe, recipe_b: Recipe
) -> dict[str, Any]:
    """All that `grouped_gemm` takes, but for what says which expert owns a row."""
    for name, tensor in {"a[0]": a[0], "a[1]": a[1], "b[0]": b[0], "d": d}.items():
        expect(name, tensor, Tensor)
    a_block, b_block = _blocks(b, recipe, recipe_a, recipe_b)
    weights = _weights(b, b_block, n=d.shape[-1], k=a[0].shape[-1])
    return {**_inputs(a, a_block), **weights, "out": d}


def _blocks(b: WeightPair, recipe: Recipe, recipe_a: Recipe, recipe_b: Recipe) -> list[Block]:
    if recipe is None:
        recipe = (1, 1 if b[1] is not None and b[1].dtype is WORDS else GROUP, GROUP)
    elif recipe_a or recipe_b:
        raise MoegemmError("recipe comes with recipe_a or recipe_b; give one or the other")
    a_rows, b_rows, cols = _sizes("recipe", recipe, 3)
    return [
        _sizes("recipe_a", recipe_a or (a_rows, cols), 2),
        _sizes("recipe_b", recipe_b or (b_rows, cols), 2),
    ]


def _sizes(name: str, recipe: Sequence[int], count: int) -> Any:
    if len(recipe) != count or min(recipe) < 1:
        raise MoegemmError(f"{name} is {recipe}; expected: {count} positive sizes")
    return tuple(recipe)


def _inputs(a: Pair, block: Block) -> dict[str, Any]:
    values, scales = a
    if values.dtype is not torch.float8_e4m3fn:
        raise _unsupported(f"a is {values.dtype}; supported: torch.float8_e4m3fn")
    if block[0] != 1:
        raise _unsupported(f"the recipe gives a scales per {block}; supported: one row each")
    scales = unpacked(scales, values.shape[-1], block)
    return {"input": values, "input_scales": scales, "input_group": block[1]}


def _weights(b: WeightPair, block: Block, n: int, k: int) -> dict[str, Any]:
    values, scales = b
    if scales is None and values.dtype is PACKED:
        return {"weights": values, "weight_scales": None, "n": n}
    expect("b[1]", scales, Tensor)
    if values.dtype in FP4_PAIRS:
        return {"weights": _pack(values, scales, block, n, k), "weight_scales": None, "n": n}
    return {
        "weights": values.contiguous(),
        "weight_scales": unpacked(scales, k, block),
        "weight_block_n": block[0],
        "weight_block_k": block[1],
    }


def _pack(values: Tensor, scales: Tensor, block: Block, n: int, k: int) -> Tensor:
    if block != MX_BLOCK:
        raise _unsupported(
            f"the recipe gives FP4 weights scales per {block}; supported: {MX_BLOCK}"
        )
    pairs = values.view(torch.uint8)
    if pairs.ndim == 3 and pairs.stride(-1) != 1:
        pairs = _paired_along_k(pairs)
    # Padding hides small differences of size from the check of packed weights.
    if pairs.ndim != 3 or (pairs.shape[1], 2 * pairs.shape[2]) != (n, k):
        raise MoegemmError(f"b has shape {list(values.shape)}, but d has n={n} and a has k={k}")
    return ops.pack_mxfp4(pairs.contiguous(), as_e8m0(unpacked(scales, k, block)).contiguous())


def _paired_along_k(pairs: Tensor) -> Tensor:
    """From [experts, n / 2, k], in which each byte holds the values of two neighbouring rows."""
    left, right = pairs.unflatten(-1, (-1, 2)).unbind(-1)
    even_rows, odd_rows = left & 0x0F | right << 4, left >> 4 | right & 0xF0
    return torch.stack([even_rows, odd_rows], dim=-2).flatten(-3, -2)


def _unsupported(message: str) -> MoegemmError:
    return MoegemmError(message, abi.Status.UNSUPPORTED)
