"""A projection's parameters, which SGLang's loader fills and moegemm reads as they are.

Scales take their final shape as they load, so an update of 8-bit weights needs no further step.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..abi import WHOLE, MoegemmError
from ..checkpoints import BY_TENSOR, Recipe
from ..ops import Weights, quantize_weights, unpack_mxfp4
from ..ops.packing import MXFP4_GROUP
from .schemes import Scheme

_E8M0_ONE = 127


class Projection:
    """w13 or w2, of all of a rank's experts."""

    def __init__(self, layer: Any, name: str, scheme: Scheme, recipe: Recipe) -> None:
        self._layer, self._name, self._scheme, self._recipe = layer, name, scheme, recipe
        hidden, options = layer.hidden_size, recipe.options
        w13, w2 = (options.w13_parts * options.intermediate, hidden), (hidden, options.intermediate)
        self._shape = w13 if name == "w13" else w2
        self._is_packed = False
        self._packed_storage: Tensor | None = None

        values, scales = self._blank()
        self._values = self._register("weight", values)
        self._scales = self._register(scheme.scales_name, scales)
        by_block = recipe.weights.has_blocks or recipe.weights.is_packed
        self._scales.quant_method = "block" if by_block else "channel"  # How the loader cuts them.
        self._bias = None
        if layer.with_bias:
            bias = torch.zeros(values.shape[:2], dtype=torch.bfloat16)
            self._bias = self._register("weight_bias", bias)
        if scheme.inputs.static:  # A model must find a place for them, though none is read.
            self._register("input_scale", torch.ones(len(values), dtype=torch.float32))

    @property
    def weights(self) -> Weights:
        return Weights(self._values, None if self._is_packed else self._scales, self._bias)

    def pack(self) -> None:
        """After an update they return to their old address, which CUDA graphs hold."""
        if self._is_packed or not self._recipe.weights.is_packed:
            return
        packed = self._recipe.prepare(self._values.data, self._scales.data).data
        if self._packed_storage is not None:
            packed = self._packed_storage.copy_(packed)
        # The scales are in there. The load balancer wants a row for each expert in what is left.
        self._values.data, self._scales.data = packed, packed.new_zeros(len(packed), 1)
        self._is_packed, self._packed_storage = True, None

    def unpack(self) -> None:
        """Packed weights have room for values and scales both, so an update takes no memory."""
        if not self._is_packed:
            return
        storage = self._packed_storage = self._values.data
        free = storage.flatten()
        parts = zip(unpack_mxfp4(storage, *self._shape), self._scheme.types, strict=True)
        for parameter, (part, dtype) in zip((self._values, self._scales), parts, strict=True):
            place, free = free[: part.numel()], free[part.numel() :]
            parameter.data = place.view(part.dtype).view(part.shape).copy_(part).view(dtype)
        self._is_packed = False

    def _blank(self) -> tuple[Tensor, Tensor]:
        experts, (n, k) = self._layer.num_local_experts, self._shape
        value_type, scale_type = self._scheme.types
        if self._recipe.weights.is_packed:  # What no loader fills is padding.
            scales = torch.full((experts, n, k // MXFP4_GROUP), _E8M0_ONE, dtype=torch.uint8)
            return torch.zeros(experts, n, k // 2, dtype=value_type), scales.view(scale_type)
        rows, cols = self._recipe.weights.block
        blocks = (-(-n // rows), 1 if cols == WHOLE else -(-k // cols))
        values = torch.empty(experts, n, k, dtype=value_type)
        return values, torch.ones(experts, *blocks, dtype=scale_type)

    def _register(self, suffix: str, data: Tensor) -> Any:
        parameter = nn.Parameter(data, requires_grad=False)
        parameter.weight_loader = self._load
        self._layer.register_parameter(f"{self._name}_{suffix}", parameter)
        return parameter

    def _load(
        self, param: Tensor, loaded_weight: Tensor, weight_name: str, *args: Any, **kwargs: Any
    ) -> None:
        """Takes one matrix of a checkpoint, before it is cut by rank."""
        load = self._layer.weight_loader
        if self._is_packed and param is not self._bias:
            raise MoegemmError(
                f"{weight_name} is packed; update it from disk, or between begin_weight_update and"
                " end_weight_update"
            )
        if param is self._values and self._scheme.is_online:
            matrices = loaded_weight.to(param.device)[None]
            (loaded_weight,), (scales,) = quantize_weights(matrices, block_n=1, block_k=WHOLE)
            load(self._scales, scales, f"{weight_name}_scale", *args, **kwargs)
        elif param is self._scales and self._recipe.weights != self._recipe.stored:
            loaded_weight = self._refined(loaded_weight)
        load(param, loaded_weight, weight_name, *args, **kwargs)

    def _refined(self, scales: Tensor) -> Tensor:
        layer = self._layer
        sizes = (layer.intermediate_size_per_partition * layer.moe_tp_size, layer.hidden_size)
        n, k = sizes if self._name == "w13" else reversed(sizes)
        if self._recipe.stored.block == BY_TENSOR:
            return scales.reshape(1, 1).expand(n, 1)
        return self._recipe.refined_scales(scales, n, k)
