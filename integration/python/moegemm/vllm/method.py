"""Makes one of vLLM's quantization methods prepare its weights for moegemm.

The method still creates, loads and, if it is an on-line one, quantizes them.
"""

import functools
from typing import Any, cast

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase
from vllm.model_executor.layers.fused_moe.oracle.base import make_moe_kernel
from vllm.model_executor.layers.quantization.online.moe_base import OnlineMoEMethodBase
from vllm.model_executor.layers.quantization.utils.fp8_utils import (
    process_fp8_input_tensor_strategy_moe,
)
from vllm.model_executor.utils import replace_parameter

from ..checkpoints import Recipe
from ..serving.routing import Routing
from .experts import QuantConfig, experts_class, make_quant_config
from .parameters import Layout

_PROJECTIONS = ("w13", "w2")


class Method(FusedMoEMethodBase):  # type: ignore[misc]
    """It comes before a stock method's class among the bases of an adopted one."""

    recipe: Recipe
    layout: Layout
    finalizer: Any = None  # A model's own, which sums the experts' outputs.
    supports_eplb = True

    def maybe_roundup_sizes(
        self, hidden_size: int, intermediate_size_per_partition: int, *args: Any, **kwargs: Any
    ) -> Any:
        """Pads only as a dispatcher needs, and FP4 to multiples of 32."""
        padded = self.recipe.options.intermediate
        if padded != intermediate_size_per_partition and not self.moe.has_bias:
            self.moe.tp_shard_with_padding = True  # The loader then cuts at those groups.
        return FusedMoEMethodBase.maybe_roundup_sizes(self, hidden_size, padded, *args, **kwargs)

    def create_weights(self, layer: Any, **arguments: Any) -> None:
        recipe = self.recipe
        if recipe.stored.has_blocks and recipe.weights != recipe.stored:
            self.weight_block_size = self.moe_block_shape = list(recipe.weights.block)
            self.group_size = recipe.weights.block[1]
            self.weight_scale_refine = None  # vLLM's way fails where a last block is short.
            if not isinstance(self, OnlineMoEMethodBase):
                arguments["weight_loader"] = _refining(arguments["weight_loader"], recipe, self.moe)
        super().create_weights(layer=layer, **arguments)
        if self.moe.hidden_dim != self.moe.hidden_dim_unpadded:  # No loader fills the padding.
            for parameter in layer.parameters(recurse=False):
                if parameter.ndim == 3:
                    parameter.data.view(torch.uint8).zero_()

    def process_weights_after_loading(self, layer: Any) -> None:
        if isinstance(self, OnlineMoEMethodBase):
            super().process_weights_after_loading(layer)  # Which ends in _setup_kernel.
            return
        if self.recipe.inputs.static:
            self._merge_static_scales(layer)
        for name in _PROJECTIONS:
            weights = self.layout.prepare(layer, name, self.recipe)
            self.layout.store(layer, name, weights, self.recipe)
        self._make_kernel(layer)

    def _setup_kernel(self, layer: Any, *tensors: Tensor, **_: Any) -> None:
        """An on-line method's `tensors` begin with w13's and w2's values, and then their scales."""
        for name, values, scales in zip(_PROJECTIONS, tensors[:2], tensors[2:4], strict=True):
            self.layout.store(layer, name, self.recipe.prepare(values, scales), self.recipe)
        self._make_kernel(layer)

    def _make_kernel(self, layer: Any) -> None:
        if getattr(self, "moe_kernel", None):  # A reload ends in the parameters that it has.
            return
        self.moe_quant_config = self.get_fused_moe_quant_config(layer)
        self.moe_kernel = make_moe_kernel(
            self.moe_quant_config, self.moe, self.experts_cls, layer._expert_routing_tables()
        )
        self.moe_kernel.fused_experts.post_gemm2_hook = self.finalizer

    def get_fused_moe_quant_config(self, layer: Any) -> QuantConfig:
        recipe = self.recipe
        w13, w2 = (self.layout.weights(layer, name, recipe) for name in _PROJECTIONS)
        static = (layer.w13_input_scale, layer.w2_input_scale) if recipe.inputs.static else None
        return make_quant_config(self.moe, recipe, w13, w2, static)

    def takes_logits(self, layer: Any) -> bool:
        """A dispatcher needs the ids, as do weights on the input and a model's own finalizer."""
        parallel = layer.moe_config.moe_parallel_config
        has_dispatcher = parallel.use_all2all_kernels or parallel.dp_size > 1
        return not (has_dispatcher or layer.apply_router_weight_on_input or self.finalizer)

    def apply_scored(self, layer: Any, input: Tensor, routing: Routing) -> Tensor:
        experts = self.moe_kernel.fused_experts.layer(layer.w13_weight, layer.w2_weight)
        experts.scored(output := input.new_empty(input.shape), input, routing, layer.expert_map)
        return output

    def _merge_static_scales(self, layer: Any) -> None:
        """Into the largest of all experts', as vLLM does."""
        balanced = self.moe.moe_parallel_config.enable_eplb
        merged = process_fp8_input_tensor_strategy_moe(
            layer.w13_input_scale, layer.w2_input_scale, balanced
        )
        for name, scale in zip(_PROJECTIONS, merged, strict=True):
            replace_parameter(layer, f"{name}_input_scale", scale)


def adopt(stock: Any, recipe: Recipe, layout: Layout) -> Method:
    method: Any = object.__new__(_adopted_class(stock.__class__))
    vars(method).update(vars(stock), recipe=recipe, layout=layout)
    method.experts_cls = experts_class(stock.moe)
    method.supports_pre_processed_weights &= not (recipe.weights.is_packed or recipe.inputs.static)
    if hasattr(method, "mxfp4_backend"):  # Without one, an on-line method would not quantize.
        method.mxfp4_backend = None
    return cast(Method, method)


@functools.cache
def _adopted_class(stock: type) -> type:
    """It keeps the stock name, by which vLLM's loaders tell the layout of a checkpoint."""
    return type(stock.__name__, (Method, stock), {})


def _refining(load: Any, recipe: Recipe, moe: Any) -> Any:
    """Returns a weight loader that repeats scales and zero points before they are cut by rank."""
    hidden, intermediate = moe.hidden_dim_unpadded, moe.intermediate_size

    @functools.wraps(load)
    def load_refined(
        param: Tensor,
        loaded_weight: Tensor,
        weight_name: str,
        shard_id: str,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if "weight_scale" in weight_name or "weight_zero_point" in weight_name:
            shape = (hidden, intermediate) if shard_id == "w2" else (intermediate, hidden)
            loaded_weight = recipe.refined_scales(loaded_weight, *shape)
        return load(param, loaded_weight, weight_name, shard_id, *args, **kwargs)

    return load_refined
