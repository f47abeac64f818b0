"""Plans a layer for the forms of its tensors, and checks them against what that plan needs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import abi
from ..binding import Plan
from .devices import bucket, cached, context, pins, warn_if_portable
from .launch import Launch
from .operands import PACKED, Form, Operands, Shape, member, packed_size

_Fields = dict[str, float]

# In the order of the ops' parameters.
_COMMON = (
    *("out", "input", "input_scales", "activation_scale", "workspace", "status"),
    *("w13", "w13.scales", "w13.bias", "w13.input_order", "w2", "w2.scales", "w2.bias"),
)
_TENSORS = (*_COMMON, "counts", "topk_ids", "topk_weights", "expert_map", "addend")
_SCORED_TENSORS = (
    *_COMMON,
    *("router_logits", "router_bias", "is_padding", "chosen_ids", "chosen_weights"),
    *("expert_map", "addend"),
)


class LayerOptions(NamedTuple):
    """The fields of moegemm_layer_desc that say what a model's experts compute."""

    activation: str = "silu"  # Any of abi.Activation, in lower case.
    activation_limit: float = 0.0  # 0 is the activation's default, for each of its parameters.
    activation_alpha: float = 0.0
    gate_order: str = "stacked"  # Or "alternating" or "none".
    weighting: str = "after_w2"  # Or "before_w2".
    scale_rounding: str = "exact"  # Or "power_of_two".
    batch_invariant: bool = False
    input_group: int = 0  # 0 is 128, here and in the next two.
    weight_block_n: int = 0
    weight_block_k: int = 0
    intermediate: int = 0  # Only packed weights need it.
    activation_offset: float = 0.0
    activation_up_limit: float = 0.0
    sm_limit: int = 0  # In place of the one that `configure` sets.
    precision: str = "quantized"  # Or "unquantized" or "fastest".
    weight_type: str = ""  # Of packed weights: "mxfp4", the default, "nvfp4", "int4" or "uint4".
    weight_scale_type: str = ""  # "bf16" or "fp16" for the last two, whose group is weight_block_k.

    @property
    def w13_parts(self) -> int:
        """w13 has so many rows for each of the intermediate size."""
        return 1 if self.gate_order == "none" else 2


class Router(NamedTuple):
    """The fields of moegemm_layer_desc that say how a model chooses its experts."""

    top_k: int  # With the shared slots.
    scoring: str = "softmax"  # Or "sigmoid" or "sqrt_softplus".
    renormalize: bool = False
    routed_scale: float = 0.0  # 0 is 1, here and for `shared_weight`.
    router_groups: int = 0
    router_top_groups: int = 0
    shared_slots: int = 0
    shared_weight: float = 0.0


def _describe(device: torch.device, options: LayerOptions, **fields: float) -> abi.LayerDesc:
    return abi.LayerDesc(
        activation=member(abi.Activation, "activation", options.activation),
        activation_limit=options.activation_limit,
        activation_alpha=options.activation_alpha,
        activation_offset=options.activation_offset,
        activation_up_limit=options.activation_up_limit,
        gate_order=member(abi.GateOrder, "gate_order", options.gate_order),
        weighting=member(abi.Weighting, "weighting", options.weighting),
        scale_rounding=member(abi.ScaleRounding, "scale_rounding", options.scale_rounding),
        precision=member(abi.Precision, "precision", options.precision),
        batch_invariant=options.batch_invariant,
        input_group=options.input_group,
        weight_block_n=options.weight_block_n,
        weight_block_k=options.weight_block_k,
        intermediate=options.intermediate,
        w13_config=pins(device),
        w2_config=pins(device),
        **fields,
    )


def query(device: torch.device, options: LayerOptions, **fields: float) -> abi.LayerInfo:
    return context(device, options.sm_limit).query_layer(_describe(device, options, **fields))


@cached
def _plan(
    device: torch.device, options: LayerOptions, **fields: float
) -> tuple[Plan[abi.LayerArgs], abi.LayerInfo]:
    warn_if_portable(info := query(device, options, **fields))
    return context(device, options.sm_limit).plan_layer(_describe(device, options, **fields)), info


def _sizes(tensors: Operands, intermediate: int) -> Shape:
    """Returns experts, hidden and intermediate."""
    tensors["w2"].expect_type(tensors["w13"].dtype)
    if tensors["w2"].dtype == PACKED:
        experts, _ = tensors["w2"].sizes("experts", "packed bytes")
        return experts, tensors["input"].shape[-1], packed_size("intermediate", intermediate)
    experts, hidden, own_intermediate = tensors["w2"].sizes("experts", "hidden", "intermediate")
    return experts, hidden, intermediate or own_intermediate


def _slot_fields(tensors: Operands, experts: int, top_k: int, expected_rows: int) -> _Fields:
    tokens, _ = tensors["input"].shape
    if "expert_map" in tensors:
        (all_experts,) = tensors["expert_map"].sizes("global experts")
        tensors.expect_int32("expert_map", max(all_experts, 1))  # Empty, it would pass as none.
        expected_rows = expected_rows or -(-bucket(tokens) * top_k * experts // all_experts)
    return {"form": abi.LayerForm.ROUTED, "top_k": top_k, "expected_rows": bucket(expected_rows)}


def _routed_fields(tensors: Operands, experts: int, expected_rows: int) -> _Fields:
    tokens, _ = tensors["input"].shape
    _, top_k = tensors["topk_ids"].sizes("tokens", "top_k")
    tensors["topk_ids"].expect_dense((tokens, top_k))
    tensors["topk_weights"].expect_dense((tokens, top_k))
    types = {
        "id_type": tensors["topk_ids"].type,
        "router_weight_type": tensors["topk_weights"].type,
    }
    return {**_slot_fields(tensors, experts, top_k, expected_rows), **types}


def _scored_fields(router: Router, tensors: Operands, experts: int, expected_rows: int) -> _Fields:
    tokens, _ = tensors["input"].shape
    _, choices = tensors["router_logits"].sizes("tokens", "experts")
    for name in ("chosen_ids", "chosen_weights"):
        if chosen := tensors.get(name):
            chosen.expect_dense((tokens, router.top_k))
    if bias := tensors.get("router_bias"):
        bias.expect_type(torch.float32)
        bias.expect_dense((choices,))
    if padding := tensors.get("is_padding"):
        padding.expect_type(torch.bool)
        padding.expect_dense((tokens,))
    return {
        **router._asdict(),
        **_slot_fields(tensors, experts, router.top_k, expected_rows),
        "scoring": member(abi.Scoring, "scoring", router.scoring),
        "router_experts": choices,
        "logit_type": tensors["router_logits"].type,
        "id_type": tensors.shared_type("chosen_ids"),
        "router_weight_type": tensors.shared_type("chosen_weights"),
    }


def _masked_fields(tensors: Operands, experts: int, expected_rows: int) -> _Fields:
    tensors.expect_int32("counts", experts)
    return {"form": abi.LayerForm.MASKED, "expected_rows": bucket(expected_rows)}


def _weights(tensors: Operands, name: str, shape: Shape, info: abi.WeightInfo) -> abi.ExpertWeights:
    strides = tensors.expect_weights(name, f"{name}.scales", shape, info)
    if bias := tensors.get(f"{name}.bias"):
        bias.expect_dense(shape[:2])
    return abi.ExpertWeights(scale_strides=strides)


def _args(
    tensors: Operands, sizes: Shape, outer: Shape, options: LayerOptions, info: abi.LayerInfo
) -> abi.LayerArgs:
    experts, hidden, intermediate = sizes
    rows = (*outer, hidden)
    args = abi.LayerArgs(
        tokens=outer[-1],
        input_row_stride=tensors["input"].row_stride(rows),
        output_row_stride=tensors["out"].row_stride(rows),
        w13=_weights(tensors, "w13", (experts, options.w13_parts * intermediate, hidden), info.w13),
        w2=_weights(tensors, "w2", (experts, hidden, intermediate), info.w2),
        workspace_bytes=info.workspace_bytes,
    )
    if scales := tensors.get("input_scales"):
        args.input_scale_strides = scales.input_scale_strides(
            (*outer, info.input_scale_cols), options.input_group
        )
    if order := tensors.get("w13.input_order"):
        order.expect_type(torch.int32)
        order.expect_dense((experts, hidden))
    if scale := tensors.get("activation_scale"):
        scale.expect_type(torch.float32)
        scale.expect_one_element()
    if addend := tensors.get("addend"):
        addend.expect_type(tensors["out"].dtype)
        args.addend_row_stride = addend.row_stride(rows)
    if logits := tensors.get("router_logits"):
        args.router_logits_row_stride = logits.row_stride((*outer, logits.shape[-1]))
    if expert_map := tensors.get("expert_map"):
        (args.expert_map_length,) = expert_map.shape
    if workspace := tensors.get("workspace"):
        workspace.expect_dense(workspace.shape or (1,))
        args.workspace_bytes = workspace.nbytes
    if "status" in tensors:
        tensors.expect_int32("status", 1)
    return args


def _prepare(
    tensors: Operands,
    settings: tuple[Any, ...],
    form_fields: Callable[[Operands, int, int], _Fields],
) -> Launch:
    first_expert, expected_rows, max_live_rows, *rest = settings
    options, masked = LayerOptions(*rest), form_fields is _masked_fields
    axes = ("experts", "capacity") if masked else ("tokens",)
    tokens = tensors["input"].sizes(*axes, "hidden")[-2]
    experts, hidden, intermediate = sizes = _sizes(tensors, options.intermediate)
    fields = form_fields(tensors, experts, expected_rows)
    plan, info = _plan(
        tensors.device,
        options._replace(intermediate=intermediate),
        experts=experts,
        hidden=hidden,
        max_tokens=bucket(tokens),
        max_live_rows=max_live_rows,
        reordered="w13.input_order" in tensors,
        input_type=tensors["input"].type,
        output_type=tensors["out"].type,
        input_scale_type=tensors.shared_type("input_scales"),
        bias_type=tensors.shared_type("w13.bias", "w2.bias"),
        **tensors.weight_fields(
            "w2", ("w13.scales", "w2.scales"), options.weight_type, options.weight_scale_type
        ),
        **fields,
    )
    outer = (experts, tokens) if masked else (tokens,)
    args = _args(tensors, sizes, outer, options, info)
    args.first_expert = first_expert
    return Launch(plan.run, args, tensors)


def prepare(settings: tuple[Any, ...], *given: Form | None) -> Launch:
    form_fields = _masked_fields if settings[0] else _routed_fields
    return _prepare(Operands(_TENSORS, given), settings[1:], form_fields)


def prepare_scored(settings: tuple[Any, ...], *given: Form | None) -> Launch:
    count = len(Router._fields)
    form_fields = functools.partial(_scored_fields, Router(*settings[:count]))
    return _prepare(Operands(_SCORED_TENSORS, given), settings[count:], form_fields)
