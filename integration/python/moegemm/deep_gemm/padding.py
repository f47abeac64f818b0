"""Zeroes the padding between experts, which the library leaves unwritten and DeepGEMM does not."""

import torch
from torch import Tensor

from .. import ops

_LEAST_K = 16  # Of a tuned kernel.


def rows_after(ends: Tensor, rows: int, alignment: int) -> Tensor:
    """Marks the rows from each expert's end up to the next multiple of the alignment."""
    numbers = torch.arange(rows, dtype=ends.dtype, device=ends.device)
    ends_so_far = torch.searchsorted(ends, numbers, right=True)
    return ends_so_far != ends_so_far[numbers - numbers % alignment]


def zero_rows(d: Tensor, marked: Tensor) -> None:
    """A GEMM of zeros writes the marked rows alone, where `masked_fill_` would rewrite all of d."""
    rows, n = d.shape
    zeros = d.new_zeros((rows + n, _LEAST_K), dtype=torch.float8_e4m3fn)
    scale = d.new_zeros((1, 1, 1), dtype=torch.float32)
    ops.grouped_gemm(
        zeros[:rows],
        scale[0],
        zeros[None, rows:],
        scale,
        marked.int() - 1,
        layout="row_ids",
        input_group=ops.PER_TENSOR,
        weight_block_n=ops.WHOLE,
        weight_block_k=ops.WHOLE,
        out=d,
    )
