"""A rank of SGLang in the test's own process, on a GPU if there is one."""

import contextlib

import torch
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import parallel_state
from sglang.srt.distributed.device_communicators import pynccl
from sglang.srt.layers.dp_attention import initialize_dp_attention
from sglang.srt.layers.moe.token_dispatcher import standard
from sglang.srt.layers.quantization import QUANTIZATION_METHODS, marlin_utils, moe_wna16
from sglang.srt.layers.quantization.awq import awq
from sglang.srt.layers.quantization.mxfp4 import Mxfp4Config
from sglang.srt.layers.rotary_embedding import base as rotary
from sglang.srt.model_executor.model_runner import ModelRunner

from moegemm.bench.sglang.server import start_rank

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":  # Where SGLang finds no accelerator, it lacks these or fails in them.
    QUANTIZATION_METHODS["mxfp4"] = Mxfp4Config
    standard.get_device = lambda: DEVICE
    rotary._is_cpu = True
    pynccl.PyNcclCommunicator = lambda **_: None
    awq._is_cuda = marlin_utils._is_cuda = True
    marlin_utils.get_device_capability = moe_wna16.get_device_capability = lambda *_: (9, 0)


@contextlib.contextmanager
def server(folder, *place, **arguments):
    """One rank of it. Its ranks meet in `folder`."""
    try:
        settings = start_rank(folder, *place, **{"device": DEVICE} | arguments)
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            yield settings
    finally:
        parallel_state.destroy_model_parallel()
        parallel_state.destroy_distributed_environment()


def load_model(settings):
    """Returns SGLang's runner, which has built and loaded the model."""
    config = ModelConfig.from_server_args(settings)
    initialize_dp_attention(server_args=settings)
    return ModelRunner(config, mem_fraction_static=0.5, gpu_id=0, nccl_port=0, server_args=settings)
