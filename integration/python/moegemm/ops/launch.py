"""A call to the library, made ready for tensors of certain forms, that lacks only their addresses.

Every eager call of a model passes here, so it does nothing that could have been done before.
"""

import ctypes
from array import array
from collections.abc import Callable
from typing import Any

from torch import Tensor

from .. import abi
from . import scratch
from .devices import stream_getter
from .operands import Operands

# A tensor's pointer goes to the field of its own name, but for these.
_FIELDS = {
    "out": "output",
    "status": "device_status",
    "w13": "w13.data",
    "w13.input_order": "input_order",
    "w2": "w2.data",
}


class Launch:
    """It is immutable, so threads may share it."""

    def __init__(self, call: Callable[[Any], None], args: abi.Sized, tensors: Operands) -> None:
        self._call = call
        self._as_struct = type(args).from_buffer_copy
        self._words = array("Q", bytes(args))  # Quicker to fill than a struct within a struct.
        self._pointers = [_word(type(args), _FIELDS.get(name, name)) for name in tensors]
        self._scratch_bytes = 0 if "workspace" in tensors else getattr(args, "workspace_bytes", 0)
        self._scratch_word = _word(type(args), "workspace") if self._scratch_bytes else 0
        self._stream_word = _word(type(args), "stream")
        self._device = tensors.device
        self._stream = stream_getter(tensors.device)

    def run(self, tensors: list[Tensor]) -> None:
        """Takes the tensors that are not None, in order."""
        words = self._words[:]
        for place, word in enumerate(self._pointers):
            words[word] = tensors[place].data_ptr()
        words[self._stream_word] = stream = self._stream()
        if self._scratch_bytes:
            workspace = scratch.allocate(self._scratch_bytes, self._device, stream)
            words[self._scratch_word] = workspace.data_ptr()
        self._call(self._as_struct(words))


def _word(struct: Any, path: str) -> int:
    """Where a pointer such as "w13.scales" lies in a struct, counted in pointers."""
    offset = 0
    for name in path.split("."):
        offset += getattr(struct, name).offset
        struct = dict(struct._fields_)[name]
    return offset // ctypes.sizeof(ctypes.c_void_p)
