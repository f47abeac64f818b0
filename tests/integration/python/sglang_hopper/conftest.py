"""The real SGLang on its CUDA platform, which is told that it has an H100.

It picks backends and methods by platform, so the CPU's would prove nothing of selection.
"""

import os
import sys
from importlib.machinery import ModuleSpec
from unittest import mock

import pytest
import torch
import torch._dynamo  # It looks for a GPU, and must not find this one.
from modelled_h100 import H100, WithoutMemory, modelled_context, tell_torch
from sglang_settings import OFFLINE

KERNEL_PACKAGES = ("sgl_kernel", "flashinfer", "deep_gemm", "cutlass")


class AbsentKernels:
    """Imports a mock for each module of SGLang's kernel packages."""

    def find_spec(self, name, *_):
        if name.partition(".")[0] in KERNEL_PACKAGES:
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return mock.MagicMock(__spec__=spec, __path__=[], __version__="99.0")

    def exec_module(self, module):
        pass


os.environ |= OFFLINE | {"CUDA_VISIBLE_DEVICES": ""}
sys.meta_path.insert(0, AbsentKernels())
tell_torch()
torch.cuda.is_available = lambda: True
torch.cuda.device_count = lambda: 1
torch.cuda.mem_get_info = lambda *_: (H100.total_memory, H100.total_memory)


@pytest.fixture(autouse=True)
def _on_an_h100():
    with modelled_context(), WithoutMemory():
        yield
