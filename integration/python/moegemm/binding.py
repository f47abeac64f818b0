"""The vtable as objects: handles free themselves, and a failed call raises."""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from . import abi, installed
from .abi import MoegemmError as MoegemmError

_Args = TypeVar("_Args", abi.GemmArgs, abi.LayerArgs)
_Info = TypeVar("_Info", abi.ConfigInfo, abi.LayerConfigInfo)
_Slot = Callable[..., int]


def _call(slot: _Slot, *arguments: object) -> None:
    error = abi.Error()
    if status := slot(*arguments, error):
        raise MoegemmError(error.message.decode(errors="replace"), status)


def load_api(path: Path) -> abi.Api:
    """Loads the library at `path`, for good, and returns its table. Raises OSError."""
    library = ctypes.CDLL(str(path.resolve()))
    if not hasattr(library, "moegemm_get_api"):
        raise OSError(f"{path} does not export moegemm_get_api")
    library.moegemm_get_api.argtypes = (ctypes.c_int32,)
    library.moegemm_get_api.restype = ctypes.POINTER(abi.Api)
    table = library.moegemm_get_api(abi.API_MAJOR)
    if not table:
        raise OSError(f"{path} does not offer version {abi.API_MAJOR} of the API")
    api: abi.Api = table.contents
    if api.struct_size < ctypes.sizeof(abi.Api):
        raise OSError(f"{path} is older than this package, and lacks some of its calls")
    return api


@functools.cache
def default_api() -> abi.Api:
    """The table of the library that MOEGEMM_LIBRARY names, or else of the package's own."""
    return load_api(Path(os.environ.get("MOEGEMM_LIBRARY") or installed.LIBRARY))


class Plan(Generic[_Args]):
    """Of a GEMM or a layer. It is immutable, and outlives its context."""

    def __init__(self, handle: ctypes.c_void_p, run: _Slot, destroy: _Slot) -> None:
        self._handle = handle
        self._run = run
        weakref.finalize(self, destroy, handle, None)

    def run(self, args: _Args) -> None:
        _call(self._run, self._handle, args)


class Context:
    """Its methods are the slots of the same names in moegemm.h."""

    def __init__(self, desc: abi.ContextDesc, api: abi.Api | None = None) -> None:
        self._api = api or default_api()
        self._handle = ctypes.c_void_p()
        _call(self._api.create_context, desc, self._handle)
        weakref.finalize(self, self._api.destroy_context, self._handle, None)

    def describe(self) -> abi.ContextInfo:
        info = abi.ContextInfo()
        _call(self._api.describe_context, self._handle, info)
        return info

    def query_gemm(self, desc: abi.GemmDesc) -> abi.GemmInfo:
        info = abi.GemmInfo()
        _call(self._api.query_gemm, self._handle, desc, info)
        return info

    def plan_gemm(self, desc: abi.GemmDesc) -> Plan[abi.GemmArgs]:
        handle = ctypes.c_void_p()
        _call(self._api.plan_gemm, self._handle, desc, handle)
        return Plan(handle, self._api.run_gemm, self._api.destroy_plan)

    def gemm_configs(self, desc: abi.GemmDesc) -> list[abi.ConfigInfo]:
        """Every way to run `desc`, by rank. The first is the one that `plan_gemm` chooses."""
        return self._ranking(self._api.rank_gemm_configs, desc, abi.ConfigInfo)

    def layer_configs(self, desc: abi.LayerDesc) -> list[abi.LayerConfigInfo]:
        return self._ranking(self._api.rank_layer_configs, desc, abi.LayerConfigInfo)

    def _ranking(self, slot: _Slot, desc: abi.Sized, info_type: type[_Info]) -> list[_Info]:
        count = ctypes.c_int32()
        _call(slot, self._handle, desc, 0, None, count)
        configs = [info_type() for _ in range(count.value)]
        for rank, info in enumerate(configs):
            _call(slot, self._handle, desc, rank, info, count)
        return configs

    def load_tuning(self, path: str | os.PathLike[str]) -> None:
        _call(self._api.load_tuning, self._handle, os.fsencode(path))

    def store_tuning(self, path: str | os.PathLike[str], desc: abi.GemmDesc, us: float) -> None:
        _call(self._api.store_tuning, self._handle, os.fsencode(path), desc, us)

    def store_layer_tuning(
        self, path: str | os.PathLike[str], desc: abi.LayerDesc, us: float
    ) -> None:
        _call(self._api.store_layer_tuning, self._handle, os.fsencode(path), desc, us)

    def quantize(self, args: abi.QuantizeArgs) -> None:
        _call(self._api.quantize, self._handle, args)

    def query_layer(self, desc: abi.LayerDesc) -> abi.LayerInfo:
        info = abi.LayerInfo()
        _call(self._api.query_layer, self._handle, desc, info)
        return info

    def plan_layer(self, desc: abi.LayerDesc) -> Plan[abi.LayerArgs]:
        handle = ctypes.c_void_p()
        _call(self._api.plan_layer, self._handle, desc, handle)
        return Plan(handle, self._api.run_layer, self._api.destroy_layer_plan)

    def pack_weights(self, args: abi.PackArgs) -> None:
        _call(self._api.pack_weights, self._handle, args)

    def unpack_weights(self, args: abi.PackArgs) -> None:
        _call(self._api.unpack_weights, self._handle, args)
