"""DeepGEMM's FP8 grouped GEMMs, with its arguments: `from moegemm import deep_gemm`.

`a` and `b` are pairs of values and scales, and `d` is the output. `compiled_dims` and
`disable_ue8m0_cast` change nothing, since no kernel is compiled and scales are used as given.
"""

import torch
from torch import Tensor

from . import abi
from .binding import MoegemmError
from .ops import grouped_gemm

_Pair = tuple[Tensor, Tensor]
_Recipe = tuple[int, ...] | None

_alignment = 128


def get_mk_alignment_for_contiguous_layout() -> int:
    return _alignment


def set_mk_alignment_for_contiguous_layout(alignment: int) -> None:
    """Says where experts start under `use_psum_layout`. Row ids may have any alignment."""
    global _alignment
    if alignment < 1:
        raise MoegemmError(f"alignment is {alignment}; allowed: 1 or more")
    _alignment = alignment


def get_mn_major_tma_aligned_tensor(scales: Tensor) -> Tensor:
    """Returns its argument: the GEMMs read scales of any strides."""
    return scales


def m_grouped_fp8_gemm_nt_contiguous(
    a: _Pair,
    b: _Pair,
    d: Tensor,
    grouped_layout: Tensor,
    recipe: _Recipe = None,
    recipe_a: _Recipe = None,
    recipe_b: _Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
) -> None:
    """`grouped_layout` holds each row's expert or, with `use_psum_layout`, each expert's end."""
    _check_recipes(recipe, recipe_a, recipe_b)
    if not use_psum_layout:
        grouped_gemm(*a, *b, grouped_layout, layout="row_ids", out=d)
        return
    rows = (expected_m_for_psum_layout or 0) * len(b[0])
    grouped_gemm(
        *a,
        *b,
        grouped_layout,
        layout="prefix_sums",
        alignment=_alignment,
        expected_rows=rows,
        out=d,
    )
    if ensure_zero_padding:
        _zero_padding(d, grouped_layout)


def m_grouped_fp8_gemm_nt_masked(
    a: _Pair,
    b: _Pair,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: _Recipe = None,
    recipe_a: _Recipe = None,
    recipe_b: _Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
) -> None:
    """`masked_m` holds each expert's row count, and `expected_m` is a hint of their mean."""
    _check_recipes(recipe, recipe_a, recipe_b)
    grouped_gemm(*a, *b, masked_m, layout="masked", expected_rows=expected_m * len(b[0]), out=d)


def _zero_padding(d: Tensor, ends: Tensor) -> None:
    """The GEMM writes no row between an expert's end and the next multiple of the alignment."""
    rows = torch.arange(len(d), dtype=ends.dtype, device=d.device)
    last_end = ends[(torch.searchsorted(ends, rows, right=True) - 1).clamp_min(0)]
    d.masked_fill_(((last_end <= rows) & (rows < last_end + -last_end % _alignment))[:, None], 0)


def _check_recipes(recipe: _Recipe, recipe_a: _Recipe, recipe_b: _Recipe) -> None:
    for name, given, supported in (
        ("recipe", recipe, (1, 128, 128)),
        ("recipe_a", recipe_a, (1, 128)),
        ("recipe_b", recipe_b, (128, 128)),
    ):
        if given is not None and tuple(given) != supported:
            raise MoegemmError(f"{name} is {given}; supported: {supported}", abi.Status.UNSUPPORTED)
