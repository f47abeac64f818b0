"""Runs a layer on tensors as vLLM passes them. It needs no vLLM, so any GPU host can test it."""

from typing import NamedTuple

from torch import Tensor

from ..ops import LayerOptions, Weights, masked_layer, routed_layer


class Layer(NamedTuple):
    w13: Weights
    w2: Weights
    options: LayerOptions

    def standard(
        self,
        output: Tensor,
        input: Tensor,
        input_scales: Tensor | None,
        topk_ids: Tensor,
        topk_weights: Tensor,
        expert_map: Tensor | None,
        host_counts: Tensor | None,
    ) -> None:
        """`host_counts` are the rows of each expert, where the dispatcher knows them."""
        routed_layer(
            input,
            topk_ids.contiguous(),
            topk_weights.contiguous(),
            *self,
            input_scales=input_scales,
            expert_map=expert_map,
            expected_rows=0 if host_counts is None else int(host_counts.sum()),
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
        masked_layer(
            input,
            counts[:experts],  # One dispatcher leaves room for every rank's experts.
            *self,
            input_scales=input_scales,
            expected_rows=max(expected_rows, 1),
            # One slab has room for every rank's tokens, and each is in at most top_k slabs.
            max_live_rows=capacity * min(top_k, experts),
            out=output,
        )
