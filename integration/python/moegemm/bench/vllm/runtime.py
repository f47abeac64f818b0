"""Starts one rank of vLLM, and builds the layer that the command line asks for."""

from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path

import torch
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.plugins import load_general_plugins
from vllm.v1.worker.workspace import init_workspace_manager

from ..presets import PRESETS, QUANTIZATIONS
from ..runtime import OURS
from .backends import BACKENDS
from .cases import FP8_INPUTS, hosted_case, read_case
from .layer import Layer


def start_one_rank(folder: Path) -> None:
    with set_current_vllm_config(VllmConfig()):
        store = (folder / "store").as_uri()
        distributed.init_distributed_environment(1, 0, store, local_rank=0, backend="gloo")
        distributed.initialize_model_parallel()


class Runtime:
    def __init__(self, options: Namespace, folder: Path) -> None:
        load_general_plugins()
        start_one_rank(folder)
        init_workspace_manager(torch.device("cuda", torch.cuda.current_device()))
        if preset := PRESETS.get(options.model):
            case = hosted_case(folder, preset.arguments, QUANTIZATIONS[options.weights])
        else:
            case = read_case(options.model, quantization=options.quantization)
        case.arguments["tp_size"] = options.tp * options.ep
        case.engine["enable_expert_parallel"] = options.ep > 1
        self._case, self._options = case, options

    def active(self, backend: str) -> AbstractContextManager[None]:
        return BACKENDS[backend].active()

    def build(self, backend: str) -> Layer:
        options = self._options
        config = self._case.config(
            moe_backend=BACKENDS[backend].moe_backend,
            linear_backend="cutlass",  # For the shared expert. It compiles nothing.
            max_num_batched_tokens=max(*options.tokens, 1024),
            max_model_len=1024,
            quantization_config=FP8_INPUTS if options.fp8_inputs and backend == OURS else None,
        )
        layer = Layer(config, self._case.arguments, has_shared_expert=options.shared_expert)
        layer.padding = torch.zeros(max(options.tokens), dtype=torch.bool, device=layer.device)
        return layer
