"""Quantizes activations and weights to E4M3."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .. import abi
from ..binding import Context, MoegemmError
from .custom_op import custom_op
from .devices import cached, context, stream_getter
from .operands import Form, Operands, forms, member

GROUP = 128  # Elements that share a scale, along each axis that has groups.
E4M3_MAX = 448.0


def _groups(size: int) -> int:
    return (size + GROUP - 1) // GROUP


def quantize(input: Tensor, *, scale_rounding: str = "exact") -> tuple[Tensor, Tensor]:
    """Returns E4M3 values, and an FP32 scale for each 128 along the last axis.

    `scale_rounding` is "exact", or "power_of_two" to round the scales up.
    """
    values = input.new_empty(input.shape, dtype=torch.float8_e4m3fn)
    scales = input.new_empty(
        (*input.shape[:-1], *map(_groups, input.shape[-1:])), dtype=torch.float
    )
    _run(values, input, scales, scale_rounding)
    return values, scales


def quantize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Returns E4M3 values for [experts, n, k], and an FP32 scale for each block of 128 by 128."""
    if weights.ndim != 3 or not weights.is_floating_point() or weights.element_size() < 2:
        raise MoegemmError(
            f"weights are {weights.dtype} {list(weights.shape)}; expected: unquantized"
            " [experts, n, k]"
        )
    experts, n, k = weights.shape
    values = weights.new_empty(weights.shape, dtype=torch.float8_e4m3fn)
    scales = weights.new_empty((experts, _groups(n), _groups(k)), dtype=torch.float)
    for expert, matrix in enumerate(weights.detach()):  # Only one is ever held in FP32.
        padded = torch.nn.functional.pad(matrix.float(), (0, -k % GROUP, 0, -n % GROUP))
        blocks = padded.reshape(_groups(n), GROUP, _groups(k), GROUP)
        amax = blocks.abs().amax(dim=(1, 3), keepdim=True)
        scale = (amax / E4M3_MAX).clamp_min(torch.finfo(torch.float).tiny)
        values[expert] = (blocks / scale).reshape(padded.shape)[:n, :k]
        scales[expert] = scale[:, 0, :, 0]
    return values, scales


class _Call(NamedTuple):
    context: Context
    args: abi.QuantizeArgs  # All but the pointers.
    stream: Callable[[], int]


@cached
def _prepare(scale_rounding: str, *given: Form | None) -> _Call:
    tensors = Operands(("output", "input", "scales"), given)
    input = tensors["input"]
    *outer, cols = shape = input.shape if len(input.shape) > 2 else input.sizes("rows", "cols")
    args = abi.QuantizeArgs(
        rows=torch.Size(outer).numel(),
        cols=cols,
        input_type=input.type,
        output_type=tensors["output"].type,
        scale_type=tensors["scales"].type,
        group=GROUP,
        scale_rounding=member(abi.ScaleRounding, "scale_rounding", scale_rounding),
        input_row_stride=input.row_stride(shape),
        output_row_stride=tensors["output"].row_stride(shape),
    )
    tensors["scales"].expect_dense((*outer, _groups(cols)))
    return _Call(context(tensors.device), args, stream_getter(tensors.device))


@custom_op("quantize", "Tensor(b!) scales, str scale_rounding")
def _run(output: Tensor, input: Tensor, scales: Tensor, scale_rounding: str) -> None:
    call = _prepare(scale_rounding, *forms(output, input, scales))
    args = abi.QuantizeArgs.from_buffer_copy(call.args)
    args.output = output.data_ptr()
    args.input = input.data_ptr()
    args.scales = scales.data_ptr()
    args.stream = call.stream()
    call.context.quantize(args)
