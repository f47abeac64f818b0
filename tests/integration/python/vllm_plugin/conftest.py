"""The real vLLM on its CPU platform, as one rank. `./dev test vllm` installs it and runs these."""

import os

import pytest

os.environ |= {
    "MOEGEMM_VLLM": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",  # vLLM then keeps Triton on without a GPU.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TRITON_INTERPRET": "1",  # For the quantizer of vLLM's dispatchers.
}


@pytest.fixture(scope="session", autouse=True)
def _one_rank(tmp_path_factory: pytest.TempPathFactory):
    from vllm import distributed
    from vllm.config import VllmConfig, set_current_vllm_config
    from vllm.plugins import load_general_plugins

    load_general_plugins()
    store = (tmp_path_factory.mktemp("vllm") / "store").as_uri()
    with set_current_vllm_config(VllmConfig()):
        distributed.init_distributed_environment(1, 0, store, local_rank=0, backend="gloo")
        distributed.initialize_model_parallel()
    yield
    distributed.destroy_model_parallel()
    distributed.destroy_distributed_environment()
