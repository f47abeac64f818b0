"""The m-grouped GEMMs. `a` and `b` are pairs of values and scales, and `d` is the output.

`compiled_dims`, `disable_ue8m0_cast` and `max_block_n` change nothing, since no kernel is compiled,
scales are used as given, and the library picks its own tiles.
"""

import torch
from torch import Tensor

from ..binding import MoegemmError
from ..ops import grouped_gemm
from ..ops.operands import expect
from . import padding
from .operands import Pair, Recipe, WeightPair, arguments
from .scales import ceil_div
from .settings import get_mk_alignment_for_contiguous_layout

_SIGNAL_ROWS = 64  # That share a counter of `signal`. SGLang allocates it for no fewer.
_SIGNAL_DONE = 1


def m_grouped_fp8_fp4_gemm_nt_contiguous(
    a: Pair,
    b: WeightPair,
    d: Tensor,
    grouped_layout: Tensor,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
    expected_m_for_psum_layout: int | None = None,
) -> None:
    """`grouped_layout` holds each row's expert or, with `use_psum_layout`, each expert's end.

    As in DeepGEMM, only prefix sums can do without zeros in the padding.
    """
    operands = arguments(a, b, d, recipe, recipe_a, recipe_b)
    if not use_psum_layout:
        grouped_gemm(**operands, expert_index=grouped_layout, layout="row_ids")
        padding.zero_rows(d, grouped_layout < 0)
        return
    alignment = get_mk_alignment_for_contiguous_layout()
    grouped_gemm(
        **operands,
        expert_index=grouped_layout,
        layout="prefix_sums",
        alignment=alignment,
        expected_rows=(expected_m_for_psum_layout or 0) * len(b[0]),
    )
    if ensure_zero_padding:
        padding.zero_rows(d, padding.rows_after(grouped_layout, d.shape[0], alignment))


def m_grouped_fp8_fp4_gemm_nn_contiguous(
    a: Pair,
    b: Pair,
    d: Tensor,
    grouped_layout: Tensor,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    ensure_zero_padding: bool = True,
) -> None:
    """The weights are [experts, k, n], and their scales lie likewise."""
    m_grouped_fp8_fp4_gemm_nt_contiguous(
        a,
        (b[0].mT, b[1].mT),
        d,
        grouped_layout,
        recipe,
        recipe_a,
        recipe_b,
        use_psum_layout=use_psum_layout,
        ensure_zero_padding=ensure_zero_padding,
    )


def m_grouped_fp8_fp4_gemm_nt_masked(
    a: Pair,
    b: WeightPair,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    max_block_n: int = 256,
    enable_overlap: bool = False,
    signal: Tensor | None = None,
) -> tuple[int, int] | None:
    """`masked_m` holds each expert's row count, and `expected_m` is a hint of their mean.

    SGLang's `enable_overlap` has another stream wait on `signal`. The result then says how many
    rows share a counter, and what it reaches when they are written: here, after the whole GEMM.
    """
    operands = arguments(a, b, d, recipe, recipe_a, recipe_b)
    counters = _counters(signal, *d.shape[:2]) if enable_overlap else None
    rows = expected_m * len(b[0])
    grouped_gemm(**operands, expert_index=masked_m, layout="masked", expected_rows=rows)
    if counters is None:
        return None
    first_rows = torch.arange(0, d.shape[1], _SIGNAL_ROWS, device=d.device)
    counters.add_(first_rows < masked_m[:, None], alpha=_SIGNAL_DONE)
    return _SIGNAL_ROWS, _SIGNAL_DONE


def _counters(signal: Tensor, experts: int, capacity: int) -> Tensor:
    expect("signal", signal, Tensor)
    count = experts * ceil_div(capacity, _SIGNAL_ROWS)
    if signal.dtype is not torch.int32 or signal.numel() < count:
        raise MoegemmError(
            f"signal is {signal.dtype} {list(signal.shape)}; expected: {count} of torch.int32"
        )
    return signal.view(-1)[:count].view(experts, -1)
