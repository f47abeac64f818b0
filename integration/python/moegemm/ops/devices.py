"""The context and stream of each PyTorch device, and the caches of what is planned on them."""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from types import EllipsisType
from typing import Any, TypeVar, cast

import torch

from .. import abi
from ..binding import Context, MoegemmError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Path = str | os.PathLike[str]

CACHE_ENTRIES = 4096
BUCKET_BITS = 3
TUNING_VARIABLE = "MOEGEMM_TUNING"  # Names the tuning cache, unless `configure` does.

_sm_limit = 0
_tuning: Path | None = None
_config = ""
_cache_clearers: list[Callable[[], None]] = []


def cached(function: _Function) -> _Function:
    """Remembers the most recent results, until `configure` is called."""
    cache = functools.lru_cache(CACHE_ENTRIES)(function)
    _cache_clearers.append(cache.cache_clear)
    return cast(_Function, cache)


def configure(
    *,
    sm_limit: int | EllipsisType = ...,
    tuning: _Path | EllipsisType | None = ...,
    config: str | EllipsisType = ...,
) -> None:
    """Makes later calls use at most `sm_limit` SMs of a GPU, and follow a tuning cache there.

    `config` pins choices of every GEMM on a GPU, such as "family=mma". A setting that is left out
    stays as it is. With none, all return to their defaults.
    """
    global _sm_limit, _tuning, _config
    if sm_limit is ... and tuning is ... and config is ...:
        sm_limit, tuning, config = 0, None, ""
    if sm_limit is not ...:
        Context(abi.ContextDesc(backend=abi.Backend.CPU, sm_limit=sm_limit))  # Which checks it.
        _sm_limit = sm_limit
    if config is not ...:
        _config = config
    if tuning is not ...:
        _tuning = None if tuning is None else Path(tuning).absolute()
    if _tuning and not _tuning.is_file():
        _report_tuning(f"{_tuning} is not a file")
        _tuning = None
    for clear in _cache_clearers:
        clear()


def pins(device: torch.device) -> bytes | None:
    return _config.encode() if _config and device.type == "cuda" else None


def _report_tuning(fault: object) -> None:
    warnings.warn(f"moegemm follows its heuristics, and no tuning cache: {fault}", stacklevel=3)


@cached
def context(device: torch.device, sm_limit: int = 0) -> Context:
    """`sm_limit`, unless 0, takes the place of the configured one."""
    if device.type == "cpu":
        return Context(abi.ContextDesc(backend=abi.Backend.CPU, sm_limit=sm_limit))
    if device.type != "cuda":
        raise MoegemmError(f"the device is {device}; supported: cuda, cpu", abi.Status.UNSUPPORTED)
    with torch.cuda.device(device):
        made = Context(abi.ContextDesc(backend=abi.Backend.CUDA, sm_limit=sm_limit or _sm_limit))
    if tuning := _tuning or os.environ.get(TUNING_VARIABLE):
        try:
            made.load_tuning(tuning)
        except MoegemmError as error:
            _report_tuning(error)
    return made


def warn_if_portable(info: abi.GemmInfo | abi.LayerInfo) -> None:
    if info.portable:
        warnings.warn(
            "moegemm has no tuned kernel for this GPU, shape and scale grouping, and runs one that"
            " is 20 to 50 times slower",
            stacklevel=1,
        )


def stream_getter(device: torch.device) -> Callable[[], int]:
    """Returns a function that gives the device's current cudaStream_t."""
    if device.type == "cpu":
        return lambda: 0
    # What Inductor's own code calls. torch.cuda.current_stream builds an object each time.
    return functools.partial(torch._C._cuda_getCurrentRawStream, device.index)


def bucket(count: int) -> int:
    """Rounds up by less than a quarter, so that nearby row counts share a plan."""
    step = 1 << max(count.bit_length() - BUCKET_BITS, 0)
    return -(-count // step) * step
