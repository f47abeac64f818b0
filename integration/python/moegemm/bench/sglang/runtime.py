"""Starts one rank of SGLang, and builds the preset that the command line asks for."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from sglang.srt.layers.moe.utils import MoeRunnerBackend
from sglang.srt.runtime_context import get_device, get_exec, get_flags

from ...ops.packing import MXFP4_GROUP
from ..presets import PRESETS, QUANTIZATIONS, Preset, Settings
from ..runtime import OURS
from .backends import BACKENDS, DEFAULTS, PLUGIN
from .layer import Layer, quant_config
from .server import start_rank

# By the names that presets have from vLLM.
_ACTIVATIONS: dict[str, Settings] = {
    "silu": {},
    "gelu_tanh": {"activation": "gelu"},  # As SGLang's Gemma has it.
    "relu2_no_mul": {"activation": "relu2", "is_gated": False},
    "swigluoai": {"gemm1_alpha": 1.702, "gemm1_clamp_limit": 7.0, "with_bias": True},
    "swigluoai_uninterleave": {
        **{"gemm1_alpha": 1.702, "gemm1_clamp_limit": 7.0, "gate_up_interleaved": False},
        "swiglu_limit": None,
    },
}
_EXPERT_SETTINGS = ("swiglu_limit", "routed_scaling_factor")
_ROUTER_SETTINGS = ("scoring_func", "use_grouped_topk", "num_expert_group", "topk_group")


class Runtime:
    def __init__(self, options: Namespace, folder: Path) -> None:
        start_rank(folder, device="cuda")
        self._options, self._preset = options, PRESETS[options.model]

    @contextmanager
    def active(self, backend: str) -> Iterator[None]:
        name, is_ours = BACKENDS[backend], backend == OURS
        if backend == "default":
            name = DEFAULTS.get(self._options.weights, name)
        inputs = "fp8" if is_ours and self._options.fp8_inputs else "default"
        with (
            mock.patch.dict(os.environ, {PLUGIN.switch: str(int(is_ours))}),
            mock.patch.object(get_flags().moe, "runner_backend", MoeRunnerBackend(name)),
            get_exec().moe.override(flashinfer_mxfp4_moe_precision=inputs),
        ):
            yield

    def build(self, backend: str) -> Layer:
        config = quant_config(QUANTIZATIONS[self._options.weights])
        return Layer(config, _experts(self._preset, self._options), _router(self._preset))


def _experts(preset: Preset, options: Namespace) -> Settings:
    """A rank's share is built as a whole layer of that width."""
    experts, top_k, hidden, intermediate = preset.sizes
    share, shared = intermediate // options.tp, int(options.shared_expert)
    if shared and not preset.more.get("e_score_correction_bias"):
        raise ValueError("SGLang's router has a slot for the shared expert only as in DeepSeek's")
    return {
        "num_experts": experts + shared,
        "top_k": top_k + shared,
        "num_fused_shared_experts": shared,
        "hidden_size": hidden,
        "intermediate_size": share + -share % MXFP4_GROUP * ("fp4" in options.weights),
        **{name: preset.more[name] for name in _EXPERT_SETTINGS if name in preset.more},
        **_ACTIVATIONS[preset.more.get("activation", "silu")],
    }


def _router(preset: Preset) -> Settings:
    router = {name: preset.more[name] for name in _ROUTER_SETTINGS if name in preset.more}
    if preset.more.get("e_score_correction_bias"):
        router["correction_bias"] = torch.zeros(preset.sizes[0], device=get_device().device)
    return router
