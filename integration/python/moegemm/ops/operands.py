"""Turns tensors into the library's types and strides, and checks what a pointer cannot tell it.

A call's checks depend only on the forms of its tensors, so each op caches its work by those.
"""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import abi
from ..binding import MoegemmError

Shape = tuple[int, ...]
Form = tuple[torch.dtype, torch.device, Shape, Shape]  # The last are the strides.
_Enum = TypeVar("_Enum", bound=IntEnum)

TYPES = {
    torch.float8_e4m3fn: abi.Type.E4M3,
    torch.float8_e8m0fnu: abi.Type.E8M0,
    torch.uint8: abi.Type.E8M0,  # But see PACKED.
    torch.int8: abi.Type.INT8,
    torch.bfloat16: abi.Type.BF16,
    torch.float16: abi.Type.FP16,
    torch.float32: abi.Type.FP32,
    torch.int32: abi.Type.INT32,
    torch.int64: abi.Type.INT64,
}
PACKED = torch.uint8  # Weights of this type are packed, and MXFP4 unless a call names another.
_PACKED_TYPES = (abi.Type.MXFP4, abi.Type.NVFP4, abi.Type.INT4, abi.Type.UINT4)


def forms(*tensors: object) -> list[Any]:
    """What is no tensor gives its type, which `Operands` refuses."""
    return [
        (t.dtype, t.device, t.shape, t.stride())
        if isinstance(t, Tensor)
        else None
        if t is None
        else type(t)
        for t in tensors
    ]


def expect(name: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        raise _wrong_class(name, type(value), expected)


def _wrong_class(name: str, given: type, expected: type) -> MoegemmError:
    return MoegemmError(f"{name} is of type {given.__name__}; expected: {expected.__name__}")


def type_of(name: str, dtype: torch.dtype) -> abi.Type:
    if dtype not in TYPES:
        raise MoegemmError(f"{name} is {dtype}, which moegemm lacks", abi.Status.UNSUPPORTED)
    return TYPES[dtype]


def member(enum: Iterable[_Enum], field: str, name: str) -> _Enum:
    """Enums travel through PyTorch as their members' names, in lower case."""
    members = {candidate.name.lower(): candidate for candidate in enum}
    if name not in members:
        raise MoegemmError(f"{field} is {name!r}; allowed: {', '.join(members)}")
    return members[name]


def packed_size(name: str, size: int) -> int:
    """Packed weights are rows of bytes, so a size that no other tensor has must be given."""
    if not size:
        raise MoegemmError(f"{name} is 0; uint8 weights are packed, and need it to be given")
    return size


class Operand:
    """A tensor argument without its data."""

    def __init__(self, name: str, form: Form) -> None:
        if isinstance(form, type):
            raise _wrong_class(name, form, Tensor)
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

    def expect_type(self, *dtypes: torch.dtype) -> None:
        if self.dtype not in dtypes:
            raise self._refusal("type", self.dtype, " or ".join(map(str, dtypes)))

    def expect_one_element(self) -> None:
        if math.prod(self.shape) != 1:
            raise self._refusal("shape", list(self.shape), "one element")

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

    def input_scale_strides(self, shape: Shape, group: int) -> abi.Strides:
        if group != abi.PER_TENSOR:
            return self.scale_strides(shape)
        self.expect_one_element()
        return abi.Strides()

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

    def __init__(
        self, names: tuple[str, ...], given: Sequence[Form | None], lead: str = "input"
    ) -> None:
        pairs = zip(names, given, strict=True)
        super().__init__({name: Operand(name, form) for name, form in pairs if form})
        self.device = self[lead].device
        for name, operand in self.items():
            if operand.device != self.device:
                raise MoegemmError(f"{name} is on {operand.device}, but {lead} is on {self.device}")

    def __missing__(self, name: str) -> Operand:
        raise MoegemmError(f"{name} is None; expected: a tensor")

    def shared_type(self, *names: str) -> abi.Type:
        """Of optional tensors that one field of a description speaks for."""
        present = [self[name] for name in names if name in self]
        for operand in present[1:]:
            operand.expect_type(present[0].dtype)
        return present[0].type if present else abi.Type.DEFAULT

    def weight_fields(
        self, weights: str, scales: tuple[str, ...], type_name: str, scale_type_name: str
    ) -> dict[str, abi.Type]:
        """Plain tensors show both types. Packed weights hide them, so a call names them."""
        type, scale_type = self[weights].type, self.shared_type(*scales)
        if self[weights].dtype == PACKED:
            type = member(_PACKED_TYPES, "weight_type", type_name or "mxfp4")
        elif type_name:
            raise MoegemmError(f"weight_type is {type_name!r}, but {weights} is not packed uint8")
        if type in (abi.Type.INT4, abi.Type.UINT4):  # No default: a wrong one would go unnoticed.
            scale_type = member(
                (abi.Type.BF16, abi.Type.FP16), "weight_scale_type", scale_type_name
            )
        elif scale_type_name:
            raise MoegemmError(f"weight_scale_type is {scale_type_name!r}; only INT4 takes one")
        return {"weight_type": type, "weight_scale_type": scale_type}

    def expect_weights(
        self, name: str, scales: str, shape: Shape, info: abi.WeightInfo
    ) -> abi.Strides:
        """Checks weights of `shape` [experts, n, k] by a query. Returns their scales' strides."""
        if self[name].dtype == PACKED:
            self[name].expect_dense((shape[0], info.bytes))
            return abi.Strides()
        self[name].expect_dense(shape)
        return self[scales].scale_strides((shape[0], info.scale_rows, info.scale_cols))

    def expect_int32(self, name: str, length: int) -> None:
        self[name].expect_type(torch.int32)
        self[name].expect_dense((length,))
