"""An H100 on which a runtime can build its models, and moegemm plan them. No kernel runs."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from moegemm import abi
from moegemm.binding import Context

H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    multi_processor_count=132,
    total_memory=80 << 30,
    shared_memory_per_block_optin=227 << 10,
    is_integrated=False,
)


def tell_torch():
    torch.cuda.get_device_properties = lambda *_: H100
    torch.cuda.current_device = torch.accelerator.current_device_index = lambda: 0
    torch.cuda.Stream = torch.cuda.Event = mock.MagicMock


class WithoutMemory(TorchFunctionMode):
    """Puts on the meta device what is made for the GPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        if kwargs.get("device") not in (None, "cpu"):
            kwargs["device"] = "meta"
        return function(*args, **kwargs)


@contextlib.contextmanager
def modelled_context(card="h100"):
    modelled = Context(abi.ContextDesc(backend=abi.Backend.CUDA, modelled_device=card.encode()))
    with (
        mock.patch("moegemm.ops.layer_plans.context", return_value=modelled),
        mock.patch("moegemm.ops.devices.context", return_value=modelled),
    ):
        yield
