"""A whole expert layer in one call, routed or masked."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import abi
from .custom_op import custom_op
from .layer_plans import TENSORS, LayerOptions, prepare
from .operands import forms

_DEFAULTS = LayerOptions()


class Weights(NamedTuple):
    """w13 is [experts, 2 * intermediate, hidden], and w2 [experts, hidden, intermediate].

    What `pack_mxfp4` makes of those has no `scales`, and needs `LayerOptions.intermediate`.
    """

    data: Tensor
    scales: Tensor | None = None
    bias: Tensor | None = None


def routed_layer(
    input: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    w13: Weights,
    w2: Weights,
    options: LayerOptions = _DEFAULTS,
    *,
    input_scales: Tensor | None = None,
    activation_scale: Tensor | None = None,
    first_expert: int = 0,
    expert_map: Tensor | None = None,
    addend: Tensor | None = None,
    expected_rows: int = 0,
    out: Tensor | None = None,
    workspace: Tensor | None = None,
    status: Tensor | None = None,
) -> Tensor:
    """For each row of `input` [tokens, hidden], the weighted sum of its experts, plus `addend`.

    Id i names local expert i - first_expert, or expert_map[i]. Slots that name none are skipped.
    """
    out = _output_for(input) if out is None else out
    _run(
        out, input, input_scales, activation_scale, workspace, status,
        w13.data, w13.scales, w13.bias, w2.data, w2.scales, w2.bias,
        None, topk_ids, topk_weights, expert_map, addend,
        False, first_expert, expected_rows, 0, *options,
    )  # fmt: skip
    return out


def masked_layer(
    input: Tensor,
    counts: Tensor,
    w13: Weights,
    w2: Weights,
    options: LayerOptions = _DEFAULTS,
    *,
    input_scales: Tensor | None = None,
    activation_scale: Tensor | None = None,
    expected_rows: int = 0,
    max_live_rows: int = 0,
    out: Tensor | None = None,
    workspace: Tensor | None = None,
    status: Tensor | None = None,
) -> Tensor:
    """Runs each expert e on the first counts[e] rows of `input` [experts, capacity, hidden].

    The other rows are neither used nor written.
    """
    out = _output_for(input) if out is None else out
    _run(
        out, input, input_scales, activation_scale, workspace, status,
        w13.data, w13.scales, w13.bias, w2.data, w2.scales, w2.bias,
        counts, None, None, None, None,
        True, 0, expected_rows, max_live_rows, *options,
    )  # fmt: skip
    return out


def _output_for(input: Tensor) -> Tensor:
    dtype = torch.float16 if input.dtype is torch.float16 else torch.bfloat16
    return torch.empty_like(input, dtype=dtype)


@custom_op(
    "layer",
    "Tensor? input_scales, Tensor? activation_scale, Tensor(b!)? workspace, Tensor(c!)? status,"
    " Tensor w13, Tensor? w13_scales, Tensor? w13_bias,"
    " Tensor w2, Tensor? w2_scales, Tensor? w2_bias,"
    " Tensor? counts, Tensor? topk_ids, Tensor? topk_weights, Tensor? expert_map, Tensor? addend,"
    " bool masked, SymInt first_expert, SymInt expected_rows, SymInt max_live_rows,"
    " str activation, float activation_limit, float activation_alpha, str gate_order,"
    " str weighting, str scale_rounding, bool batch_invariant,"
    " int input_group, int weight_block_n, int weight_block_k, int intermediate",
)
def _run(*arguments: Any) -> None:
    """Every eager call of a model passes here, so all that can be cached is left to `prepare`."""
    tensors, settings = arguments[: len(TENSORS)], arguments[len(TENSORS) :]
    plan, template, stream = prepare(settings, *forms(*tensors))
    args = abi.LayerArgs.from_buffer_copy(template)
    w13, w2 = args.w13, args.w2
    (
        args.output, args.input, args.input_scales, args.activation_scale,
        args.workspace, args.device_status,
        w13.data, w13.scales, w13.bias, w2.data, w2.scales, w2.bias,
        args.counts, args.topk_ids, args.topk_weights, args.expert_map, args.addend,
    ) = [t if t is None else t.data_ptr() for t in tensors]  # fmt: skip
    if args.workspace is None:
        # PyTorch's allocator orders its reuse on the stream, so it may be freed on return.
        workspace = tensors[0].new_empty(args.workspace_bytes, dtype=torch.uint8)
        args.workspace = workspace.data_ptr()
    args.stream = stream()
    plan.run(args)
