"""Reads from SGLang's quantization config and method what a layer's experts are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from sglang.srt.layers.quantization.compressed_tensors.compressed_tensors import (
    CompressedTensorsConfig,
)
from sglang.srt.layers.quantization.fp8 import Fp8MoEMethod
from sglang.srt.layers.quantization.modelopt_quant import ModelOptFp8MoEMethod
from sglang.srt.layers.quantization.mxfp4 import Mxfp4MoEMethod
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod

from ..abi import PER_TENSOR, WHOLE
from ..checkpoints import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    WeightFormat,
    declared_inputs,
)
from ..checkpoints.config import scheme_inputs
from ..ops.packing import MXFP4_GROUP
from ..serving.summary import UnquantizedError


class Scheme(NamedTuple):
    weights: WeightFormat
    inputs: Inputs
    scales_name: str = "weight_scale"  # As SGLang's models look it up.
    is_online: bool = False  # The checkpoint has 16 bits, which are quantized as they load.

    @property
    def types(self) -> tuple[torch.dtype, torch.dtype]:
        """Of the values and the scales. A loader converts to these, so bytes need their own."""
        if not self.weights.is_packed:
            return torch.int8 if self.weights.type == "INT8" else torch.float8_e4m3fn, torch.float32
        if self.scales_name == "weight_scale_inv":
            return torch.int8, torch.float8_e8m0fnu
        return torch.uint8, torch.uint8


def read_scheme(layer: Any, make_stock_method: Callable[[], Any]) -> Scheme:
    """It goes by exact classes, since a subclass may store its weights otherwise."""
    if type(layer.quant_config) is CompressedTensorsConfig:  # Which has no method for INT8.
        return _compressed(layer, layer.quant_config._get_moe_scheme_dict(layer, layer.layer_name))
    method = make_stock_method()
    if method is None or isinstance(method, UnquantizedFusedMoEMethod):
        raise UnquantizedError
    method = getattr(method, "_fp8", method)  # On a GPU, DeepSeek-V4's comes in a wrapper.
    if type(method) is Fp8MoEMethod:
        return _fp8(method.quant_config)
    if type(method) is Mxfp4MoEMethod:
        return Scheme(MXFP4, UNQUANTIZED)
    if type(method) is ModelOptFp8MoEMethod and method.quant_config.is_checkpoint_fp8_serialized:
        return Scheme(WeightFormat("FP8", BY_TENSOR), Inputs("FP8", PER_TENSOR, static=True))
    raise DeclinedError(f"moegemm lacks their format ({type(method).__name__})")


def _fp8(config: Any) -> Scheme:
    inputs = declared_inputs(vars(config))
    if config.is_fp4_experts:
        if config.dequant_fp4_to_fp8:
            raise DeclinedError("SGLANG_DSV4_FP4_DEQUANT is set")
        return Scheme(MXFP4, inputs, "weight_scale_inv")
    if config.use_mxfp8:
        raise DeclinedError("moegemm lacks their format (MXFP8)")
    if not config.is_checkpoint_fp8_serialized:
        return Scheme(WeightFormat("FP8", BY_CHANNEL), inputs, is_online=True)
    if not config.weight_block_size:
        return Scheme(WeightFormat("FP8", BY_TENSOR), inputs)
    rows, cols = config.weight_block_size
    blocks = WeightFormat("FP8", (rows, cols))
    return Scheme(blocks, inputs._replace(group=cols), "weight_scale_inv")


def _compressed(layer: Any, scheme: dict[str, Any] | None) -> Scheme:
    if scheme is None:
        raise UnquantizedError
    weights, inputs = scheme["weights"], scheme_inputs(dict(scheme["input_activations"] or {}))
    kind = f"{'FP' if weights.type == 'float' else 'INT'}{weights.num_bits}"
    if (kind, weights.group_size) == ("FP4", MXFP4_GROUP):
        if not layer.serves_fused_mxfp4:
            raise DeclinedError("their model loads MXFP4 only for SGLang's own kernels")
        return Scheme(MXFP4, inputs)
    blocks = {"channel": BY_CHANNEL, "tensor": BY_TENSOR, "block": weights.block_structure}
    if kind not in ("FP8", "INT8") or weights.strategy not in blocks or not weights.symmetric:
        groups = f" in groups of {weights.group_size}" * ((weights.group_size or WHOLE) > 0)
        zero_points = " with zero points" * (not weights.symmetric)
        raise DeclinedError(f"moegemm lacks their format ({kind}{groups}{zero_points})")
    rows, cols = blocks[weights.strategy]
    return Scheme(WeightFormat(kind, (rows, cols)), inputs)
