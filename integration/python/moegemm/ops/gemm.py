"""The grouped GEMM, in every expert layout."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import abi
from ..binding import Plan
from .custom_op import custom_op
from .devices import bucket, cached, context, stream_getter
from .operands import Form, Operands, forms, member

_TENSORS = ("out", "input", "input_scales", "weights", "weight_scales", "expert_index", "status")


def grouped_gemm(
    input: Tensor,
    input_scales: Tensor,
    weights: Tensor,
    weight_scales: Tensor,
    expert_index: Tensor,
    *,
    layout: str = "offsets",
    alignment: int = 0,
    expected_rows: int = 0,
    batch_invariant: bool = False,
    out: Tensor | None = None,
    status: Tensor | None = None,
) -> Tensor:
    """Multiplies each row of `input` by its expert's `weights` [experts, n, k], transposed.

    `layout` is "offsets", "row_ids", "prefix_sums" or "masked"; moegemm.h says what `expert_index`
    holds in each. Rows that no expert owns are not written. Without `out` the result is BF16.
    """
    if out is None:
        out = input.new_empty((*input.shape[:-1], *weights.shape[1:2]), dtype=torch.bfloat16)
    tensors = (out, input, input_scales, weights, weight_scales, expert_index, status)
    _run(*tensors, layout, alignment, expected_rows, batch_invariant)
    return out


class _Call(NamedTuple):
    plan: Plan[abi.GemmArgs]
    args: abi.GemmArgs  # All but the pointers.
    stream: Callable[[], int]


@cached
def _plan(device: torch.device, **fields: int) -> tuple[Plan[abi.GemmArgs], abi.GemmInfo]:
    desc = abi.GemmDesc(**fields)
    return context(device).plan_gemm(desc), context(device).query_gemm(desc)


@cached
def _prepare(settings: tuple[str, int, int, bool], *given: Form | None) -> _Call:
    layout_name, alignment, expected_rows, batch_invariant = settings
    layout = member(abi.Layout, "layout", layout_name)
    tensors = Operands(_TENSORS, given)
    experts, n, k = tensors["weights"].sizes("experts", "n", "k")
    masked = layout == abi.Layout.MASKED
    rows = tensors["input"].sizes(*(("experts", "capacity") if masked else ("rows",)), "k")[-2]
    outer = (experts, rows) if masked else (rows,)
    plan, info = _plan(
        tensors.device,
        experts=experts,
        n=n,
        k=k,
        max_rows=bucket(rows),
        expected_rows=bucket(expected_rows),
        layout=layout,
        alignment=alignment,
        input_type=tensors["input"].type,
        weight_type=tensors["weights"].type,
        output_type=tensors["out"].type,
        input_scale_type=tensors["input_scales"].type,
        weight_scale_type=tensors["weight_scales"].type,
        batch_invariant=batch_invariant,
    )
    tensors["weights"].expect_dense((experts, n, k))
    tensors.expect_int32(
        "expert_index", rows if layout == abi.Layout.ROW_IDS else info.index_length
    )
    if "status" in tensors:
        tensors.expect_int32("status", 1)
    args = abi.GemmArgs(
        rows=rows,
        input_row_stride=tensors["input"].row_stride((*outer, k)),
        output_row_stride=tensors["out"].row_stride((*outer, n)),
        input_scale_strides=tensors["input_scales"].scale_strides((*outer, info.input_scale_cols)),
        weight_scale_strides=tensors["weight_scales"].scale_strides(
            (experts, info.weight_scale_rows, info.weight_scale_cols)
        ),
        workspace_bytes=info.workspace_bytes,
    )
    return _Call(plan, args, stream_getter(tensors.device))


@custom_op(
    "grouped_gemm",
    "Tensor input_scales, Tensor weights, Tensor weight_scales, Tensor expert_index,"
    " Tensor(b!)? status, str layout, int alignment, SymInt expected_rows, bool batch_invariant",
)
def _run(*arguments: Any) -> None:
    tensors, settings = arguments[: len(_TENSORS)], arguments[len(_TENSORS) :]
    plan, template, stream = _prepare(settings, *forms(*tensors))
    out, input, input_scales, weights, weight_scales, expert_index, status = tensors
    args = abi.GemmArgs.from_buffer_copy(template)
    args.output = out.data_ptr()
    args.input = input.data_ptr()
    args.input_scales = input_scales.data_ptr()
    args.weights = weights.data_ptr()
    args.weight_scales = weight_scales.data_ptr()
    args.expert_index = expert_index.data_ptr()
    if status is not None:
        args.device_status = status.data_ptr()
    if args.workspace_bytes:
        workspace = input.new_empty(args.workspace_bytes, dtype=torch.uint8)
        args.workspace = workspace.data_ptr()
    args.stream = stream()
    plan.run(args)
