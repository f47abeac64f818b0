"""The real vLLM on its CUDA platform, which is told that it has an H100. No kernel runs.

vLLM picks its configs and methods by platform, so the CPU's would prove nothing of selection.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from torch.overrides import TorchFunctionMode
from vllm_settings import OFFLINE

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

os.environ |= OFFLINE | {"CUDA_VISIBLE_DEVICES": ""}
# vLLM's extensions link to the driver, for which the toolkit has a stub.
toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
ctypes.CDLL(str(next(toolkit.glob("lib*/stubs/libcuda.so"))))
sys.modules["humming"] = None  # It asks the driver itself.
torch.cuda.get_device_properties = lambda *_: H100
torch.cuda.current_device = torch.accelerator.current_device_index = lambda: 0
torch.cuda.Stream = torch.cuda.Event = mock.MagicMock

import vllm.platforms  # noqa: E402

vllm.platforms.builtin_platform_plugins["cuda"] = lambda: "vllm.platforms.cuda.NonNvmlCudaPlatform"


class WithoutMemory(TorchFunctionMode):
    """Puts on the meta device what is made for the GPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        if kwargs.get("device") not in (None, "cpu"):
            kwargs["device"] = "meta"
        return function(*args, **kwargs)


@pytest.fixture(scope="session", autouse=True)
def _one_rank(tmp_path_factory):
    from vllm.plugins import load_general_plugins

    from moegemm.bench.race import start_one_rank

    modelled = Context(abi.ContextDesc(backend=abi.Backend.CUDA, modelled_device=b"h100"))
    with (
        mock.patch("moegemm.ops.layer_plans.context", return_value=modelled),
        mock.patch("moegemm.ops.devices.context", return_value=modelled),
        # It would compile kernels that have nothing to do with experts.
        mock.patch("vllm.models.deepseek_v41.nvidia.specialized_decode.ampere.mhc.prepare"),
        # Another process would see the real machine.
        mock.patch("vllm.model_executor.models.registry._run_in_subprocess", lambda call: call()),
    ):
        load_general_plugins()
        start_one_rank(tmp_path_factory.mktemp("vllm"))
        with WithoutMemory():
            yield
