"""Small layers of vLLM in each kind of checkpoint, and what they should give."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import reference
import torch
from vllm.config import VllmConfig
from vllm_settings import (
    MODELOPT_NVFP4,
    NVFP4,
    PER_TOKEN,
    asking_for,
    compressed_fp8,
    compressed_integers,
    compressed_mxfp4,
    compressed_mxfp8,
    compressed_nvfp4,
    compressed_w4a8,
    gptq,
)

from moegemm.abi import PER_TENSOR, WHOLE
from moegemm.bench.checkpoint import DOWN, GATE, STATIC_INPUT_SCALE, UP, Checkpoint
from moegemm.bench.presets import QUANTIZATIONS
from moegemm.bench.vllm.cases import hosted_case
from moegemm.bench.vllm.layer import Layer
from moegemm.ops import LayerOptions, Weights

TOKENS, EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 9, 4, 2, 256, 128
SMALL = {
    "num_experts": EXPERTS,
    "top_k": TOP_K,
    "hidden_size": HIDDEN,
    "intermediate_size": INTERMEDIATE,
    # The one router that needs no kernel of vLLM's.
    "use_grouped_topk": True,
    "num_expert_group": 1,
    "topk_group": 1,
}
FP8, V4 = QUANTIZATIONS["fp8-block"], QUANTIZATIONS["mxfp4-v4"]
GROUPS = {"strategy": "group", "group_size": 128, "dynamic": True}
ROUNDED = LayerOptions(scale_rounding="power_of_two")
STRICT = {"VLLM_STRICT_QUANT_SCHEME": "1"}
GPT_OSS = {"activation": "swigluoai", "has_bias": True}
SIXTEEN_BITS = LayerOptions(precision="unquantized")
_FOLDERS = tempfile.TemporaryDirectory()  # A layer looks into its checkpoint's.


class Kind(NamedTuple):
    quantization: dict | None
    options: LayerOptions = reference.DEFAULTS  # How it should run.
    arguments: dict = {}  # noqa: RUF012
    engine: dict = {}  # noqa: RUF012
    variables: dict = {}  # noqa: RUF012

    def config(self) -> VllmConfig:
        return self._built({})[0]

    def layer(self, **arguments) -> Layer:
        return Layer(*self._built(arguments))

    def _built(self, arguments: dict) -> tuple[VllmConfig, dict]:
        folder = Path(tempfile.mkdtemp(dir=_FOLDERS.name))
        case = hosted_case(folder, SMALL | self.arguments | arguments, self.quantization)
        return case.config(max_model_len=128, **self.engine), case.arguments


_PER_TENSOR = {"quant_method": "fp8", "activation_scheme": "dynamic"}
_STATIC = _PER_TENSOR | {"activation_scheme": "static"}
_BLOCKS = {"strategy": "block", "block_structure": [128, 128]}
_ASKED = asking_for("fp8_per_block_dynamic")
_W4A8 = Kind(compressed_w4a8(), SIXTEEN_BITS, {"intermediate_size": 256})
KINDS = {
    "fp8-block": Kind(FP8),
    "fp8-block-ue8m0": Kind(FP8 | {"scale_fmt": "ue8m0"}, ROUNDED),
    "fp8-block-64": Kind(FP8 | {"weight_block_size": [64, 64]}, LayerOptions(input_group=64)),
    "fp8-block-32": Kind(FP8 | {"weight_block_size": [32, 32]}, LayerOptions(input_group=32)),
    "fp8-block-i192": Kind(FP8, LayerOptions(input_group=64), {"intermediate_size": 192}),
    "fp8-block-i96": Kind(FP8, LayerOptions(input_group=32), {"intermediate_size": 96}),
    "fp8-tensor": Kind(_PER_TENSOR),
    "fp8-static": Kind(_STATIC),
    "fp8-static-strict": Kind(_STATIC, LayerOptions(input_group=PER_TENSOR), variables=STRICT),
    "modelopt": Kind(QUANTIZATIONS["fp8-tensor"], arguments={"intermediate_size": 160}),
    "modelopt-strict": Kind(
        QUANTIZATIONS["fp8-tensor"], LayerOptions(input_group=PER_TENSOR), variables=STRICT
    ),
    "compressed-block": Kind(compressed_fp8(_BLOCKS, GROUPS)),
    "compressed-block-i192": Kind(
        compressed_fp8(_BLOCKS, GROUPS), LayerOptions(input_group=64), {"intermediate_size": 192}
    ),
    "compressed-channel": Kind(compressed_fp8({"strategy": "channel"}, PER_TOKEN)),
    "compressed-channel-strict": Kind(
        QUANTIZATIONS["fp8-channel"], LayerOptions(input_group=WHOLE), variables=STRICT
    ),
    "compressed-static": Kind(compressed_fp8({"strategy": "tensor"}, {"strategy": "tensor"})),
    "compressed-int8": Kind(QUANTIZATIONS["int8"], LayerOptions(input_group=WHOLE)),
    "v4": Kind(V4, ROUNDED._replace(activation="clamped_silu"), {"swiglu_limit": 10.0}),
    "v4.1": Kind(V4 | {"weight_block_size": [32, 32]}, ROUNDED),
    "v4-i96": Kind(V4, ROUNDED, {"intermediate_size": 96}),
    "v4-mxfp8": Kind(V4, ROUNDED._replace(input_group=32), engine=asking_for("mxfp8")),
    "compressed-mxfp4": Kind(compressed_mxfp4(), engine=_ASKED),
    "compressed-mxfp4-fp8": Kind(compressed_mxfp4({"type": "float", "num_bits": 8} | GROUPS)),
    "gpt-oss": Kind(
        QUANTIZATIONS["mxfp4"],
        LayerOptions("gpt_oss"),
        GPT_OSS | {"hidden_size": 320, "intermediate_size": 320},
        _ASKED,
    ),
    "w4a8-strict": _W4A8._replace(options=LayerOptions(input_group=WHOLE), variables=STRICT),
    "gptq-fp8": Kind(gptq(4, 128), engine=_ASKED),
    "mxfp8-strict": Kind(
        QUANTIZATIONS["mxfp8"], ROUNDED._replace(input_group=32), variables=STRICT
    ),
}
_AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True}
_UNGATED = {"activation": "relu2_no_mul", "intermediate_size": 80}
KINDS_OF_16_BITS = {
    "gpt-oss-16": Kind(
        QUANTIZATIONS["mxfp4"],
        SIXTEEN_BITS._replace(activation="gpt_oss"),
        KINDS["gpt-oss"].arguments,
    ),
    "modelopt-nvfp4-ungated": Kind(
        QUANTIZATIONS["nvfp4"],
        SIXTEEN_BITS._replace(activation="squared_relu", gate_order="none"),
        _UNGATED,
    ),
    "gptq-refined": Kind(gptq(4, 128), SIXTEEN_BITS, {"intermediate_size": 384, "tp_size": 2}),
    "compressed-uint4-refined": Kind(
        compressed_integers(4, 128, symmetric=False),
        SIXTEEN_BITS,
        {"intermediate_size": 384, "tp_size": 2},
    ),
    "w4a8": _W4A8,
    "awq": Kind(_AWQ, SIXTEEN_BITS, engine={"dtype": "float16"}),
    "fp8-block-16": Kind(FP8, SIXTEEN_BITS, engine=asking_for(None)),
    "fp8-static-16": Kind(_STATIC, SIXTEEN_BITS, engine=asking_for(None)),
} | {
    name: Kind(quantization, SIXTEEN_BITS)
    for name, quantization in {
        "compressed-mxfp4-16": compressed_mxfp4(),
        "modelopt-nvfp4": MODELOPT_NVFP4,
        "compressed-nvfp4": compressed_nvfp4(NVFP4 | {"dynamic": "local"}),
        "compressed-int4": QUANTIZATIONS["int4"],
        "compressed-int4-channel": compressed_integers(4, None),
        "compressed-uint4": compressed_integers(4, 64, symmetric=False),
        "compressed-int8-16": compressed_integers(8, None),
        "gptq": gptq(4, 128),
        "gptq-int8": gptq(8, 32),
        "modelopt-mxfp8": QUANTIZATIONS["mxfp8"],
        "compressed-mxfp8": compressed_mxfp8(scale_dtype="torch.uint8"),
    }.items()
}
EVERY_KIND = KINDS | KINDS_OF_16_BITS


def loaded(kind: Kind, **arguments) -> tuple[Layer, Checkpoint]:
    layer = kind.layer(**arguments)
    checkpoint = layer.checkpoint()._replace(up_factor=1.5)
    layer.load(checkpoint)
    return layer, checkpoint


def simulated(
    layer: Layer, checkpoint: Checkpoint, options: LayerOptions, input, ids, shares
) -> torch.Tensor:
    """The whole layer's output, with its inputs quantized as `options` say."""
    is_quantized = options.precision != "unquantized"
    is_int8 = is_quantized and checkpoint.weights and checkpoint.weights.type == "INT8"

    def stacked(*shards: str) -> Weights:
        experts = range(layer.moe.num_experts)
        parts = [checkpoint.projection(expert, shard) for expert in experts for shard in shards]
        parts = [p[:3] if is_int8 else (checkpoint.matrix(p), p.bias, p.bias) for p in parts]
        values, scales, bias = (
            torch.cat(tensors).unflatten(0, (len(experts), -1))
            for tensors in zip(*parts, strict=True)
        )
        return Weights(values, scales if is_int8 else None, bias if layer.moe.has_bias else None)

    w13 = stacked(GATE) if options.gate_order == "none" else stacked(GATE, UP)
    static = torch.tensor(STATIC_INPUT_SCALE) if options.input_group == PER_TENSOR else None
    options = options._replace(weight_block_n=1, weight_block_k=WHOLE)
    return reference.routed_layer(input, ids, shares, w13, stacked(DOWN), options, (static, static))
