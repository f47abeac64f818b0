"""The real vLLM on its CUDA platform, which is told that it has an H100. No kernel runs.

vLLM picks its configs and methods by platform, so the CPU's would prove nothing of selection.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from modelled_h100 import WithoutMemory, modelled_context, tell_torch
from vllm_settings import OFFLINE

os.environ |= OFFLINE | {"CUDA_VISIBLE_DEVICES": ""}
# vLLM's extensions link to the driver, for which the toolkit has a stub.
toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
ctypes.CDLL(str(next(toolkit.glob("lib*/stubs/libcuda.so"))))
sys.modules["humming"] = None  # It asks the driver itself.
tell_torch()

import vllm.platforms  # noqa: E402

vllm.platforms.builtin_platform_plugins["cuda"] = lambda: "vllm.platforms.cuda.NonNvmlCudaPlatform"


@pytest.fixture(scope="session", autouse=True)
def _one_rank(tmp_path_factory):
    from vllm.plugins import load_general_plugins

    from moegemm.bench.vllm.runtime import start_one_rank

    with (
        modelled_context(),
        # It would compile kernels that have nothing to do with experts.
        mock.patch("vllm.models.deepseek_v41.nvidia.specialized_decode.ampere.mhc.prepare"),
        # Another process would see the real machine.
        mock.patch("vllm.model_executor.models.registry._run_in_subprocess", lambda call: call()),
    ):
        load_general_plugins()
        start_one_rank(tmp_path_factory.mktemp("vllm"))
        with WithoutMemory():
            yield
