"""Chooses how a checkpoint's experts run, and brings their tensors into the library's layout."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import abi
from ..ops import LayerOptions, Weights, devices, packing
from ..ops.layer_plans import query
from ..ops.operands import type_of
from ..ops.packing import MXFP4_GROUP
from ..ops.quantizer import GROUP
from .formats import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    NVFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    WeightFormat,
)
from .reordering import Order

SMALLEST_BLOCK = 32


class Recipe(NamedTuple):
    """For one rank's share of a layer."""

    stored: WeightFormat  # As in the checkpoint,
    weights: WeightFormat  # and as they run, with the same values.
    inputs: Inputs  # As they run.
    options: LayerOptions  # A rank's `intermediate` may be more than its share, and end in zeros.

    def __str__(self) -> str:
        return f"{self.weights if self.stored.has_blocks else self.stored} and {self.inputs}"

    def check(
        self, device: torch.device, dtype: torch.dtype, experts: int, hidden: int, top_k: int
    ) -> None:
        """Declines a layer that the library refuses on `device`, or has no tuned kernel for."""
        weights, input_type = self.weights, type_of("the model's dtype", dtype)
        try:
            info = query(
                device,
                self.options,
                experts=experts,
                hidden=hidden,
                top_k=top_k,
                max_tokens=1,
                input_type=input_type,
                weight_type=abi.Type["E4M3" if weights.type.endswith("FP8") else weights.type],
                weight_scale_type=input_type if weights.is_int4 else abi.Type.DEFAULT,
                reordered=weights.is_reordered,
            )
        except abi.MoegemmError as error:
            raise DeclinedError(f"the library refuses them ({error})") from error
        if info.portable:
            card = devices.context(device).describe().device_name.decode()
            raise DeclinedError(f"moegemm has no tuned kernel for {self} on the {card}")

    def refined_scales(self, scales: Tensor, n: int, k: int) -> Tensor:
        """Repeats the scales of a checkpoint's matrices [n, k] for the blocks that run."""
        for axis, size in ((-2, n), (-1, k)):
            stored, refined = self.stored.block[axis], self.weights.block[axis]
            scales = scales.repeat_interleave(stored // refined, axis)
            scales = scales.narrow(axis, 0, min(-(-size // refined), scales.shape[axis]))
        return scales

    def prepare(
        self,
        values: Tensor,
        scales: Tensor,
        bias: Tensor | None = None,
        *,
        extra: Any = None,
        order: Order | None = None,
    ) -> Weights:
        """Takes all experts' w13 or w2. Blocks have been refined. 8-bit values are not copied.

        `extra` are UINT4's zero points, or NVFP4's global scales: one for each matrix. `order` is
        that of reordered INT4.
        """
        if self.weights.is_packed:
            return Weights(self._packed(values.contiguous(), scales, extra, order), None, bias)
        if scales.dtype is torch.float64:
            scales = scales.float()
        if not self.weights.has_blocks:
            scales = self._channel_scales(scales.reshape(len(values), -1), values.shape[1])
        return Weights(values, scales, bias)

    def _packed(self, values: Tensor, scales: Tensor, extra: Any, order: Order | None) -> Tensor:
        if self.weights == MXFP4:
            return packing.pack_mxfp4(values, _e8m0(scales))
        if self.weights == NVFP4:  # Rows that alternate are one matrix.
            last = 0 if self.options.gate_order == "alternating" else -1
            return packing.pack_nvfp4(values, scales, extra.reshape(len(values), -1)[:, [0, last]])
        pack = order.pack if order else packing.pack_int4
        return pack(values, scales, extra, group=self.weights.block[1])

    def unpack(self, packed: Tensor, n: int, k: int, order: Order | None) -> tuple[Tensor, ...]:
        """Returns what `prepare` packed: values, scales and any `extra`."""
        if self.weights == MXFP4:
            return packing.unpack_mxfp4(packed, n, k)
        if self.weights == NVFP4:
            return packing.unpack_nvfp4(packed, n, k)
        scale_dtype = torch.float16 if self.options.weight_scale_type == "fp16" else torch.bfloat16
        parts = packing.unpack_int4(
            packed,
            n,
            k,
            group=self.weights.block[1],
            scale_dtype=scale_dtype,
            has_zero_points=self.weights.type == "UINT4",
        )
        if order:
            order.undo(*parts)
        return parts

    def _channel_scales(self, scales: Tensor, rows: int) -> Tensor:
        """Gate and up keep their own scales, which spares requantizing them to the larger."""
        repeats = rows // scales.shape[1]
        if repeats == 1:
            return scales[..., None]
        if self.options.gate_order == "alternating":
            return scales.repeat(1, repeats)[..., None]
        return scales.repeat_interleave(repeats, 1)[..., None]


def make_recipe(
    weights: WeightFormat,
    inputs: Inputs,
    activation: LayerOptions,
    intermediate: int,
    *,
    exact: bool = False,
    dtype: torch.dtype = torch.bfloat16,
    device: torch.device | None = None,
) -> Recipe:
    """`intermediate` is a rank's share. Unless `exact`, inputs may be more precise than asked.

    `dtype` is the model's, and so that of INT4's scales. A `device` whose tensor cores have no FP8
    is faster with 16-bit inputs.
    """
    if not exact and inputs.type in ("FP8", "FP4") and device and _lacks_fp8(device):
        inputs = UNQUANTIZED
    running = _running_weights(weights, intermediate)
    inputs = _running_inputs(running, inputs, exact)
    options = activation._replace(
        weight_block_n=0 if weights.is_packed else running.block[0],
        weight_block_k=running.block[1],
        intermediate=intermediate + (-intermediate % MXFP4_GROUP if weights.is_fp4 else 0),
        weight_type=weights.type.lower() if weights.is_packed else "",
        weight_scale_type=type_of("dtype", dtype).name.lower() if weights.is_int4 else "",
    )
    if inputs == UNQUANTIZED:
        options = options._replace(precision="unquantized")
    else:
        rounding = "power_of_two" if inputs.power_of_two else "exact"
        options = options._replace(input_group=inputs.group, scale_rounding=rounding)
    return Recipe(weights, running, inputs, options)


def _lacks_fp8(device: torch.device) -> bool:
    card = devices.context(device).describe()
    return bool(card.compute_capability and not card.fp8_tflops)


def _running_weights(weights: WeightFormat, intermediate: int) -> WeightFormat:
    """No block may straddle gate and up, or two ranks."""
    if weights.block == BY_TENSOR:
        return weights._replace(block=BY_CHANNEL)
    if not weights.has_blocks or not any(intermediate % size for size in weights.block):
        return weights
    size = math.gcd(intermediate, *(size for size in weights.block if size > 1))
    if size < SMALLEST_BLOCK:
        raise DeclinedError(
            f"a rank's intermediate size, {intermediate}, is no multiple of {SMALLEST_BLOCK},"
            f" which {weights} need"
        )
    return weights._replace(block=(min(weights.block[0], size), size))


def _quantized_type(weights: WeightFormat) -> str | None:
    """Of the inputs that they take beside those of 16 bits."""
    if weights.type == "INT4":
        return (
            "FP8" if weights.block[1] in (GROUP, abi.WHOLE) and not weights.is_reordered else None
        )
    return {"FP8": "FP8", "MXFP8": "FP8", "MXFP4": "FP8", "INT8": "INT8"}.get(weights.type)


def _running_inputs(weights: WeightFormat, inputs: Inputs, exact: bool) -> Inputs:
    # The others are faster with 16 bits, at least while experts are short.
    if inputs == UNQUANTIZED or not (exact or weights.type in ("FP8", "MXFP4", "INT8")):
        return UNQUANTIZED
    # Groups cost nothing beside a scale per token or tensor, and let w13 fuse the activation.
    if not exact and (inputs.type == "FP4" or (inputs.type == "FP8" and inputs.group < 0)):
        inputs = Inputs("FP8", GROUP, power_of_two=inputs.power_of_two)
    operands_match = inputs.type == _quantized_type(weights)
    if not operands_match or inputs.static != (inputs.group == abi.PER_TENSOR):
        raise DeclinedError(f"moegemm does not multiply {weights} by {inputs}")
    if weights.has_blocks and inputs.group > weights.block[1]:
        return inputs._replace(group=weights.block[1])
    return inputs


def _e8m0(scales: Tensor) -> Tensor:
    scales = scales.detach().contiguous()
    if scales.element_size() == 1:
        return scales
    narrow = scales.to(torch.float8_e8m0fnu)
    if not torch.equal(narrow.to(scales.dtype), scales):
        raise DeclinedError("their MXFP4 scales hold more than powers of two")
    return narrow
