"""The grouped GEMM op."""

import pytest
import torch
from reference import (
    E4M3,
    E8M0,
    GEMM_TOLERANCE,
    GROUP,
    assert_rows_close,
    assert_same_bits,
    dequantize,
    dequantize_mxfp4,
    quantize,
    random_mxfp4,
    random_rows,
    random_weights,
)
from torch import Tensor

from moegemm import MoegemmError, abi, ops

EXPERTS, N, K = 3, 192, 320
UNTOUCHED = 7.0
# The index of each layout, and the owner of each row that follows from it.
LAYOUTS = {
    "offsets": ([0, 3, 3, 5], [0, 0, 0, 2, 2, -1]),
    "row_ids": ([2, 2, -1, 0, 1, 2], [2, 2, -1, 0, 1, 2]),
    "prefix_sums": ([3, 4, 6], [0, 0, 0, -1, 2, 2, -1, -1, -1]),  # With an alignment of 4.
    "masked": ([3, 0, 1], [[0, 0, 0], [-1, -1, -1], [2, -1, -1]]),
}


class Problem:
    def __init__(self, layout: str, device: torch.device | str = "cpu") -> None:
        index, owners = LAYOUTS[layout]
        self.index = torch.tensor(index, dtype=torch.int32, device=device)
        self.owners = torch.tensor(owners)
        self.a = tuple(part.to(device) for part in quantize(random_rows(*self.owners.shape, K)))
        self.b = random_weights(EXPERTS, N, K, device)[:2]
        self.out = torch.full((*self.owners.shape, N), UNTOUCHED, device=device).bfloat16()

    def expected(self, input: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """Takes dequantized operands, where they are not the usual ones."""
        input = dequantize(*self.a) if input is None else input
        weights = dequantize(*self.b, GROUP) if weights is None else weights
        products = torch.einsum("...k,...nk->...n", input, weights[self.owners])
        return products.masked_fill(self.owners[..., None] < 0, UNTOUCHED)

    def check(self) -> None:
        assert_rows_close(self.out, self.expected(), GEMM_TOLERANCE)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_each_layout_fills_the_rows_it_owns(layout, dtype, device):
    p = Problem(layout, device)
    p.out = p.out.to(dtype)
    assert ops.grouped_gemm(*p.a, *p.b, p.index, layout=layout, alignment=4, out=p.out) is p.out
    p.check()


@pytest.mark.parametrize("layout", ["offsets", "masked"])
def test_padded_rows_and_transposed_scales_serve(layout, device):
    def padded(rows: Tensor) -> Tensor:
        return rows.new_empty((*rows.shape[:-1], 512))[..., : rows.shape[-1]].copy_(rows)

    p = Problem(layout, device)
    p.out = padded(p.out)
    a, b = (padded(p.a[0]), p.a[1].mT.contiguous().mT), (p.b[0], p.b[1].mT.contiguous().mT)
    ops.grouped_gemm(*a, *b, p.index, layout=layout, out=p.out)
    p.check()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_packed_weights_serve_each_layout(layout, device):
    p, weights = Problem(layout, device), random_mxfp4(EXPERTS, N, K, device)
    packed = ops.pack_mxfp4(*weights)
    ops.grouped_gemm(*p.a, packed, None, p.index, layout=layout, n=N, alignment=4, out=p.out)
    assert_rows_close(p.out, p.expected(weights=dequantize_mxfp4(*weights)), GEMM_TOLERANCE)


@pytest.mark.parametrize("layout", ["offsets", "masked"])
@pytest.mark.parametrize("dtype", [E4M3, torch.int8])
@pytest.mark.parametrize(
    ("scale_type", "group", "block_n", "block_k"),
    [
        (E8M0, 128, 128, 128),
        (torch.bfloat16, 64, 1, ops.WHOLE),
        (torch.float32, ops.WHOLE, ops.WHOLE, ops.WHOLE),
        (torch.bfloat16, 32, 5, 48),
        (torch.float32, ops.PER_TENSOR, 1, ops.WHOLE),
    ],
)
def test_types_and_groupings_serve(scale_type, group, block_n, block_k, dtype, layout, device):
    p = Problem(layout, device)
    a, a_scales = quantize(random_rows(*p.owners.shape, K), dtype=dtype, group=group)
    b, b_scales = ops.quantize_weights(
        random_rows(EXPERTS, N, K), dtype=dtype, block_n=block_n, block_k=block_k
    )
    a_scales, b_scales = a_scales.to(scale_type), b_scales.to(scale_type)
    if group == ops.PER_TENSOR:
        a_scales = a_scales.max()
        input = a.double() * a_scales
    else:
        input = dequantize(a, a_scales, group=group)
    operands = [tensor.to(device) for tensor in (a, a_scales, b, b_scales)]
    grouping = {"input_group": group, "weight_block_n": block_n, "weight_block_k": block_k}
    ops.grouped_gemm(*operands, p.index, layout=layout, out=p.out, **grouping)
    expected = p.expected(input, dequantize(b, b_scales, block_n, block_k))
    assert_rows_close(p.out, expected, GEMM_TOLERANCE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 0}, "n is 0; uint8 weights are packed"),
        ({"n": -1}, "n is -1"),
        ({"n": 2 * N}, "weights has shape"),
        ({"weights": torch.zeros(EXPERTS, N, K // 2).byte()}, "packed bytes"),
        ({"weight_scales": torch.ones(EXPERTS, 2, 3)}, "weight_scale_type.*packed format"),
        ({"weight_block_k": 32}, "weight_block_k.*packed format"),
        ({"input_group": ops.PER_TENSOR}, "expected: one element"),
    ],
)
def test_a_mistake_with_packed_weights_is_named(changes, message):
    p = Problem("offsets")
    weights = ops.pack_mxfp4(*random_mxfp4(EXPERTS, N, K))
    arguments = {"weights": weights, "weight_scales": None, "expert_index": p.index, "n": N}
    with pytest.raises(MoegemmError, match=message):
        ops.grouped_gemm(*p.a, **arguments | changes)


def test_no_rows_give_no_rows(device):
    p = Problem("offsets", device)
    assert ops.grouped_gemm(p.a[0][:0], p.a[1][:0], *p.b, p.index * 0).shape == (0, N)


def test_the_status_word_tells_of_a_bad_index(device):
    p = Problem("offsets", device)
    status = torch.zeros(1, dtype=torch.int32, device=device)
    ops.grouped_gemm(*p.a, *p.b, p.index, status=status)
    assert status.item() == 0
    ops.grouped_gemm(*p.a, *p.b, p.index * 1000, status=status)
    assert status.item() == abi.DEVICE_CLAMPED


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("input", Tensor.bfloat16, "input_scale_type.*16-bit input"),
        ("input", Tensor.double, "input is torch.float64"),
        ("input", lambda t: t[0], r"input has shape \[320\]; expected: \[rows, k\]"),
        ("input", lambda t: t[:, :128], r"input has shape \[6, 128\]; expected: \[6, 320\]"),
        ("input", lambda t: t.T.contiguous().T, "input has strides"),
        ("input", lambda t: t[:1].expand(6, K), "input has strides"),
        ("input", lambda t: t.new_empty(6 * K + 1)[1:].view(6, K), "aligned to 16 bytes"),
        ("input_scales", lambda t: t[:5], "input_scales has shape"),
        ("input_scales", lambda t: t[:1].expand(6, 3), "none of them 0"),
        ("input_scales", lambda t: None, "input_scales is None"),
        ("weights", lambda t: t[:, :0], "n is 0"),
        ("weights", lambda t: t.mT.contiguous().mT, "weights has strides"),
        ("weights", lambda t: t.view(torch.int8), "input_type"),
        ("weight_scales", lambda t: None, "weight_scales is None"),
        ("weight_scales", Tensor.int, "weight_scale_type"),
        ("weight_scales", lambda t: t[:2], r"expected: \[3, 2, 3\]"),
        ("weight_scales", lambda t: t.to("meta"), "weight_scales is on meta, but input is on cpu"),
        ("expert_index", Tensor.long, "expert_index has type torch.int64; expected: torch.int32"),
        ("expert_index", lambda t: t[1:], r"expected: \[4\]"),
        ("out", lambda t: t[:5], "out has shape"),
        ("layout", str.upper, "allowed: offsets, row_ids, prefix_sums, masked"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(name, spoil, message):
    p = Problem("offsets")
    names = ("input", "input_scales", "weights", "weight_scales", "expert_index", "out", "layout")
    arguments = dict(zip(names, (*p.a, *p.b, p.index, p.out, "offsets"), strict=True))
    ops.grouped_gemm(**arguments)  # What this caches must not let the mistake through.
    p.out.fill_(UNTOUCHED)
    with pytest.raises(MoegemmError, match=message):
        ops.grouped_gemm(**arguments | {name: spoil(arguments[name])})
    assert (p.out == UNTOUCHED).all()


@pytest.mark.parametrize("scale_type", [torch.float32, E8M0])
def test_a_compiled_gemm_writes_into_its_callers_buffer(scale_type, device):
    p = Problem("masked", device)
    p.a, p.b = ((values, scales.to(scale_type)) for values, scales in (p.a, p.b))
    settings = {"layout": "masked", "expected_rows": 6}
    eager = ops.grouped_gemm(*p.a, *p.b, p.index, **settings, out=p.out.clone())
    torch.compile(ops.grouped_gemm, fullgraph=True)(*p.a, *p.b, p.index, **settings, out=p.out)
    assert_same_bits(p.out, eager)
