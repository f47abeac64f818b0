"""Turns tensors into the library's types and strides, and checks what a pointer cannot tell it.

A call's checks depend only on the forms of its tensors, so each op caches its work by those.
"""

import math
from enum import IntEnum
from typing import TypeVar

import torch
from torch import Tensor

from .. import abi
from ..binding import MoegemmError

Shape = tuple[int, ...]
Form = tuple[torch.dtype, torch.device, Shape, Shape]  # The last are the strides.
_Enum = TypeVar("_Enum", bound=IntEnum)

TYPES = {
    torch.float8_e4m3fn: abi.Type.E4M3,
    torch.bfloat16: abi.Type.BF16,
    torch.float16: abi.Type.FP16,
    torch.float32: abi.Type.FP32,
    torch.int32: abi.Type.INT32,
    torch.int64: abi.Type.INT64,
}


def forms(*tensors: Tensor | None) -> list[Form | None]:
    return [t if t is None else (t.dtype, t.device, t.shape, t.stride()) for t in tensors]


def type_of(name: str, dtype: torch.dtype) -> abi.Type:
    if dtype not in TYPES:
        raise MoegemmError(f"{name} is {dtype}, which moegemm lacks", abi.Status.UNSUPPORTED)
    return TYPES[dtype]


def member(enum: type[_Enum], field: str, name: str) -> _Enum:
    """Enums travel through PyTorch as their members' names, in lower case."""
    members = {candidate.name.lower(): candidate for candidate in enum}
    if name not in members:
        raise MoegemmError(f"{field} is {name!r}; allowed: {', '.join(members)}")
    return members[name]


class Operand:
    """A tensor argument without its data."""

    def __init__(self, name: str, form: Form) -> None:
        self.name = name
        self.dtype, self.device, self.shape, self.strides = form

    @property
    def type(self) -> abi.Type:
        return type_of(self.name, self.dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype.itemsize)

    def sizes(self, *axes: str) -> Shape:
        if len(self.shape) != len(axes):
            raise self._refusal("shape", list(self.shape), f"[{', '.join(axes)}]")
        return self.shape

    def expect_type(self, dtype: torch.dtype) -> None:
        if self.dtype != dtype:
            raise self._refusal("type", self.dtype, dtype)

    def expect_dense(self, shape: Shape) -> None:
        self._expect_rows(shape, shape[-1])

    def row_stride(self, shape: Shape) -> int:
        """Of a tensor with dense rows that lie at equal distances, through all its slabs."""
        self._expect_shape(shape)
        outer = [stride for _, stride in self._long_axes(shape[:-1])]
        stride = max(outer[-1] if outer else 0, shape[-1])
        self._expect_rows(shape, stride)
        return stride

    def scale_strides(self, shape: Shape) -> abi.Strides:
        self._expect_shape(shape)
        # To the library a stride of 0 means the default, so it would read past a broadcast tensor.
        if self.nbytes and any(stride == 0 for _, stride in self._long_axes(shape)):
            raise self._refusal("strides", list(self.strides), "none of them 0")
        return abi.Strides(*(0, *self.strides)[-3:])

    def _long_axes(self, shape: Shape) -> list[tuple[int, int]]:
        """Each axis and its stride, but for those of one element, whose stride means nothing."""
        return [(axis, self.strides[axis]) for axis, size in enumerate(shape) if size > 1]

    def _expect_shape(self, shape: Shape) -> None:
        if self.shape != shape:
            raise self._refusal("shape", list(self.shape), list(shape))

    def _expect_rows(self, shape: Shape, row_stride: int) -> None:
        self._expect_shape(shape)
        wanted = [math.prod(shape[axis:-1]) * row_stride for axis in range(1, len(shape))] + [1]
        if self.nbytes and any(stride != wanted[axis] for axis, stride in self._long_axes(shape)):
            raise self._refusal("strides", list(self.strides), wanted)

    def _refusal(self, what: str, value: object, expected: object) -> MoegemmError:
        return MoegemmError(f"{self.name} has {what} {value}; expected: {expected}")


class Operands(dict[str, Operand]):
    """The tensors that a call was given, by name. They are on one device."""

    def __init__(self, names: tuple[str, ...], given: tuple[Form | None, ...]) -> None:
        pairs = zip(names, given, strict=True)
        super().__init__({name: Operand(name, form) for name, form in pairs if form})
        self.device = self["input"].device
        for name, operand in self.items():
            if operand.device != self.device:
                raise MoegemmError(f"{name} is on {operand.device}, but input is on {self.device}")

    def __missing__(self, name: str) -> Operand:
        raise MoegemmError(f"{name} is None; expected: a tensor")

    def shared_type(self, *names: str) -> abi.Type:
        """Of optional tensors that one field of a description speaks for."""
        present = [self[name] for name in names if name in self]
        for operand in present[1:]:
            operand.expect_type(present[0].dtype)
        return present[0].type if present else abi.Type.DEFAULT

    def expect_int32(self, name: str, length: int) -> None:
        self[name].expect_type(torch.int32)
        self[name].expect_dense((length,))
