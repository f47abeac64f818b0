"""Sorts the columns of INT4 weights by group, where a checkpoint's `g_idx` scatters the groups.

w13's rows then take the order of w2's columns, so only the input is reordered in a call.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .formats import DeclinedError


class Order(NamedTuple):
    """For each expert of w13 or w2, the row or column that goes to each place."""

    cols: Tensor  # In int32. w13's are its `Weights.input_order`.
    rows: Tensor | None = None

    def inverse(self) -> "Order":
        return Order(self.cols.argsort(), None if self.rows is None else self.rows.argsort())

    def apply(
        self, values: Tensor, scales: Tensor, zero_points: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Takes the tensors of `pack_int4`, and leaves them as they are."""
        values = _picked(values, self.cols, axis=1, in_nibbles=True)
        if self.rows is None:
            return values, scales, zero_points
        if zero_points is not None:
            zero_points = _picked(zero_points, self.rows, axis=0, in_nibbles=True)
        return _picked(values, self.rows, axis=0), _picked(scales, self.rows, axis=0), zero_points


def sorting_orders(
    w13_groups: Tensor, w2_groups: Tensor, group: int, gate_order: str = "stacked"
) -> tuple[Order, Order]:
    """Takes the `g_idx` of w13 [experts, matrices, hidden], and of w2 [experts, intermediate].

    Gate and up may be one matrix or two. A group has `group` columns, though the last may be short.
    """
    if (w13_groups != w13_groups[:, :1]).any():
        raise DeclinedError("an expert's gate and up have different g_idx")
    inputs, activations = _by_group(w13_groups[:, 0], group), _by_group(w2_groups, group)
    if gate_order == "stacked":
        rows = torch.cat([activations, activations + activations.shape[1]], 1)
    elif gate_order == "alternating":
        rows = torch.stack([2 * activations, 2 * activations + 1], 2).flatten(1)
    else:
        rows = activations
    return Order(inputs, rows), Order(activations)


def groups_in_order(k: int, group: int, device: torch.device | None = None) -> Tensor:
    """The `g_idx` of a matrix that is not reordered."""
    return torch.arange(k, dtype=torch.int32, device=device) // group


def _by_group(groups: Tensor, group: int) -> Tensor:
    found, order = groups.sort(stable=True)
    if (found != groups_in_order(groups.shape[1], group, groups.device)).any():
        raise DeclinedError(f"their g_idx does not give each group {group} columns")
    return order.int().contiguous()


def _picked(matrices: Tensor, places: Tensor, axis: int, *, in_nibbles: bool = False) -> Tensor:
    """It takes an expert at a time, which keeps the temporaries small."""
    picked = torch.empty_like(matrices, memory_format=torch.contiguous_format)
    for matrix, order, result in zip(matrices, places.to(matrices.device), picked, strict=True):
        if in_nibbles:
            codes = torch.stack([matrix & 15, matrix >> 4], axis + 1).flatten(axis, axis + 1)
            low, high = (codes.index_select(axis, order[half::2]) for half in (0, 1))
            result.copy_(low | high << 4)
        else:
            result.copy_(matrix.index_select(axis, order))
    return picked
