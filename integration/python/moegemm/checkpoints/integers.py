"""Undoes the ways in which producers fit integer weights into int32.

Each `from_` function takes all experts' values, scales and zero points, and rewrites them in
place, an expert at a time. It returns them as views: bytes [experts, n, k * bits / 8], scales
[experts, n, groups], and bytes [experts, n / 2, groups]. Codes stay unsigned.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Integers = tuple[Tensor, Tensor, Tensor | None]
_INT8_OFFSET = 128


def from_compressed_tensors(values: Tensor, scales: Tensor, zero_points: Tensor | None) -> Integers:
    """A word has neighbours along k, or the zero points of eight rows, from its low bits up."""
    zero_points = None if zero_points is None else _rewritten(zero_points, zero_points_by_row)
    return values.view(torch.uint8), scales, zero_points


def zero_points_by_row(words: Tensor) -> Tensor:
    """Of one or more matrices of compressed-tensors."""
    return words.view(torch.uint8).unflatten(-1, (-1, words.element_size())).mT.flatten(-3, -2)


def from_gptq(values: Tensor, scales: Tensor, zero_points: None) -> Integers:
    """Its matrices are [k, n], and a word has neighbours along k. It is symmetric."""
    return _rewritten(values, Tensor.t).view(torch.uint8), _rewritten(scales, Tensor.t), zero_points


def from_awq(values: Tensor, scales: Tensor, zero_points: Tensor) -> Integers:
    """Its matrices are [k, n], and a word has eight neighbours along n: even ones, then odd."""
    return (
        _rewritten(values, awq_values),
        _rewritten(scales, Tensor.t),
        _rewritten(zero_points, awq_zero_points),
    )


def awq_values(words: Tensor) -> Tensor:
    """Of one matrix."""
    return _paired(_awq_codes(words)).T


def awq_zero_points(words: Tensor) -> Tensor:
    """Of one matrix."""
    return _paired(_awq_codes(words).T)


def gptq_zero_points(words: Tensor) -> Tensor:
    """Of one matrix of INT4. A word has eight neighbours along n, each less one."""
    return (words + 0x11111111).contiguous().view(torch.uint8).T


def signed(values: Tensor) -> Tensor:
    """Turns codes of 8 bits into INT8, in place."""
    return values.bitwise_xor_(_INT8_OFFSET).view(torch.int8)


def _awq_codes(words: Tensor) -> Tensor:
    pairs = words.contiguous().view(torch.uint8)
    nibbles = torch.stack([pairs & 15, pairs >> 4], -1)
    return nibbles.view(len(words), -1, 2, 4).mT.flatten(1)


def _paired(rows: Tensor) -> Tensor:
    return rows[0::2] | rows[1::2] << 4


def _rewritten(tensor: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """`convert` keeps the number of an expert's bytes."""
    for expert in tensor:
        converted = convert(expert).clone(memory_format=torch.contiguous_format)
        expert.view(-1).view(converted.dtype).copy_(converted.view(-1))
    return tensor.view(-1).view(converted.dtype).view(-1, *converted.shape)
