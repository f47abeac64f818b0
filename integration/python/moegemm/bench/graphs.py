"""Captures CUDA graphs so that one that fails leaves PyTorch able to go on."""

import ctypes
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_GLOBAL_CAPTURE_MODE = 0


@contextmanager
def captured() -> Iterator[torch.cuda.CUDAGraph]:
    graph = torch.cuda.CUDAGraph()
    capture = torch.cuda.graph(graph)
    try:
        with capture:
            yield graph
    except Exception as error:
        if torch.cuda.current_stream() != capture.capture_stream:
            raise
        _close(capture)
        graph.reset()
        raise (error.__context__ or error) from None  # CUDA only says that an earlier call failed.


def _close(capture: torch.cuda.graph) -> None:
    """PyTorch's allocators and generators go on capturing until CUDA ends a capture without error.

    So this gives it an empty one to end.
    """
    stream = ctypes.c_void_p(capture.capture_stream.cuda_stream)
    ctypes.CDLL("libcuda.so.1").cuStreamBeginCapture_v2(stream, _GLOBAL_CAPTURE_MODE)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The CUDA Graph is empty")
        capture.__exit__(None, None, None)
