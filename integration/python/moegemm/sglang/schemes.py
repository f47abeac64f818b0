"""Reads from SGLang's quantization config and method what a layer's experts are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from sglang.srt.layers.quantization.awq.awq import AWQConfig, AWQMarlinConfig, is_layer_skipped_awq
from sglang.srt.layers.quantization.compressed_tensors.compressed_tensors import (
    CompressedTensorsConfig,
)
from sglang.srt.layers.quantization.fp8 import Fp8MoEMethod
from sglang.srt.layers.quantization.gptq import GPTQMarlinConfig
from sglang.srt.layers.quantization.modelopt_quant import (
    ModelOptFp8MoEMethod,
    ModelOptNvFp4FusedMoEMethod,
)
from sglang.srt.layers.quantization.moe_wna16 import MoeWNA16Config
from sglang.srt.layers.quantization.mxfp4 import Mxfp4MoEMethod
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod
from sglang.srt.layers.quantization.utils import get_dynamic_override
from torch import Tensor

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
    declared_inputs,
    integer_weights,
    integers,
    nvfp4_weights,
)
from ..checkpoints.config import reorders_groups, scheme_inputs
from ..ops.packing import MXFP4_GROUP, NVFP4_GROUP
from ..serving.summary import UnquantizedError


class Words(NamedTuple):
    """Brings each tensor of a matrix of integers from its producer's order into rows along k."""

    values: Callable[[Tensor], Tensor] = lambda words: words
    scales: Callable[[Tensor], Tensor] = lambda scales: scales
    zero_points: Callable[[Tensor], Tensor] = integers.zero_points_by_row


_WORDS = {
    "awq": Words(integers.awq_values, Tensor.t, integers.awq_zero_points),
    "gptq": Words(Tensor.t, Tensor.t, integers.gptq_zero_points),
}


class Scheme(NamedTuple):
    """Names are those by which SGLang's models look tensors up, after "w13_" or "w2_"."""

    weights: WeightFormat
    inputs: Inputs
    scales_name: str = "weight_scale"
    values_name: str = "weight"
    extra_name: str = ""  # Of NVFP4's global scales, or of zero points.
    groups_name: str = ""  # Of each column's group, if those are reordered.
    unread: tuple[str, ...] = ()  # A model must find a place for these.
    is_online: bool = False  # The checkpoint has 16 bits, which are quantized as they load.
    words: Words = Words()

    def types(self, dtype: torch.dtype) -> tuple[torch.dtype, torch.dtype]:
        """Of the values and the scales. A loader converts to these, so bytes need their own."""
        if self.weights == MXFP4 and self.scales_name == "weight_scale_inv":
            return torch.int8, torch.float8_e8m0fnu
        return {
            "FP8": (torch.float8_e4m3fn, torch.float32),
            "INT8": (torch.int8, torch.float32),
            "MXFP8": (torch.float8_e4m3fn, torch.uint8),
            "MXFP4": (torch.uint8, torch.uint8),
            "NVFP4": (torch.uint8, torch.float8_e4m3fn),
        }.get(self.weights.type, (torch.uint8, dtype))


_COMPRESSED_NVFP4 = Scheme(
    NVFP4,
    UNQUANTIZED,
    values_name="weight_packed",
    extra_name="weight_global_scale",
    unread=("input_global_scale",),
)


def read_scheme(layer: Any, make_stock_method: Callable[[], Any]) -> Scheme:
    """It goes by exact classes, since a subclass may store its weights otherwise."""
    config = layer.quant_config
    if type(config) is CompressedTensorsConfig:  # Which has no method for INT8.
        return _compressed(layer, config._get_moe_scheme_dict(layer, layer.layer_name))
    if type(config) in (AWQConfig, AWQMarlinConfig):  # The first has none for experts.
        return _awq(layer, config, config.zero_point)
    if type(config) is GPTQMarlinConfig:
        return _gptq(layer, config, config.full_config)
    if type(config) is MoeWNA16Config:
        if config.linear_quant_method == "awq":
            return _awq(layer, config, config.has_zp)
        return _gptq(layer, config._get_gptq_config(), config.full_config)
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
    if type(method) is ModelOptNvFp4FusedMoEMethod:
        return _modelopt_nvfp4(method.quant_config)
    raise DeclinedError(f"moegemm lacks their format ({type(method).__name__})")


def _fp8(config: Any) -> Scheme:
    inputs = declared_inputs(vars(config))
    if config.is_fp4_experts:
        if config.dequant_fp4_to_fp8:
            raise DeclinedError("SGLANG_DSV4_FP4_DEQUANT is set")
        return Scheme(MXFP4, inputs, "weight_scale_inv")
    if config.use_mxfp8:
        return Scheme(MXFP8, inputs, "weight_scale_inv")
    if not config.is_checkpoint_fp8_serialized:
        return Scheme(WeightFormat("FP8", BY_CHANNEL), inputs, is_online=True)
    if not config.weight_block_size:
        return Scheme(WeightFormat("FP8", BY_TENSOR), inputs)
    rows, cols = config.weight_block_size
    blocks = WeightFormat("FP8", (rows, cols))
    return Scheme(blocks, inputs._replace(group=cols), "weight_scale_inv")


def _modelopt_nvfp4(config: Any) -> Scheme:
    if not config.is_checkpoint_nvfp4_serialized or config.is_awq:
        raise DeclinedError("moegemm lacks their format (NVFP4 made on line, or by AWQ)")
    weights = nvfp4_weights(config.group_size)
    return Scheme(weights, UNQUANTIZED, extra_name="weight_scale_2", unread=("input_scale",))


def _awq(layer: Any, config: Any, has_zero_points: bool) -> Scheme:
    skipped = config.modules_to_not_convert
    if is_layer_skipped_awq(layer.layer_name, modules_to_not_convert=skipped, quant_config=config):
        raise UnquantizedError
    sizes = (config.weight_bits, config.group_size, layer.hidden_size)
    return _transposed_integers("awq", awq_weights(*sizes, has_zero_points=has_zero_points))


def _gptq(layer: Any, config: Any, declared: dict[str, Any]) -> Scheme:
    """Its `dynamic` rules may give a layer settings of its own, or leave it out."""
    rule = get_dynamic_override(config, layer.layer_name)
    if rule is False:
        raise UnquantizedError
    settings = declared | (rule or {})
    bits, group, has_zero_points = settings["bits"], settings["group_size"], not settings["sym"]
    if has_zero_points and (form := settings.get("checkpoint_format", "gptq")) != "gptq":
        raise DeclinedError(f"moegemm lacks their format ({form} with zero points)")
    weights = integer_weights(
        bits,
        group,
        layer.hidden_size,
        has_zero_points=has_zero_points,
        is_reordered=bool(settings.get("desc_act")),
    )
    return _transposed_integers("gptq", weights)


def _transposed_integers(producer: str, weights: WeightFormat) -> Scheme:
    is_read = {"qzeros": weights.type == "UINT4", "g_idx": weights.is_reordered}
    return Scheme(
        weights,
        UNQUANTIZED,
        "scales",
        "qweight",
        extra_name="qzeros" * is_read["qzeros"],
        groups_name="g_idx" * is_read["g_idx"],
        unread=tuple(name for name in is_read if not is_read[name]),
        words=_WORDS[producer],
    )


def _compressed(layer: Any, scheme: dict[str, Any] | None) -> Scheme:
    if scheme is None:
        raise UnquantizedError
    weights, inputs = scheme["weights"], scheme_inputs(dict(scheme["input_activations"] or {}))
    kind = f"{'FP' if weights.type == 'float' else 'INT'}{weights.num_bits}"
    if (kind, weights.group_size) == ("FP4", MXFP4_GROUP):
        if not layer.serves_fused_mxfp4:
            raise DeclinedError("their model loads MXFP4 only for SGLang's own kernels")
        return Scheme(MXFP4, inputs)
    if (kind, weights.group_size) == ("FP4", NVFP4_GROUP):
        return _COMPRESSED_NVFP4
    form = scheme.get("format") or layer.quant_config.quant_format
    if (kind, weights.group_size, form) == ("FP8", MXFP8.block[1], "mxfp8-quantized"):
        return Scheme(MXFP8, inputs)
    is_in_words = form == "pack-quantized"
    if is_in_words and weights.type == "int":
        return _compressed_integers(kind, weights, layer.hidden_size)
    blocks = {"channel": BY_CHANNEL, "tensor": BY_TENSOR, "block": weights.block_structure}
    is_plain = kind in ("FP8", "INT8") and weights.symmetric and not is_in_words
    if not is_plain or weights.strategy not in blocks:
        groups = f" in groups of {weights.group_size}" * ((weights.group_size or WHOLE) > 0)
        zero_points = " with zero points" * (not weights.symmetric)
        raise DeclinedError(f"moegemm lacks their format ({kind}{groups}{zero_points})")
    rows, cols = blocks[weights.strategy]
    return Scheme(WeightFormat(kind, (rows, cols)), inputs)


def _compressed_integers(kind: str, weights: Any, hidden: int) -> Scheme:
    if weights.strategy not in ("group", "channel"):
        raise DeclinedError(f"moegemm lacks their format ({kind} by {weights.strategy})")
    group = weights.group_size if weights.strategy == "group" else WHOLE
    stored = integer_weights(
        weights.num_bits,
        group,
        hidden,
        has_zero_points=not weights.symmetric,
        is_reordered=reorders_groups(dict(weights)),
    )
    return Scheme(
        stored,
        UNQUANTIZED,
        values_name="weight_packed",
        extra_name="" if weights.symmetric else "weight_zero_point",
        groups_name="weight_g_idx" * stored.is_reordered,
        unread=("weight_shape",),
    )
