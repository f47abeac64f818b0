"""Small layers of SGLang in each kind of checkpoint, and what they should give."""

from typing import NamedTuple
from unittest import mock

import decoding
import reference
import torch
from sglang.srt.layers.quantization import get_quantization_config, modelopt_quant
from sglang.srt.layers.quantization.fp8 import Fp8Config
from sglang_words import in_words
from vllm_settings import (
    PER_TOKEN,
    compressed,
    compressed_fp8,
    compressed_integers,
    compressed_mxfp4,
    compressed_mxfp8,
    compressed_nvfp4,
    compressed_w4a8,
    gptq,
)

from moegemm.abi import WHOLE
from moegemm.bench.checkpoint import DOWN, GATE, UP, Checkpoint, Projection
from moegemm.bench.presets import QUANTIZATIONS
from moegemm.bench.sglang.layer import Layer, quant_config
from moegemm.checkpoints import BY_CHANNEL, BY_TENSOR, MXFP4, MXFP8, NVFP4, WeightFormat
from moegemm.ops import LayerOptions, Weights, quantize_weights

TOKENS, EXPERTS, TOP_K, HIDDEN = 9, 4, 2, 256
FP8, V4 = QUANTIZATIONS["fp8-block"], QUANTIZATIONS["mxfp4-v4"]
FP8_INPUTS = {"flashinfer_mxfp4_moe_precision": "fp8"}
ROUNDED = LayerOptions(scale_rounding="power_of_two")


class Kind(NamedTuple):
    quantization: dict | None
    weights: WeightFormat | None  # As the checkpoint holds them; None for 16 bits.
    options: LayerOptions = reference.DEFAULTS  # How it should run.
    arguments: dict = {}  # noqa: RUF012
    server: dict = {}  # noqa: RUF012
    method: str = ""  # SGLang's --quantization, for AWQ and GPTQ.

    def quant_config(self):
        if not self.quantization:
            return None
        if self.method:
            return get_quantization_config(self.method).from_config(self.quantization)
        return quant_config(self.quantization) if self.weights else Fp8Config()


class Reordered(Checkpoint):
    """Each matrix's columns are in random groups, which gate and up share."""

    def projection(self, expert, shard):
        projection = _Grouped(*super().projection(expert, shard))
        random = torch.Generator().manual_seed(hash((self.seed, expert, shard == DOWN)))
        shuffle = torch.randperm(projection.values.shape[1], generator=random, dtype=torch.int32)
        projection.groups = shuffle.to(self.device) // self.weights.block[1]
        return projection

    def matrix(self, projection):
        values, scales, _, _, zeros = projection
        levels = values if zeros is None else values - zeros[:, projection.groups]
        return levels * scales.float()[:, projection.groups]


class _Grouped(Projection):
    groups: torch.Tensor


def _fp8(block):
    return WeightFormat("FP8", block)


_BLOCKS, _TENSOR, _CHANNEL = _fp8((128, 128)), _fp8(BY_TENSOR), _fp8(BY_CHANNEL)
_DYNAMIC = {"quant_method": "fp8", "activation_scheme": "dynamic"}
_GROUPS = {"strategy": "group", "group_size": 128, "dynamic": True}
_BY_BLOCK = compressed_fp8({"strategy": "block", "block_structure": [128, 128]}, _GROUPS)
_BY_64, _BY_32 = LayerOptions(input_group=64), LayerOptions(input_group=32)
_SITU = {"activation": "situ", "gemm1_alpha": 2.0, "gemm1_clamp_limit": 1.5}
KINDS = {
    "fp8-block": Kind(FP8, _BLOCKS),
    "fp8-block-ue8m0": Kind(FP8 | {"scale_fmt": "ue8m0"}, _BLOCKS, ROUNDED),
    "fp8-block-64": Kind(FP8 | {"weight_block_size": [64, 64]}, _fp8((64, 64)), _BY_64),
    "fp8-block-32": Kind(FP8 | {"weight_block_size": [32, 32]}, _fp8((32, 32)), _BY_32),
    "fp8-block-i192": Kind(FP8, _BLOCKS, _BY_64, {"intermediate_size": 192}),
    "fp8-block-i96": Kind(FP8, _BLOCKS, _BY_32, {"intermediate_size": 96}),
    "fp8-tensor": Kind(_DYNAMIC, _TENSOR),
    "fp8-static": Kind(_DYNAMIC | {"activation_scheme": "static"}, _TENSOR),
    "fp8-online": Kind(_DYNAMIC, None),
    "modelopt": Kind(QUANTIZATIONS["fp8-tensor"], _TENSOR, arguments={"intermediate_size": 160}),
    "compressed-block": Kind(_BY_BLOCK, _BLOCKS),
    "compressed-channel": Kind(compressed_fp8({"strategy": "channel"}, PER_TOKEN), _CHANNEL),
    "compressed-static": Kind(compressed_fp8(*[{"strategy": "tensor"}] * 2), _TENSOR),
    "compressed-int8": Kind(
        QUANTIZATIONS["int8"], WeightFormat("INT8", BY_CHANNEL), LayerOptions(input_group=WHOLE)
    ),
    "v4": Kind(V4, MXFP4, ROUNDED._replace(activation="clamped_silu"), {"swiglu_limit": 10.0}),
    "v4.1": Kind(V4 | {"weight_block_size": [32, 32]}, MXFP4, ROUNDED, {"intermediate_size": 96}),
    "compressed-mxfp4": Kind(compressed_mxfp4(), MXFP4, server=FP8_INPUTS),
    "compressed-mxfp4-fp8": Kind(
        compressed_mxfp4({"type": "float", "num_bits": 8} | _GROUPS), MXFP4
    ),
    "kimi-k3": Kind(
        QUANTIZATIONS["mxfp4"],
        MXFP4,
        LayerOptions("situ", 2.0, activation_up_limit=1.5),
        _SITU | {"gate_up_interleaved": False},
        FP8_INPUTS,
    ),
}

_16_BITS = LayerOptions(precision="unquantized")
_FP8_ALONE = compressed("float-quantized", {"type": "float", "num_bits": 8, "strategy": "channel"})
_ASYMMETRIC = compressed_integers(4, 128, symmetric=False)
_UINT4 = WeightFormat("UINT4", (1, 128))
_HALF = {"params_dtype": torch.float16}
_RELU2 = {"is_gated": False, "activation": "relu2"}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True}
DESC_ACT = gptq(4, 128) | {"desc_act": True}


def _transposed(method, quantization, weights, **arguments):
    return Kind(quantization, weights, _16_BITS, _HALF | arguments, method=method)


KINDS_OF_16_BITS = {
    "modelopt-nvfp4": Kind(QUANTIZATIONS["nvfp4"], NVFP4, _16_BITS),
    "modelopt-nvfp4-no-gate": Kind(
        QUANTIZATIONS["nvfp4"] | {"quant_algo": "NVFP4"},
        NVFP4,
        _16_BITS._replace(activation="squared_relu", gate_order="none"),
        _RELU2,
    ),
    "compressed-nvfp4": Kind(compressed_nvfp4(), NVFP4, _16_BITS, {"intermediate_size": 96}),
    "mxfp8": Kind(QUANTIZATIONS["mxfp8"], MXFP8, _16_BITS),
    "compressed-mxfp8": Kind(compressed_mxfp8(), MXFP8, _16_BITS),
    "int4": Kind(QUANTIZATIONS["int4"], WeightFormat("INT4", (1, 32)), _16_BITS),
    "w4a8": Kind(compressed_w4a8(), WeightFormat("INT4", (1, 128)), _16_BITS),
    "int4-channel": Kind(compressed_integers(4, None), WeightFormat("INT4", BY_CHANNEL), _16_BITS),
    "uint4": Kind(_ASYMMETRIC, _UINT4, _16_BITS),
    "uint4-fp16-i192": Kind(_ASYMMETRIC, _UINT4, _16_BITS, _HALF | {"intermediate_size": 192}),
    "int8-alone": Kind(compressed_integers(8, 64), WeightFormat("INT8", (1, 64)), _16_BITS),
    "fp8-alone": Kind(_FP8_ALONE, _CHANNEL, _16_BITS),
    "awq": _transposed("awq_marlin", AWQ, _UINT4),
    "awq-i192": _transposed("awq", AWQ, _UINT4, intermediate_size=192),
    "awq-wna16": _transposed("moe_wna16", AWQ | {"group_size": 32}, WeightFormat("UINT4", (1, 32))),
    "gptq": Kind(gptq(4, 128), WeightFormat("INT4", (1, 128)), _16_BITS, method="gptq_marlin"),
    "gptq-channel": _transposed(
        "gptq_marlin", gptq(4, -1) | {"desc_act": True}, WeightFormat("INT4", BY_CHANNEL)
    ),
    "gptq-int8-by-rule": _transposed(
        "gptq_marlin",
        gptq(4, 128) | {"dynamic": {r"+:.*\.0\..*": {"bits": 8, "group_size": 32}}},
        WeightFormat("INT8", (1, 32)),
    ),
    "gptq-wna16": _transposed("moe_wna16", gptq(4, 64), WeightFormat("INT4", (1, 64))),
    "gptq-zero-points": _transposed("moe_wna16", gptq(4, 128) | {"sym": False}, _UINT4),
    "gptq-desc-act": Kind(
        DESC_ACT, WeightFormat("INT4", (1, 128), is_reordered=True), _16_BITS, method="gptq_marlin"
    ),
    "actorder-i192": Kind(
        compressed_integers(4, 128, symmetric=False, actorder="group"),
        _UINT4._replace(is_reordered=True),
        _16_BITS,
        {"intermediate_size": 192},
    ),
}
ALL_KINDS = KINDS | KINDS_OF_16_BITS


class Block(Layer):
    def __init__(self, kind: Kind, router=(), **arguments):
        sizes = {"num_experts": EXPERTS, "top_k": TOP_K, "intermediate_size": 256}
        arguments = sizes | {"hidden_size": HIDDEN} | kind.arguments | arguments
        router = {"renormalize": arguments["top_k"] > 1} | dict(router)
        hopper = {"is_cuda": lambda: True, "_worker_device_capability": lambda: (9, 0)}
        with mock.patch.multiple(modelopt_quant, **hopper):  # It has NVFP4 only for GPUs.
            super().__init__(kind.quant_config(), arguments, router)
        self.kind, self.seed = kind, 0

    def checkpoint(self):
        weights = self.kind.weights
        dtype = self.experts.params_dtype if weights and weights.is_int4 else torch.float32
        sizes = (self.hidden, self.intermediate)
        kind = Reordered if weights and weights.is_reordered else Checkpoint
        return kind(weights, *sizes, self.device, self.seed, dtype, up_factor=1.5)

    def stored(self, checkpoint, expert, shard):
        if self.kind.method:
            bits = 4 if checkpoint.weights.is_int4 else 8
            tensors = in_words(checkpoint.projection(expert, shard), bits, self.kind.quantization)
        else:
            tensors = super().stored(checkpoint, expert, shard)
        if isinstance(checkpoint, Reordered):
            name = "g_idx" if self.kind.method else "weight_g_idx"
            tensors[name] = checkpoint.projection(expert, shard).groups
        return tensors

    def loaded(self, seed=0):
        self.seed = seed
        self.load(self.checkpoint())
        return self

    def batch(self, tokens=TOKENS):
        """Inputs and SGLang's routing of them."""
        input, logits = decoding.batch(self, tokens)
        return input, self.topk(input, logits)

    def expected(self, input, routing):
        """The output of all ranks' experts together."""
        options = self.kind.options._replace(weight_block_n=1, weight_block_k=WHOLE)
        w13 = self._whole(GATE) if options.gate_order == "none" else self._whole(GATE, UP)
        ids, weights = routing.topk_ids, routing.topk_weights
        return reference.routed_layer(input, ids, weights, w13, self._whole(DOWN), options)

    def _whole(self, *shards):
        checkpoint = self.checkpoint()

        def stacked(tensor_of):
            def expert(index):
                return torch.cat([tensor_of(checkpoint.projection(index, s)) for s in shards])

            return torch.stack([expert(index) for index in range(self.experts.num_experts)])

        if not self.kind.weights:
            values = stacked(lambda part: part.values)
            return Weights(*quantize_weights(values, block_n=1, block_k=WHOLE))
        if self.kind.weights.type == "INT8" and self.kind.options.precision != "unquantized":
            return Weights(stacked(lambda part: part.values), stacked(lambda part: part.scales))
        return Weights(stacked(checkpoint.matrix))
