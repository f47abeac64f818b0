"""The vtable as objects: handles free themselves, and a failed call raises."""

import ctypes
import weakref
from collections.abc import Callable
from pathlib import Path

from . import abi


class MoegemmError(RuntimeError):
    """A call failed. The text is the library's."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _call(slot: Callable[..., int], *arguments: object) -> None:
    error = abi.Error()
    status = slot(*arguments, error)
    if status != abi.Status.OK:
        raise MoegemmError(status, error.message.decode(errors="replace"))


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
    return api


class Plan:
    def __init__(self, api: abi.Api, handle: ctypes.c_void_p) -> None:
        self._api = api
        self._handle = handle
        weakref.finalize(self, api.destroy_plan, handle, None)

    def run(self, args: abi.GemmArgs) -> None:
        _call(self._api.run_gemm, self._handle, args)


class Context:
    def __init__(self, api: abi.Api, desc: abi.ContextDesc) -> None:
        self._api = api
        self._handle = ctypes.c_void_p()
        _call(api.create_context, desc, self._handle)
        weakref.finalize(self, api.destroy_context, self._handle, None)

    def describe(self) -> abi.ContextInfo:
        info = abi.ContextInfo()
        _call(self._api.describe_context, self._handle, info)
        return info

    def query(self, desc: abi.GemmDesc) -> abi.GemmInfo:
        info = abi.GemmInfo()
        _call(self._api.query_gemm, self._handle, desc, info)
        return info

    def config(self, desc: abi.GemmDesc, rank: int = 0) -> abi.ConfigInfo:
        """One way to run `desc`. Rank 0 is the one that `plan` chooses."""
        info = abi.ConfigInfo()
        _call(self._api.rank_gemm_configs, self._handle, desc, rank, info, ctypes.c_int32())
        return info

    def plan(self, desc: abi.GemmDesc) -> Plan:
        handle = ctypes.c_void_p()
        _call(self._api.plan_gemm, self._handle, desc, handle)
        return Plan(self._api, handle)
