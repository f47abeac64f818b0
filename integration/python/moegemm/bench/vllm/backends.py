"""The contenders: moegemm, vLLM's own choice, and each backend that vLLM has for NVIDIA's GPUs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import NamedTuple
from unittest import mock

from ...vllm import PLUGIN as PLUGIN
from ...vllm import SWITCH
from ..runtime import OURS


class Backend(NamedTuple):
    moe_backend: str = "auto"
    variables: tuple[tuple[str, str], ...] = ()
    tiles_of: str = ""  # Triton takes the tiles that vLLM ships for this card. Few have their own.

    @contextmanager
    def active(self) -> Iterator[None]:
        """vLLM reads some settings when it builds a layer, and some at each call."""
        triton = import_module("vllm.model_executor.layers.fused_moe.fused_moe")
        tiles = mock.patch.object(
            triton, "get_device_name_as_file_name", return_value=self.tiles_of
        )
        triton.get_moe_configs.cache_clear()
        with (
            mock.patch.dict(os.environ, {SWITCH: "0", **dict(self.variables)}),
            tiles if self.tiles_of else nullcontext(),
        ):
            yield


_FP8_INPUTS = ("VLLM_HUMMING_INPUT_QUANT_CONFIG", '{"dtype": "float8e4m3", "group_size": 128}')
BACKENDS = {
    OURS: Backend(variables=((SWITCH, "1"),)),
    "default": Backend(),
    "triton": Backend("triton"),
    "triton_h200": Backend("triton", tiles_of="NVIDIA_H200"),
    "deep_gemm": Backend("deep_gemm"),
    "cutlass": Backend("cutlass"),
    "flashinfer": Backend("flashinfer_cutlass"),
    "marlin": Backend("marlin"),
    "humming": Backend("humming"),
    "humming_fp8": Backend("humming", (_FP8_INPUTS,)),
    "humming_grouped": Backend("humming", (("VLLM_HUMMING_MOE_GEMM_TYPE", "grouped"),)),
}
