"""Sorts the columns of INT4 weights by group, where a checkpoint's `g_idx` scatters the groups.

w13's rows then take the order of w2's columns, so only the input is reordered in a call.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..abi import MoegemmError
from ..ops.packing import pack_int4
from .formats import DeclinedError


class Order(NamedTuple):
    """For each expert of w13 or w2, the row or column that goes to each place.

    It moves one expert at a time, so that no second copy of them all is held.
    """

    cols: Tensor  # In int32. w13's are its `Weights.input_order`.
    rows: Tensor | None = None

    def pack(
        self, values: Tensor, scales: Tensor, zero_points: Tensor | None = None, *, group: int
    ) -> Tensor:
        """As `pack_int4`, in this order. It leaves the tensors as they are."""
        self._check(values)
        parts = (values, scales) if zero_points is None else (values, scales, zero_points)
        packed = pack_int4(*self._moved(0, *parts), group=group).repeat(len(values), 1)
        for expert in range(1, len(values)):
            pack_int4(*self._moved(expert, *parts), group=group, out=packed[expert, None])
        return packed

    def undo(self, values: Tensor, *others: Tensor) -> None:
        """Gives what `unpack_int4` returned the checkpoint's order, in place."""
        self._check(values)
        inverse = Order(self.cols.argsort(), None if self.rows is None else self.rows.argsort())
        parts = (values, *others)
        for expert in range(len(values)):
            for part, moved in zip(parts, inverse._moved(expert, *parts), strict=True):
                part[expert, None] = moved

    def _check(self, values: Tensor) -> None:
        experts, k = self.cols.shape
        n = values.shape[-2] if self.rows is None else self.rows.shape[1]
        if values.shape != (experts, n, k // 2):
            raise MoegemmError(
                f"values has shape {list(values.shape)}; this order is for {[experts, n, k // 2]}"
            )

    def _moved(self, expert: int, *parts: Tensor) -> list[Tensor]:
        """Returns that expert's values, scales and any zero points, each as a stack of one."""
        values, scales, *zero_points = (part[expert] for part in parts)
        values = _picked_nibbles(values, self.cols[expert].to(values.device), axis=1)
        if self.rows is not None:
            rows = self.rows[expert].to(values.device)
            values, scales = values[rows], scales[rows]
            zero_points = [_picked_nibbles(each, rows, axis=0) for each in zero_points]
        return [part[None] for part in (values, scales, *zero_points)]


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


def _picked_nibbles(matrix: Tensor, places: Tensor, axis: int) -> Tensor:
    """A byte holds two neighbours along `axis`, the first in its low bits."""

    def in_low_bits(wanted: Tensor) -> Tensor:
        shifts = (wanted % 2 * 4).to(matrix.dtype).unsqueeze(1 - axis)
        return matrix.index_select(axis, wanted // 2).bitwise_right_shift_(shifts)

    low, high = in_low_bits(places[0::2]), in_low_bits(places[1::2])
    return low.bitwise_and_(15).bitwise_or_(high.bitwise_left_shift_(4))
