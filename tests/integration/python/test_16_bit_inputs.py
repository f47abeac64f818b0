"""GEMMs and layers that multiply 16-bit inputs by each format of weights, and its packing."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
from reference import (
    E4M3,
    E8M0,
    GEMM_TOLERANCE,
    activate,
    assert_rows_close,
    assert_same_bits,
    assert_same_bytes,
    dequantize,
    dequantize_mxfp4,
    e2m1,
    nibbles,
    random_mxfp4,
    random_routing,
    random_rows,
)
from torch import Tensor

from moegemm import MoegemmError, ops

EXPERTS, HIDDEN, INTERMEDIATE, TOKENS = 3, 256, 160, 20
FP32_DISTANCE = 0.007
BF16, FP16 = torch.bfloat16, torch.float16


class Sample(NamedTuple):
    parts: tuple[Tensor, ...]  # As a checkpoint has them.
    exact: Tensor
    settings: dict
    pack: Callable | None = None
    unpack: Callable | None = None

    def weights(self, device) -> ops.Weights:
        parts = [part.to(device) for part in self.parts]
        return ops.Weights(self.pack(*parts)) if self.pack else ops.Weights(*parts)


def random_bytes(*shape):
    return torch.randint(256, (EXPERTS, *shape), dtype=torch.uint8)


def random_scales(*shape):
    return 0.5 + torch.rand(EXPERTS, *shape)


def mxfp4(n, k, dtype):
    parts = random_mxfp4(EXPERTS, n, k)
    return Sample(parts, dequantize_mxfp4(*parts), {}, ops.pack_mxfp4, ops.unpack_mxfp4)


def nvfp4(n, k, dtype):
    values, scales = random_bytes(n, k // 2), (100 * random_scales(n, k // 16)).to(E4M3)
    halves = random_scales(2) / (300 * k**0.5)
    exact = dequantize(e2m1(values), scales, group=16)
    exact *= halves.repeat_interleave(n // 2, 1)[..., None]
    parts, settings = (values, scales, halves), {"weight_type": "nvfp4"}
    return Sample(parts, exact, settings, ops.pack_nvfp4, ops.unpack_nvfp4)


def int4(n, k, dtype, group, has_zero_points=False):
    groups = 1 if group == ops.WHOLE else -(-k // group)
    values, scales = random_bytes(n, k // 2), (random_scales(n, groups) / (5 * k**0.5)).to(dtype)
    parts, zeros = (values, scales), 8
    if has_zero_points:
        parts += (random_bytes(n // 2, groups),)
        zeros = dequantize(torch.ones(EXPERTS, n, k), nibbles(parts[2].mT).mT, group=group)
    settings = {
        "weight_type": "uint4" if has_zero_points else "int4",
        "weight_scale_type": "bf16" if dtype is BF16 else "fp16",
        "weight_block_k": group,
    }
    format = {"group": group, "scale_dtype": dtype, "has_zero_points": has_zero_points}
    return Sample(
        parts,
        dequantize(nibbles(values) - zeros, scales, group=group),
        settings,
        functools.partial(ops.pack_int4, group=group),
        functools.partial(ops.unpack_int4, **format),
    )


def plain(n, k, dtype, value_type, block_k, scale_type=torch.float32):
    matrices = torch.randn(EXPERTS, n, k) / k**0.5
    values, scales = ops.quantize_weights(matrices, dtype=value_type, block_n=1, block_k=block_k)
    parts = values, scales.to(scale_type)
    settings = {"weight_block_n": 1, "weight_block_k": block_k}
    return Sample(parts, dequantize(*parts, group=block_k), settings)


PACKED = {
    "nvfp4": nvfp4,
    "int4-32": functools.partial(int4, group=32),
    "int4-channel": functools.partial(int4, group=ops.WHOLE),
    "uint4-64": functools.partial(int4, group=64, has_zero_points=True),
    "uint4-128": functools.partial(int4, group=128, has_zero_points=True),
}
FORMATS = PACKED | {
    "mxfp4": mxfp4,
    "mxfp8": functools.partial(plain, value_type=E4M3, block_k=32, scale_type=E8M0),
    "int8": functools.partial(plain, value_type=torch.int8, block_k=ops.WHOLE),
}


def random_layer(name, device, dtype=BF16):
    """Returns the weights and options of a layer, and a function for one expert in FP64."""
    shapes = ((2 * INTERMEDIATE, HIDDEN), (HIDDEN, INTERMEDIATE))
    w13, w2 = (FORMATS[name](*shape, dtype) for shape in shapes)
    options = ops.LayerOptions(intermediate=INTERMEDIATE, precision="unquantized", **w2.settings)

    def expert(index, rows):
        return activate(rows.cpu().double() @ w13.exact[index].T, options) @ w2.exact[index].T

    return (w13.weights(device), w2.weights(device), options), expert


@pytest.mark.parametrize("dtype", [BF16, FP16], ids=str)
@pytest.mark.parametrize("name", PACKED)
def test_any_bytes_come_back(name, dtype, device):
    sample = PACKED[name](72, 160, dtype)
    for part in sample.parts:
        part.view(torch.uint8)[1].random_(256)
    packed = sample.weights(device).data
    assert_same_bytes(packed, sample.weights("cpu").data)
    for pair in zip(sample.unpack(packed, 72, 160), sample.parts, strict=True):
        assert_same_bytes(*pair)
    expected = packed[[0, 2, 2]]
    sample.pack(*(part[2:].to(device) for part in sample.parts), out=packed[1:2])
    assert_same_bytes(packed, expected)


def test_another_format_of_the_same_size_is_not_unpacked(device):
    packed = int4(64, 64, BF16, 32).weights(device).data
    with pytest.raises(MoegemmError, match="did not write for this NVFP4"):
        ops.unpack_nvfp4(packed, 64, 64)
    with pytest.raises(MoegemmError, match="did not write for this INT4"):
        ops.unpack_int4(packed, 64, 64, group=32, scale_dtype=FP16)


@pytest.mark.parametrize(
    ("name", "place", "spoil", "message"),
    [
        ("nvfp4", 1, lambda t: t.view(torch.uint8), "scales has type torch.uint8"),
        ("nvfp4", 2, lambda t: t[:, 0], r"global_scales has shape \[3\]; expected: \[3, 2\]"),
        ("nvfp4", 2, lambda t: None, "global_scales is None"),
        ("int4-32", 1, Tensor.float, "scales has type torch.float32"),
        ("int4-32", 1, lambda t: t[..., :1], r"expected: \[3, 64, 4\]"),
        ("uint4-64", 2, lambda t: t.repeat(1, 2, 1), "zero_points has shape"),
    ],
)
def test_a_mistake_in_packing_is_named(name, place, spoil, message):
    sample = PACKED[name](64, 128, BF16)
    parts = [spoil(part) if i == place else part for i, part in enumerate(sample.parts)]
    with pytest.raises(MoegemmError, match=message):
        sample.pack(*parts)


@pytest.mark.parametrize("dtype", [BF16, FP16], ids=str)
@pytest.mark.parametrize("name", FORMATS)
def test_a_gemm_is_a_rounding_from_exact(name, dtype, device):
    sample, input = FORMATS[name](192, 320, dtype), random_rows(5, 320, device=device).to(dtype)
    owners = torch.tensor([2, 2, 0, 1, 2], dtype=torch.int32)
    operands = (input, None, *sample.weights(device)[:2], owners.to(device))
    output = ops.grouped_gemm(*operands, layout="row_ids", n=192, **sample.settings)
    expected = (sample.exact[owners] @ input.cpu().double()[..., None])[..., 0]
    assert_rows_close(output, expected, GEMM_TOLERANCE)


@pytest.mark.parametrize("dtype", [BF16, FP16], ids=str)
@pytest.mark.parametrize("name", FORMATS)
def test_a_layer_is_near_fp64(name, dtype, device):
    layer, expert = random_layer(name, device, dtype)
    input = random_rows(TOKENS, HIDDEN, device=device).to(dtype)
    ids, shares = random_routing(TOKENS, EXPERTS, 2)
    output = ops.routed_layer(input, ids.to(device), shares.to(device), *layer)
    expected = sum((shares * (ids == e)).sum(1, True) * expert(e, input) for e in range(EXPERTS))
    assert (output.cpu() - expected).norm() < FP32_DISTANCE * expected.norm()

    counts = torch.tensor([0, 0, TOKENS], dtype=torch.int32, device=device)
    output = ops.masked_layer(input.repeat(EXPERTS, 1, 1), counts, *layer)[2]
    assert (output.cpu() - expert(2, input)).norm() < FP32_DISTANCE * expert(2, input).norm()


def test_compiled_calls_equal_eager_ones(device):
    (w13, w2, options), _ = random_layer("uint4-64", device)
    settings = {name: value for name, value in options._asdict().items() if "weight_" in name}
    input = random_rows(TOKENS, HIDDEN, device=device)
    ids, shares = random_routing(TOKENS, EXPERTS, 2, device)
    offsets = torch.tensor([0, 3, 3, TOKENS], dtype=torch.int32, device=device)

    def run(input):
        rows = ops.routed_layer(input, ids, shares, w13, w2, options)
        return ops.grouped_gemm(rows, None, w13.data, None, offsets, n=2 * INTERMEDIATE, **settings)

    assert_same_bits(torch.compile(run, fullgraph=True, backend="aot_eager")(input), run(input))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("nvfp4", {"weight_type": ""}, "w13 has shape"),
        ("nvfp4", {"weight_type": "fp4"}, "allowed: mxfp4, nvfp4, int4, uint4"),
        ("nvfp4", {"weight_scale_type": "bf16"}, "only INT4 takes one"),
        ("nvfp4", {"precision": "quantized"}, "take only 16-bit input"),
        ("int4-32", {"weight_scale_type": ""}, "weight_scale_type is ''; allowed: bf16, fp16"),
        ("int4-32", {"weight_block_k": 64}, "w13 has shape"),
        ("int8", {"weight_type": "int4"}, "w2 is not packed"),
    ],
)
def test_options_that_miss_the_weights_are_named(name, changes, message):
    (w13, w2, options), _ = random_layer(name, "cpu")
    inputs = (random_rows(TOKENS, HIDDEN), *random_routing(TOKENS, EXPERTS, 2))
    with pytest.raises(MoegemmError, match=message):
        ops.routed_layer(*inputs, w13, w2, options._replace(**changes))
