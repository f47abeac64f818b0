"""The quantization method that runs a layer's experts on what SGLang's dispatchers deliver."""

from collections.abc import Iterable
from typing import Any

import torch
from sglang.srt.distributed.device_communicators.pynccl_allocator import use_symmetric_memory
from sglang.srt.layers.dp_attention import is_allocation_symmetric
from sglang.srt.layers.moe.token_dispatcher import (
    DeepEPLLCombineInput,
    DeepEPNormalCombineInput,
    StandardCombineInput,
)
from sglang.srt.layers.quantization.base_config import FusedMoEMethodBase
from sglang.srt.runtime_context import get_parallel

from ..abi import MoegemmError
from ..checkpoints import DeclinedError, Inputs, Order, Recipe, sorting_orders
from ..ops.quantizer import GROUP
from ..serving import compute
from ..serving.routing import may_route
from .routing import Deferred
from .schemes import Scheme
from .weights import Projection


def wire_type(recipe: Recipe, hidden: int) -> str:
    """Tokens cross ranks as FP8 only where DeepEP quantizes them as the layer would."""
    return "fp8" if recipe.inputs == Inputs("FP8", GROUP) and hidden % GROUP == 0 else "bf16"


class Method(FusedMoEMethodBase):  # type: ignore[misc]
    """It has no runner, so SGLang hands it the top-k ids of its own experts, and -1 for others."""

    def __init__(self, scheme: Scheme, recipe: Recipe) -> None:
        self.scheme, self.recipe = scheme, recipe

    def create_weights(self, layer: Any, **_: Any) -> None:
        self.w13, self.w2 = (
            Projection(layer, name, self.scheme, self.recipe) for name in ("w13", "w2")
        )

    def create_moe_runner(self, layer: Any, moe_runner_config: Any) -> None:
        self.config = moe_runner_config

    def instruct(self, dispatcher: Any) -> None:
        wire = wire_type(self.recipe, self.config.hidden_size)
        dispatcher.set_quant_config({"dispatcher_output_dtype": wire})

    def process_weights_after_loading(self, layer: Any) -> None:
        for projection, order in self._orders(layer):
            projection.pack(order)

    def restore_weights_before_loading(self, layer: Any) -> None:
        if not self.w13.is_packed:
            return
        for projection, order in self._orders(layer):
            projection.unpack(order)

    def _orders(self, layer: Any) -> Iterable[tuple[Projection, Order | None]]:
        """They follow from the parameters each time, since the load balancer moves those."""
        stored, projections = self.recipe.stored, (self.w13, self.w2)
        if not stored.is_reordered:
            return zip(projections, (None, None), strict=True)
        groups = (self.w13.groups, self.w2.groups[:, 0])
        try:
            orders = sorting_orders(*groups, stored.block[1], self.recipe.options.gate_order)
        except DeclinedError as error:
            raise MoegemmError(f"moegemm cannot run {layer.layer_name}, since {error}") from None
        return zip(projections, orders, strict=True)

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        experts = compute.Layer(self.w13.weights, self.w2.weights, self.recipe.options)
        if dispatch_output.format.is_standard():
            return self._standard(experts, dispatch_output)
        if dispatch_output.format.is_deepep_normal():
            return self._normal(experts, dispatch_output)
        return self._low_latency(experts, dispatch_output)

    def _standard(self, experts: compute.Layer, batch: Any) -> Any:
        """Routed scaling falls to the experts here, and to the model after DeepEP."""
        config, input, chosen = self.config, batch.hidden_states, batch.topk_output
        factor = config.routed_scaling_factor or 1
        with use_symmetric_memory(get_parallel().tp_group, disabled=not is_allocation_symmetric()):
            output = input.new_empty(input.shape)  # The all-reduce will take it.
        if isinstance(chosen, Deferred) and chosen.is_pending and self._takes_logits:
            experts.scored(output, input, chosen.routing.scaled(factor))
            return StandardCombineInput(output)
        ids, weights = chosen.topk_ids, chosen.topk_weights
        if config.apply_router_weight_on_input:
            input, weights = input * weights.to(input.dtype), torch.ones_like(weights)
        if factor != 1:
            weights = weights * factor
        expected_rows = -(-ids.numel() * config.num_local_experts // config.num_experts)
        experts.standard(output, input, None, ids, weights, None, None, expected_rows)
        return StandardCombineInput(output)

    @property
    def _takes_logits(self) -> bool:
        return may_route(self.recipe.options) and not self.config.apply_router_weight_on_input

    def _normal(self, experts: compute.Layer, batch: Any) -> Any:
        input, routing = batch.hidden_states, (batch.topk_ids, batch.topk_weights)
        output = input.new_empty(input.shape, dtype=self.config.params_dtype)
        counts = torch.tensor(batch.num_recv_tokens_per_expert, device="cpu")
        experts.standard(output, input, batch.hidden_states_scale, *routing, None, counts)
        return DeepEPNormalCombineInput(output, *routing)

    def _low_latency(self, experts: compute.Layer, batch: Any) -> Any:
        input, top_k = batch.hidden_states, batch.topk_ids.shape[1]
        output = input.new_empty(input.shape, dtype=self.config.params_dtype)
        rows = batch.expected_m * len(input)
        experts.batched(output, input, batch.hidden_states_scale, batch.masked_m, top_k, rows)
        return DeepEPLLCombineInput(output, batch.topk_ids, batch.topk_weights)
