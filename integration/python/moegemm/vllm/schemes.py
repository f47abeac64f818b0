"""Reads from one of vLLM's quantization methods what its experts are."""

from typing import Any

import torch
from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import (
    UnquantizedFusedMoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w8a8_fp8 import (  # noqa: E501
    CompressedTensorsW8A8Fp8MoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w8a8_int8 import (  # noqa: E501
    CompressedTensorsW8A8Int8MoEMethod,
)
from vllm.model_executor.layers.quantization.fp8 import Fp8MoEMethod
from vllm.model_executor.layers.quantization.modelopt import ModelOptFp8MoEMethod
from vllm.model_executor.layers.quantization.mxfp4 import GptOssMxfp4MoEMethod, Mxfp4MoEMethod
from vllm.model_executor.layers.quantization.online.fp8 import _Fp8OnlineMoEBase
from vllm.model_executor.layers.quantization.online.mxfp4 import Mxfp4OnlineMoEMethod
from vllm.model_executor.layers.quantization.utils.quant_utils import FP4_DTYPE, GroupShape

from ..abi import PER_TENSOR, WHOLE
from ..checkpoints import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    WeightFormat,
)
from ..checkpoints.config import scheme_inputs
from ..serving.summary import UnquantizedError

_INPUT_TYPES = {torch.float8_e4m3fn: "FP8", torch.int8: "INT8", FP4_DTYPE: "FP4"}
_STATIC_FP8 = Inputs("FP8", PER_TENSOR, static=True)
# The words in the names of vLLM's other methods that tell their weights.
_OTHER_FORMATS = {
    "nvfp4": "NVFP4",
    "mxfp8": "MXFP8",
    "mxfp6": "MXFP6",
    **dict.fromkeys(("wna16", "awq", "gptq", "int8online"), "integers with 16-bit inputs"),
}


def read_scheme(method: Any) -> tuple[WeightFormat, Inputs]:
    """The weights, and the inputs that vLLM itself takes them to ask for."""
    if isinstance(method, UnquantizedFusedMoEMethod):
        raise UnquantizedError
    if isinstance(method, Mxfp4MoEMethod | GptOssMxfp4MoEMethod):
        return MXFP4, key_inputs(method.activation_key or method.moe.qat_activation_key)
    if isinstance(method, Mxfp4OnlineMoEMethod):
        return MXFP4, key_inputs(method.activation_quant_key)
    if isinstance(method, Fp8MoEMethod):
        weights, inputs = _dynamic_fp8(method)
        return weights, _STATIC_FP8 if method.quant_config.activation_scheme == "static" else inputs
    if isinstance(method, _Fp8OnlineMoEBase):
        return _dynamic_fp8(method)
    if isinstance(method, ModelOptFp8MoEMethod):
        return WeightFormat("FP8", BY_TENSOR), _STATIC_FP8
    if isinstance(method, CompressedTensorsW8A8Fp8MoEMethod | CompressedTensorsW8A8Int8MoEMethod):
        return _compressed_weights(method.weight_quant), scheme_inputs(dict(method.input_quant))
    name = type(method).__name__
    known = [text for word, text in _OTHER_FORMATS.items() if word in name.lower()]
    raise DeclinedError(f"moegemm lacks their format ({', '.join([*known[:1], name])})")


def key_inputs(key: Any) -> Inputs:
    """Of one of vLLM's quantization keys, or None."""
    if key is None:
        return UNQUANTIZED
    whole = {GroupShape.PER_TOKEN: WHOLE, GroupShape.PER_TENSOR: PER_TENSOR}
    return Inputs(
        "asymmetric " * (not key.symmetric) + _INPUT_TYPES.get(key.dtype, str(key.dtype)),
        whole.get(key.scale.group_shape, key.scale.group_shape.col),
        key.scale.static,
        power_of_two=key.scale.dtype in (torch.uint8, torch.float8_e8m0fnu),
    )


def _dynamic_fp8(method: Any) -> tuple[WeightFormat, Inputs]:
    if method.weight_block_size:
        rows, cols = method.weight_block_size
        return WeightFormat("FP8", (rows, cols)), Inputs("FP8", cols)
    block = BY_CHANNEL if getattr(method, "per_out_ch_quant", False) else BY_TENSOR
    group = WHOLE if method.per_act_token_quant else PER_TENSOR
    return WeightFormat("FP8", block), Inputs("FP8", group)


def _compressed_weights(arguments: Any) -> WeightFormat:
    whole = BY_CHANNEL if arguments.strategy == "channel" else BY_TENSOR
    rows, cols = arguments.block_structure if arguments.strategy == "block" else whole
    return WeightFormat("FP8" if arguments.type == "float" else "INT8", (rows, cols))
