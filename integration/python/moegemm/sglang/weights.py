"""A projection's parameters, which SGLang's loader fills and moegemm reads as they are.

Scales take their final shape as they load, so an update of 8-bit weights needs no further step.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..abi import WHOLE, MoegemmError
from ..checkpoints import BY_TENSOR, MXFP4, NVFP4, Order, Recipe, integers
from ..checkpoints.reordering import groups_in_order
from ..ops import Weights, quantize_weights
from ..ops.packing import MXFP4_GROUP, NVFP4_GROUP
from .schemes import Scheme

_E8M0_ONE = 127


class Projection:
    """w13 or w2, of all of a rank's experts."""

    def __init__(self, layer: Any, name: str, scheme: Scheme, recipe: Recipe) -> None:
        self._layer, self._name, self._scheme, self._recipe = layer, name, scheme, recipe
        hidden, options = layer.hidden_size, recipe.options
        w13, w2 = (options.w13_parts * options.intermediate, hidden), (hidden, options.intermediate)
        self._shape: tuple[int, int] = w13 if name == "w13" else w2
        self.is_packed = False
        self._packed_storage: Tensor | None = None

        values, scales = self._blank()
        cut = "block" if recipe.weights.has_blocks or recipe.weights.is_fp4 else "channel"
        self._values = self._register(scheme.values_name, values)
        self._scales = self._register(scheme.scales_name, scales, cut)
        self._packed_away = [self._scales]
        self._extra = self._bias = self._input_order = None
        self.groups: Any = None  # The checkpoint's `g_idx`: [experts, matrices, k].
        experts, n, groups = scales.shape
        if recipe.weights == NVFP4:
            global_scales = torch.ones(experts, 2, dtype=torch.float32)
            self._extra = self._register(scheme.extra_name, global_scales, "tensor")
        elif scheme.extra_name:
            zero_points = torch.zeros(experts, n // 2, groups, dtype=torch.uint8)
            self._extra = self._register(scheme.extra_name, zero_points, cut)
            self._packed_away.append(self._extra)
        if scheme.groups_name:
            self._register_groups(experts, options.w13_parts if name == "w13" else 1)
        if layer.with_bias:
            bias = torch.zeros(experts, n, dtype=torch.bfloat16)
            self._bias = self._register("weight_bias", bias)
        for suffix in (*scheme.unread, *["input_scale"] * scheme.inputs.static):
            self._register(suffix, torch.ones(experts)).weight_loader = lambda *_, **__: None

    @property
    def weights(self) -> Weights:
        scales = None if self.is_packed else self._scales
        return Weights(self._values, scales, self._bias, self._input_order)

    def pack(self, order: Order | None) -> None:
        """After an update they return to their old address, which CUDA graphs hold."""
        if self.is_packed or not self._recipe.weights.is_packed:
            return
        extra = None if self._extra is None else self._extra.data
        values, scales = self._values.data, self._scales.data
        packed = self._recipe.prepare(values, scales, extra=extra, order=order).data
        if order and self._input_order is not None:
            self._input_order.data.copy_(order.cols)
        if self._packed_storage is not None:
            packed = self._packed_storage.copy_(packed)
        self._values.data = packed
        for parameter in self._packed_away:  # The load balancer wants a row for each expert.
            parameter.data = packed.new_zeros(len(packed), 1)
        self.is_packed, self._packed_storage = True, None

    def unpack(self, order: Order | None) -> None:
        """Packed weights have room for all that they hold, so an update takes no memory."""
        storage = self._packed_storage = self._values.data
        free = storage.flatten()
        types = (*self._scheme.types(self._layer.params_dtype), torch.uint8)
        parameters = (self._values, *self._packed_away)
        parts = self._recipe.unpack(storage, *self._shape, order)
        for parameter, part, dtype in zip(parameters, parts, types, strict=False):
            place, free = free[: part.nbytes], free[part.nbytes :]
            parameter.data = place.view(part.dtype).view(part.shape).copy_(part).view(dtype)
        self.is_packed = False

    def _blank(self) -> tuple[Tensor, Tensor]:
        weights, experts, (n, k) = self._recipe.weights, self._layer.num_local_experts, self._shape
        value_type, scale_type = self._scheme.types(self._layer.params_dtype)
        if weights == MXFP4:  # What no loader fills is padding.
            scales = torch.full((experts, n, k // MXFP4_GROUP), _E8M0_ONE, dtype=torch.uint8)
            return torch.zeros(experts, n, k // 2, dtype=value_type), scales.view(scale_type)
        rows, cols = (1, NVFP4_GROUP) if weights == NVFP4 else weights.block
        blocks = (-(-n // rows), 1 if cols == WHOLE else -(-k // cols))
        values = torch.empty(experts, n, k // 2 if weights.is_packed else k, dtype=value_type)
        return values, torch.ones(experts, *blocks, dtype=scale_type)

    def _register(self, suffix: str, data: Tensor, cut: str | None = None) -> Any:
        """`cut` tells the loader how ranks share scales or zero points."""
        parameter = nn.Parameter(data, requires_grad=False)
        parameter.weight_loader, parameter.quant_method = self._load, cut
        self._layer.register_parameter(f"{self._name}_{suffix}", parameter)
        return parameter

    def _register_groups(self, experts: int, matrices: int) -> None:
        """They start in order, which serves `--load-format dummy`."""
        _, k = self._shape
        groups = groups_in_order(k, self._recipe.stored.block[1]).repeat(experts, matrices, 1)
        self.groups = self._register(self._scheme.groups_name, groups)
        if self._name == "w13":
            self._input_order = self._register("input_order", torch.zeros_like(groups[:, 0]))

    def _load(
        self,
        param: Tensor,
        loaded_weight: Tensor,
        weight_name: str,
        shard_id: str,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Takes one matrix of a checkpoint, before it is cut by rank."""
        load = self._layer.weight_loader
        if self.is_packed and param is not self._bias:
            raise MoegemmError(
                f"{weight_name} is packed; update it from disk, or between begin_weight_update and"
                " end_weight_update"
            )
        if param is self._values and self._scheme.is_online:
            matrices = loaded_weight.to(param.device)[None]
            (loaded_weight,), (scales,) = quantize_weights(matrices, block_n=1, block_k=WHOLE)
            load(self._scales, scales, f"{weight_name}_scale", shard_id, *args, **kwargs)
        elif param is self._values and loaded_weight.dtype is torch.int32:
            loaded_weight = self._from_words(loaded_weight.to(param.device))
        elif param is self._scales:
            self._check_unrounded(loaded_weight, weight_name)
            loaded_weight = self._refined(self._scheme.words.scales(loaded_weight))
        elif param is self._extra:
            loaded_weight = self._converted_extra(loaded_weight)
        elif param is self.groups:  # SGLang would write up's over gate's.
            param = param.data[:, int(shard_id == "w3")]
        load(param, loaded_weight, weight_name, shard_id, *args, **kwargs)

    def _from_words(self, words: Tensor) -> Tensor:
        codes = self._scheme.words.values(words).contiguous().view(torch.uint8)
        return codes if self._recipe.weights.is_int4 else integers.signed(codes.clone())

    def _check_unrounded(self, scales: Tensor, name: str) -> None:
        dtype = self._scales.dtype
        if self._recipe.weights.is_int4 and (scales.to(dtype) != scales).any():
            raise MoegemmError(
                f"{name} is {scales.dtype}, which the model's {dtype} would round; set --dtype to"
                " match, or MOEGEMM_SGLANG=0"
            )

    def _converted_extra(self, extra: Tensor) -> Tensor:
        if self._recipe.weights != NVFP4:
            return self._refined(self._scheme.words.zero_points(extra.contiguous()))
        is_divisor = self._scheme.extra_name == "weight_global_scale"
        return (extra.float().reciprocal() if is_divisor else extra).reshape(())

    def _refined(self, scales: Tensor) -> Tensor:
        if self._recipe.weights == self._recipe.stored:
            return scales
        layer = self._layer
        sizes = (layer.intermediate_size_per_partition * layer.moe_tp_size, layer.hidden_size)
        n, k = sizes if self._name == "w13" else reversed(sizes)
        if self._recipe.stored.block == BY_TENSOR:
            return scales.reshape(1, 1).expand(n, 1)
        return self._recipe.refined_scales(scales, n, k)
