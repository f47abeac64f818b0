"""Reads from one of vLLM's quantization methods what its experts are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import (
    UnquantizedFusedMoEMethod,
)
from vllm.model_executor.layers.quantization.auto_awq import AutoAWQMoEMethod
from vllm.model_executor.layers.quantization.auto_gptq import AutoGPTQMoEMethod
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w4a4_nvfp4 import (  # noqa: E501
    CompressedTensorsW4A4Nvfp4MoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w4a8_fp8 import (  # noqa: E501
    CompressedTensorsW4A8Fp8MoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w8a8_fp8 import (  # noqa: E501
    CompressedTensorsW8A8Fp8MoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w8a8_int8 import (  # noqa: E501
    CompressedTensorsW8A8Int8MoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_w8a8_mxfp8 import (  # noqa: E501
    CompressedTensorsW8A8Mxfp8MoEMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_wna16 import (  # noqa: E501
    CompressedTensorsWNA16MoEMethod,
)
from vllm.model_executor.layers.quantization.fp8 import Fp8MoEMethod
from vllm.model_executor.layers.quantization.modelopt import (
    ModelOptFp8MoEMethod,
    ModelOptMxFp8FusedMoE,
    ModelOptNvFp4FusedMoE,
)
from vllm.model_executor.layers.quantization.moe_wna16 import MoeWNA16Method
from vllm.model_executor.layers.quantization.mxfp4 import GptOssMxfp4MoEMethod, Mxfp4MoEMethod
from vllm.model_executor.layers.quantization.online.fp8 import _Fp8OnlineMoEBase
from vllm.model_executor.layers.quantization.online.mxfp4 import Mxfp4OnlineMoEMethod
from vllm.model_executor.layers.quantization.utils.quant_utils import FP4_DTYPE, GroupShape

from ..abi import PER_TENSOR, WHOLE
from ..checkpoints import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    MXFP8,
    NVFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    WeightFormat,
    awq_weights,
    integer_weights,
    nvfp4_weights,
)
from ..checkpoints.config import scheme_inputs
from ..ops.packing import NVFP4_GROUP
from ..serving.summary import UnquantizedError
from . import parameters
from .parameters import Layout

_INPUT_TYPES = {torch.float8_e4m3fn: "FP8", torch.int8: "INT8", FP4_DTYPE: "FP4"}
_STATIC_FP8 = Inputs("FP8", PER_TENSOR, static=True)
_STATIC_FP4 = Inputs("FP4", NVFP4_GROUP, static=True)
_MXFP8_INPUTS = Inputs("FP8", MXFP8.block[1], power_of_two=True)
# The words in the names of vLLM's other methods that tell what they do.
_OTHER_FORMATS = {
    "mxfp6": "MXFP6",
    "w4a8": "INT4 with INT8 inputs",
    "online": "quantized on line",
}


class Scheme(NamedTuple):
    weights: WeightFormat
    inputs: Inputs  # Those that vLLM itself takes the checkpoint to ask for.
    layout: Layout = Layout()


def read_scheme(method: Any) -> Scheme:
    if isinstance(method, UnquantizedFusedMoEMethod):
        raise UnquantizedError
    if read := _READERS.get(type(method)):
        return read(method)
    layout = Layout(getattr(method, "weight_scale_name", "weight_scale"))
    return Scheme(*_with_8_bit_inputs(method), layout)


def _with_8_bit_inputs(method: Any) -> tuple[WeightFormat, Inputs]:
    """The weights that can take those, and the inputs that they do take."""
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


def _modelopt_nvfp4(method: Any) -> Scheme:
    weights = nvfp4_weights(method.quant_config.group_size)
    return Scheme(
        weights, UNQUANTIZED if method.use_a16 else _STATIC_FP4, parameters.MODELOPT_NVFP4
    )


def _compressed_nvfp4(method: Any) -> Scheme:
    return Scheme(NVFP4, key_inputs(method.activation_key), parameters.COMPRESSED_NVFP4)


def _compressed_integers(method: Any) -> Scheme:
    """compressed-tensors itself refuses a checkpoint that reorders groups."""
    if method.weight_quant.type != "int":
        raise DeclinedError(f"moegemm lacks their format (FP{method.num_bits} in words of int32)")
    sizes = (method.num_bits, method.group_size, not method.symmetric)
    return _integers(method, *sizes, parameters.COMPRESSED_INTEGERS)


def _compressed_w4a8(method: Any) -> Scheme:
    scheme = _integers(method, 4, method.group_size, False, parameters.COMPRESSED_INTEGERS)
    return scheme._replace(inputs=scheme_inputs(dict(method.input_quant)))


def _awq(method: Any) -> Scheme:
    config = method.quant_config
    sizes = (config.weight_bits, config.group_size, method.moe.hidden_dim)
    weights = awq_weights(*sizes, has_zero_points=config.zero_point)
    return Scheme(weights, UNQUANTIZED, parameters.AWQ)


def _gptq(method: Any) -> Scheme:
    """vLLM itself refuses GPTQ that reorders groups, and takes zero points only as converted."""
    config = method.quant_config
    return _integers(method, config.weight_bits, config.group_size, False, parameters.GPTQ)


def _converted_integers(method: Any) -> Scheme:
    config = method.quant_config
    sizes = (config.weight_bits, config.group_size, config.has_zp)
    return _integers(method, *sizes, parameters.CONVERTED_INTEGERS)


def _integers(method: Any, bits: int, group: int, has_zero_points: bool, layout: Layout) -> Scheme:
    weights = integer_weights(bits, group, method.moe.hidden_dim, has_zero_points=has_zero_points)
    return Scheme(weights, UNQUANTIZED, layout)


# By exact class, since models derive methods from these that compute something else.
_READERS: dict[type, Callable[[Any], Scheme]] = {
    ModelOptNvFp4FusedMoE: _modelopt_nvfp4,
    CompressedTensorsW4A4Nvfp4MoEMethod: _compressed_nvfp4,
    ModelOptMxFp8FusedMoE: lambda _: Scheme(MXFP8, _MXFP8_INPUTS),
    CompressedTensorsW8A8Mxfp8MoEMethod: lambda _: Scheme(MXFP8, _MXFP8_INPUTS),
    CompressedTensorsWNA16MoEMethod: _compressed_integers,
    CompressedTensorsW4A8Fp8MoEMethod: _compressed_w4a8,
    AutoAWQMoEMethod: _awq,
    AutoGPTQMoEMethod: _gptq,
    MoeWNA16Method: _converted_integers,
}
