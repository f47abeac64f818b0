"""A whole expert layer in one call, routed by ids or logits, or masked."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..binding import MoegemmError
from .custom_op import custom_op
from .layer_plans import LayerOptions, Router, prepare, prepare_scored
from .operands import expect

_DEFAULTS = LayerOptions()
_OUTPUT_TYPES = (torch.bfloat16, torch.float16)


class Weights(NamedTuple):
    """w13 is [experts, 2 * intermediate, hidden], and w2 [experts, hidden, intermediate].

    Without a gate, w13 has half as many rows.
    Packed weights have no `scales`, and `LayerOptions` says what they are.
    With an int32 `input_order` [experts, hidden], column i of an expert's w13 multiplies column
    `input_order[expert, i]` of the input.
    """

    data: Tensor
    scales: Tensor | None = None
    bias: Tensor | None = None
    input_order: Tensor | None = None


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
    max_live_rows: int = 0,
    out: Tensor | None = None,
    workspace: Tensor | None = None,
    status: Tensor | None = None,
) -> Tensor:
    """For each row of `input` [tokens, hidden], the weighted sum of its experts, plus `addend`.

    Id i names local expert i - first_expert, or expert_map[i]. Slots that name none are skipped.
    """
    _check_classes(input, w13, w2, options)
    out = _output_for(input) if out is None else out
    tensors = (
        out, input, input_scales, activation_scale, workspace, status,
        w13.data, w13.scales, w13.bias, w13.input_order, w2.data, w2.scales, w2.bias,
        None, topk_ids, topk_weights, expert_map, addend,
    )  # fmt: skip
    _run(tensors, (False, first_expert, expected_rows, max_live_rows, *options))
    return out


def scored_layer(
    input: Tensor,
    router_logits: Tensor,
    router: Router,
    w13: Weights,
    w2: Weights,
    options: LayerOptions = _DEFAULTS,
    *,
    router_bias: Tensor | None = None,
    is_padding: Tensor | None = None,
    chosen_ids: Tensor | None = None,
    chosen_weights: Tensor | None = None,
    input_scales: Tensor | None = None,
    activation_scale: Tensor | None = None,
    first_expert: int = 0,
    expert_map: Tensor | None = None,
    addend: Tensor | None = None,
    expected_rows: int = 0,
    max_live_rows: int = 0,
    out: Tensor | None = None,
    workspace: Tensor | None = None,
    status: Tensor | None = None,
) -> Tensor:
    """A `routed_layer` that chooses each token's experts from `router_logits` [tokens, experts].

    It writes its choices to `chosen_ids` and `chosen_weights` [tokens, top_k], where given.
    Tokens that are true in `is_padding` [tokens] get no expert.
    """
    _check_classes(input, w13, w2, options)
    expect("router", router, Router)
    out = _output_for(input) if out is None else out
    tensors = (
        out, input, input_scales, activation_scale, workspace, status,
        w13.data, w13.scales, w13.bias, w13.input_order, w2.data, w2.scales, w2.bias,
        router_logits, router_bias, is_padding, chosen_ids, chosen_weights, expert_map, addend,
    )  # fmt: skip
    _run_scored(tensors, (*router, first_expert, expected_rows, max_live_rows, *options))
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
    _check_classes(input, w13, w2, options)
    out = _output_for(input) if out is None else out
    tensors = (
        out, input, input_scales, activation_scale, workspace, status,
        w13.data, w13.scales, w13.bias, w13.input_order, w2.data, w2.scales, w2.bias,
        counts, None, None, None, None,
    )  # fmt: skip
    _run(tensors, (True, 0, expected_rows, max_live_rows, *options))
    return out


def _check_classes(input: object, w13: Weights, w2: Weights, options: object) -> None:
    expect("input", input, Tensor)
    expect("w13", w13, Weights)
    expect("w2", w2, Weights)
    expect("options", options, LayerOptions)
    if w2.input_order is not None:
        raise MoegemmError("w2 has an input_order; give that order to the rows of w13 instead")


def _output_for(input: Tensor) -> Tensor:
    if input.dtype in _OUTPUT_TYPES:
        return torch.empty_like(input)  # Quicker without the keyword.
    return torch.empty_like(input, dtype=torch.bfloat16)


_OPERANDS = (
    "Tensor? input_scales, Tensor? activation_scale, Tensor(b!)? workspace, Tensor(c!)? status,"
    " Tensor w13, Tensor? w13_scales, Tensor? w13_bias, Tensor? w13_input_order,"
    " Tensor w2, Tensor? w2_scales, Tensor? w2_bias"
)
_SETTINGS = (
    "SymInt first_expert, SymInt expected_rows, SymInt max_live_rows,"
    " str activation, float activation_limit, float activation_alpha, str gate_order,"
    " str weighting, str scale_rounding, bool batch_invariant,"
    " int input_group, int weight_block_n, int weight_block_k, int intermediate,"
    " float activation_offset, float activation_up_limit, int sm_limit, str precision,"
    " str weight_type, str weight_scale_type"
)
_run = custom_op(
    "layer",
    f"{_OPERANDS}, Tensor? counts, Tensor? topk_ids, Tensor? topk_weights,"
    " Tensor? expert_map, Tensor? addend",
    f"bool masked, {_SETTINGS}",
    prepare,
)
_run_scored = custom_op(
    "scored_layer",
    f"{_OPERANDS}, Tensor router_logits, Tensor? router_bias, Tensor? is_padding,"
    " Tensor(d!)? chosen_ids, Tensor(e!)? chosen_weights, Tensor? expert_map, Tensor? addend",
    "int top_k, str scoring, bool renormalize, float routed_scale, int router_groups,"
    f" int router_top_groups, int shared_slots, float shared_weight, {_SETTINGS}",
    prepare_scored,
)
