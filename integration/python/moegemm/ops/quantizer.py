"""Quantizes activations and weights to E4M3 or INT8."""

import torch
from torch import Tensor

from .. import abi
from ..binding import MoegemmError
from .custom_op import custom_op
from .devices import context
from .launch import Launch
from .operands import Form, Operands, expect, member

GROUP = 128  # Elements that share a scale by default, along each axis that has groups.
_TOPS = {torch.float8_e4m3fn: 448.0, torch.int8: 127.0}  # What a block's largest weight becomes.


def _groups(size: int, group: int) -> int:
    return 1 if group < 0 else -(-size // (group or GROUP))


def quantize(
    input: Tensor,
    *,
    dtype: torch.dtype = torch.float8_e4m3fn,
    group: int = GROUP,
    scale: Tensor | None = None,
    scale_rounding: str = "exact",
) -> tuple[Tensor, Tensor]:
    """Returns E4M3 or INT8 values, and an FP32 scale for each `group` along the last axis.

    `group` is 128, 64, 32, WHOLE, or PER_TENSOR, whose one `scale` is given and not computed.
    `scale_rounding` is "exact", or "power_of_two" to round the scales up.
    """
    expect("input", input, Tensor)
    if (scale is None) == (group == abi.PER_TENSOR):
        raise MoegemmError(f"group is {group}; scale must be given for PER_TENSOR, and only then")
    values = input.new_empty(input.shape, dtype=dtype)
    if scale is not None:
        _run((values, input, None, scale), (group, scale_rounding))
        return values, scale
    groups = [_groups(cols, group) for cols in input.shape[-1:]]
    scales = input.new_empty((*input.shape[:-1], *groups), dtype=torch.float)
    _run((values, input, scales, None), (group, scale_rounding))
    return values, scales


def quantize_weights(
    weights: Tensor,
    *,
    dtype: torch.dtype = torch.float8_e4m3fn,
    block_n: int = GROUP,
    block_k: int = GROUP,
) -> tuple[Tensor, Tensor]:
    """Returns E4M3 or INT8 values for [experts, n, k], and an FP32 scale for each block."""
    expect("weights", weights, Tensor)
    if weights.ndim != 3 or not weights.is_floating_point() or weights.element_size() < 2:
        raise MoegemmError(
            f"weights are {weights.dtype} {list(weights.shape)}; expected: unquantized"
            " [experts, n, k]"
        )
    if dtype not in _TOPS:
        raise MoegemmError(f"dtype is {dtype}; supported: {', '.join(map(str, _TOPS))}")
    experts, n, k = weights.shape
    block_n, block_k = _block("block_n", block_n, n), _block("block_k", block_k, k)
    rows, cols = _groups(n, block_n), _groups(k, block_k)
    values = weights.new_empty(weights.shape, dtype=dtype)
    scales = weights.new_empty((experts, rows, cols), dtype=torch.float)
    for expert, matrix in enumerate(weights.detach()):  # Only one is ever held in FP32.
        padded = torch.nn.functional.pad(matrix.float(), (0, -k % block_k, 0, -n % block_n))
        blocks = padded.reshape(rows, block_n, cols, block_k)
        amax = blocks.abs().amax(dim=(1, 3), keepdim=True)
        scale = (amax / _TOPS[dtype]).clamp_min(torch.finfo(torch.float).tiny)
        scaled = (blocks / scale).reshape(padded.shape)[:n, :k]
        values[expert] = scaled if dtype.is_floating_point else scaled.round()
        scales[expert] = scale[:, 0, :, 0]
    return values, scales


def _block(name: str, block: int, size: int) -> int:
    if block < abi.WHOLE:
        raise MoegemmError(f"{name} is {block}; allowed: a number of elements, or WHOLE")
    return (size if block == abi.WHOLE else block) or GROUP


def _prepare(settings: tuple[int, str], *given: Form | None) -> Launch:
    group, scale_rounding = settings
    tensors = Operands(("output", "input", "scales"), (*given[:2], given[2] or given[3]))
    input = tensors["input"]
    *outer, cols = shape = input.shape if len(input.shape) > 2 else input.sizes("rows", "cols")
    args = abi.QuantizeArgs(
        rows=torch.Size(outer).numel(),
        cols=cols,
        input_type=input.type,
        output_type=tensors["output"].type,
        scale_type=tensors["scales"].type,
        group=group,
        scale_rounding=member(abi.ScaleRounding, "scale_rounding", scale_rounding),
        input_row_stride=input.row_stride(shape),
        output_row_stride=tensors["output"].row_stride(shape),
    )
    if group == abi.PER_TENSOR:
        tensors["scales"].expect_one_element()
    else:
        tensors["scales"].expect_dense((*outer, _groups(cols, group)))
    return Launch(context(tensors.device).quantize, args, tensors)


_run = custom_op(
    "quantize", "Tensor(b!)? scales, Tensor? given_scale", "int group, str scale_rounding", _prepare
)
