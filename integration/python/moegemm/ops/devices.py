"""The context and stream of each PyTorch device, and the caches of what is planned on them."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

from .. import abi
from ..binding import Context, MoegemmError

_Function = TypeVar("_Function", bound=Callable[..., Any])

CACHE_ENTRIES = 4096
BUCKET_BITS = 3

_sm_limit = 0
_tuning: str | os.PathLike[str] | None = None
_cache_clearers: list[Callable[[], None]] = []


def cached(function: _Function) -> _Function:
    """Remembers the most recent results, until `configure` is called."""
    cache = functools.lru_cache(CACHE_ENTRIES)(function)
    _cache_clearers.append(cache.cache_clear)
    return cast(_Function, cache)


def configure(*, sm_limit: int = 0, tuning: str | os.PathLike[str] | None = None) -> None:
    """Makes later calls use at most `sm_limit` SMs of a GPU, and follow a tuning cache there."""
    global _sm_limit, _tuning
    _sm_limit, _tuning = sm_limit, tuning
    for clear in _cache_clearers:
        clear()


@cached
def context(device: torch.device) -> Context:
    if device.type == "cpu":
        return Context(abi.ContextDesc(backend=abi.Backend.CPU))
    if device.type != "cuda":
        raise MoegemmError(f"the device is {device}; supported: cuda, cpu", abi.Status.UNSUPPORTED)
    with torch.cuda.device(device):
        made = Context(abi.ContextDesc(backend=abi.Backend.CUDA, sm_limit=_sm_limit))
    if _tuning is not None:
        made.load_tuning(_tuning)
    return made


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
