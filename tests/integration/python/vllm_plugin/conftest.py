"""The real vLLM as one rank, on a GPU if there is one. `./dev test vllm` installs it."""

import logging
import os

import pytest
import torch
from vllm_settings import OFFLINE

HAS_GPU = torch.cuda.is_available()
os.environ |= OFFLINE
if not HAS_GPU:
    os.environ |= {
        "VLLM_TARGET_DEVICE": "cpu",
        "CUDA_VISIBLE_DEVICES": "",  # vLLM then keeps Triton on without a GPU.
        "TRITON_INTERPRET": "1",  # For the quantizer of vLLM's dispatchers.
    }


@pytest.fixture(scope="session", autouse=True)
def _one_rank(tmp_path_factory):
    from vllm import distributed
    from vllm.plugins import load_general_plugins
    from vllm.v1.worker.workspace import init_workspace_manager

    from moegemm.bench.vllm.runtime import start_one_rank

    load_general_plugins()
    start_one_rank(tmp_path_factory.mktemp("vllm"))
    init_workspace_manager(torch.device("cuda:0" if HAS_GPU else "cpu"))
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        yield
    distributed.destroy_model_parallel()
    distributed.destroy_distributed_environment()


@pytest.fixture
def device(device):
    if HAS_GPU and device.type == "cpu":
        pytest.skip("a process of vLLM has one platform; hide the GPU to test the other")
    return device


@pytest.fixture
def log(caplog, monkeypatch):
    """Returns a function that gives the plugin's lines."""
    monkeypatch.setattr(logging.getLogger("vllm"), "propagate", True)
    caplog.set_level(logging.INFO, "vllm.moegemm")
    return lambda: [record.message for record in caplog.records if record.name == "vllm.moegemm"]


@pytest.fixture
def vllm_config():
    from vllm.config import VllmConfig, set_current_vllm_config

    with set_current_vllm_config(config := VllmConfig()):
        yield config
