"""Runs a layer on tensors as dispatchers pass them. Any GPU host can test it, with no runtime."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import LayerOptions, Weights, masked_layer, routed_layer, scored_layer
from ..ops.devices import bucket
from .routing import Routing


class Layer(NamedTuple):
    w13: Weights
    w2: Weights
    options: LayerOptions
    activation_scale: Tensor | None = None

    def standard(
        self,
        output: Tensor,
        input: Tensor,
        input_scales: Tensor | None,
        topk_ids: Tensor,
        topk_weights: Tensor,
        expert_map: Tensor | None,
        host_counts: Tensor | None,
        expected_rows: int = 0,
    ) -> None:
        """`host_counts` are the rows of each expert, where the dispatcher knows them."""
        rows = 0 if host_counts is None else bucket(max(int(host_counts.sum()), 1))
        routed_layer(
            input,
            topk_ids.contiguous(),
            topk_weights.contiguous(),
            *self[:3],
            input_scales=input_scales,
            activation_scale=self.activation_scale,
            expert_map=expert_map,
            expected_rows=rows or expected_rows,
            max_live_rows=rows,
            out=output,
        )

    def by_slot(self, input: Tensor, topk_ids: Tensor, expert_map: Tensor | None) -> Tensor:
        """The output of each token's each expert, unweighted. A slot runs as a token of its own."""
        rows, ids = input.repeat_interleave(topk_ids.shape[1], 0), topk_ids.reshape(-1, 1)
        ones = torch.ones_like(ids, dtype=torch.float32)
        self.standard(output := torch.empty_like(rows), rows, None, ids, ones, expert_map, None)
        return output

    def scored(
        self, output: Tensor, input: Tensor, routing: Routing, expert_map: Tensor | None = None
    ) -> None:
        scored_layer(
            input,
            routing.logits,
            routing.router,
            *self[:3],
            router_bias=routing.bias,
            is_padding=routing.is_padding,
            expert_map=expert_map,
            out=output,
        )

    def batched(
        self,
        output: Tensor,
        input: Tensor,
        input_scales: Tensor | None,
        counts: Tensor,
        top_k: int,
        expected_rows: int,
    ) -> None:
        experts, capacity, _ = input.shape
        if input_scales is not None and input_scales.dtype is torch.int32:  # Four E8M0 in each.
            input_scales = input_scales.contiguous().view(torch.uint8)
        masked_layer(
            input,
            counts[:experts],  # One dispatcher leaves room for every rank's experts.
            *self[:3],
            input_scales=input_scales,
            activation_scale=self.activation_scale,
            expected_rows=max(expected_rows, 1),
            # One slab has room for every rank's tokens, and each is in at most top_k slabs.
            max_live_rows=capacity * min(top_k, experts),
            out=output,
        )
