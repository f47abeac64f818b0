"""The grouped GEMM, in every expert layout."""

from typing import Any

import torch
from torch import Tensor

from .. import abi
from ..binding import Plan
from .custom_op import custom_op
from .devices import bucket, cached, context, pins, warn_if_portable
from .launch import Launch
from .operands import PACKED, Form, Operands, Shape, expect, member, packed_size

_TENSORS = ("out", "input", "input_scales", "weights", "weight_scales", "expert_index", "status")


def grouped_gemm(
    input: Tensor,
    input_scales: Tensor | None,
    weights: Tensor,
    weight_scales: Tensor | None,
    expert_index: Tensor,
    *,
    layout: str = "offsets",
    n: int = 0,
    alignment: int = 0,
    expected_rows: int = 0,
    input_group: int = 0,
    weight_block_n: int = 0,
    weight_block_k: int = 0,
    weight_type: str = "",
    weight_scale_type: str = "",
    batch_invariant: bool = False,
    out: Tensor | None = None,
    status: Tensor | None = None,
) -> Tensor:
    """Multiplies each row of `input` by its expert's `weights` [experts, n, k], transposed.

    `layout` is "offsets", "row_ids", "prefix_sums" or "masked"; moegemm.h says what `expert_index`
    holds in each. Rows that no expert owns are not written. Without `out` the result is BF16.
    16-bit input has no `input_scales`. Packed weights have no `weight_scales`, and need `n`. They
    take `weight_type` and `weight_scale_type` as in `LayerOptions`.
    """
    if out is None:
        expect("input", input, Tensor)
        expect("weights", weights, Tensor)
        cols = (max(n, 0),) if weights.dtype is PACKED else weights.shape[1:2]
        out = input.new_empty((*input.shape[:-1], *cols), dtype=torch.bfloat16)
    tensors = (out, input, input_scales, weights, weight_scales, expert_index, status)
    formats = (input_group, weight_block_n, weight_block_k, weight_type, weight_scale_type)
    _run(tensors, (layout, n, alignment, expected_rows, batch_invariant, *formats))
    return out


@cached
def _plan(device: torch.device, **fields: int) -> tuple[Plan[abi.GemmArgs], abi.GemmInfo]:
    desc = abi.GemmDesc(config=pins(device), **fields)
    warn_if_portable(info := context(device).query_gemm(desc))
    return context(device).plan_gemm(desc), info


def _weight_shape(tensors: Operands, n: int) -> Shape:
    if tensors["weights"].dtype == PACKED:
        experts, _ = tensors["weights"].sizes("experts", "packed bytes")
        return experts, packed_size("n", n), tensors["input"].shape[-1]
    experts, own_n, k = tensors["weights"].sizes("experts", "n", "k")
    return experts, n or own_n, k


def _prepare(settings: tuple[Any, ...], *given: Form | None) -> Launch:
    layout_name, n, alignment, expected_rows, batch_invariant, *formats = settings
    group, block_n, block_k, *type_names = formats
    layout = member(abi.Layout, "layout", layout_name)
    tensors = Operands(_TENSORS, given)
    masked = layout == abi.Layout.MASKED
    rows = tensors["input"].sizes(*(("experts", "capacity") if masked else ("rows",)), "k")[-2]
    experts, n, k = shape = _weight_shape(tensors, n)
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
        output_type=tensors["out"].type,
        input_scale_type=tensors.shared_type("input_scales"),
        input_group=group,
        weight_block_n=block_n,
        weight_block_k=block_k,
        batch_invariant=batch_invariant,
        **tensors.weight_fields("weights", ("weight_scales",), *type_names),
    )
    weight_info = abi.WeightInfo(info.weight_bytes, info.weight_scale_rows, info.weight_scale_cols)
    weight_scale_strides = tensors.expect_weights("weights", "weight_scales", shape, weight_info)
    tensors.expect_int32(
        "expert_index", rows if layout == abi.Layout.ROW_IDS else info.index_length
    )
    if "status" in tensors:
        tensors.expect_int32("status", 1)
    args = abi.GemmArgs(
        rows=rows,
        input_row_stride=tensors["input"].row_stride((*outer, k)),
        output_row_stride=tensors["out"].row_stride((*outer, n)),
        weight_scale_strides=weight_scale_strides,
        workspace_bytes=info.workspace_bytes,
    )
    if tensors["input"].dtype.itemsize == 1:
        args.input_scale_strides = tensors["input_scales"].input_scale_strides(
            (*outer, info.input_scale_cols), group
        )
    return Launch(plan.run, args, tensors)


_run = custom_op(
    "grouped_gemm",
    "Tensor? input_scales, Tensor weights, Tensor? weight_scales, Tensor expert_index,"
    " Tensor(b!)? status",
    "str layout, SymInt n, int alignment, SymInt expected_rows,"
    " bool batch_invariant, int input_group, int weight_block_n, int weight_block_k,"
    " str weight_type, str weight_scale_type",
    _prepare,
)
