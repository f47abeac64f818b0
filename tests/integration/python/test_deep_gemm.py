"""DeepGEMM's spelling of the grouped GEMM, as its tests, vLLM and SGLang call it."""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
from reference import (
    E8M0,
    GEMM_TOLERANCE,
    assert_rows_close,
    assert_same_bits,
    dequantize,
    dequantize_mxfp4,
    quantize,
    random_mxfp4,
    random_rows,
)
from torch import Tensor

from moegemm import MoegemmError, deep_gemm, ops

EXPERTS, N, K = 3, 192, 352  # Neither size fills its last block of scales, nor K its last word.
UNTOUCHED, ZERO, KEPT = 7.0, -1, -2
ALIGNMENT = 4
# The index of each layout, and for each row its expert, or what becomes of it.
LAYOUTS: dict[str, tuple[list[int], Any]] = {
    "row_ids": ([2, 2, -1, 0, 1, -1, -1], [2, 2, ZERO, 0, 1, ZERO, ZERO]),
    "prefix_sums": ([3, 4, 6], [0, 0, 0, ZERO, 2, 2, ZERO, ZERO, KEPT]),
    "masked": ([3, 0, 1], [[0, 0, 0], [KEPT] * 3, [2, KEPT, KEPT]]),
}
# The type of the weights, the input group, the weights' block, and how a caller says so.
FORMATS: dict[str, tuple[str, int, tuple[int, int], dict[str, Any]]] = {
    "fp8": ("fp8", 128, (128, 128), {}),
    "fp8 per 32x32": ("fp8", 32, (32, 32), {"recipe": (1, 32, 32)}),
    "mxfp8": ("fp8", 32, (1, 32), {"recipe_a": (1, 32), "recipe_b": (1, 32)}),
    "fp4": ("fp4", 128, (1, 32), {"recipe_a": (1, 128), "recipe_b": (1, 32)}),
    "fp4 with inputs per 32": ("fp4", 32, (1, 32), {"recipe": [1, 1, 32]}),
}


@pytest.fixture(autouse=True)
def _small_alignment() -> Iterator[None]:
    usual = deep_gemm.get_mk_alignment_for_contiguous_layout()
    deep_gemm.set_mk_alignment_for_contiguous_layout(ALIGNMENT)
    yield
    deep_gemm.set_mk_alignment_for_contiguous_layout(usual)


class Problem:
    """Every scale is an FP32 power of two, so that it can also be packed."""

    def __init__(self, layout: str, format: str, device: torch.device | str = "cpu") -> None:
        index, owners = LAYOUTS[layout]
        self.layout, self.device, self.owners = layout, device, torch.tensor(owners)
        self.type, self.group, self.block, self.recipes = FORMATS[format]
        self.index = torch.tensor(index, dtype=torch.int32, device=device)
        a = quantize(random_rows(*self.owners.shape, K), "power_of_two", group=self.group)
        self.input = dequantize(*a, group=self.group)
        a[1][self.owners < 0] = torch.nan
        self.a = tuple(part.to(device) for part in a)
        self.b = self.draw_weights()
        self.d = torch.full((*self.owners.shape, N), UNTOUCHED, device=device).bfloat16()

    def draw_weights(self) -> tuple[Tensor, Tensor]:
        """Later checks expect these."""
        if self.type == "fp4":
            values, scales = random_mxfp4(EXPERTS, N, K)
            self.weights = dequantize_mxfp4(values, scales)
            return values.view(torch.int8).to(self.device), scales.float().to(self.device)
        rows, cols = self.block
        values, scales = ops.quantize_weights(
            torch.randn(EXPERTS, N, K), block_n=rows, block_k=cols
        )
        scales = torch.randint(-12, -6, scales.shape).float().exp2()
        self.weights = dequantize(values, scales, rows, cols)
        return values.to(self.device), scales.to(self.device)

    def run(self, **changes: Any) -> Any:
        arguments = {"a": self.a, "b": self.b, "d": self.d, **self.recipes, **changes}
        if self.layout == "masked":
            return deep_gemm.m_grouped_fp8_fp4_gemm_nt_masked(
                masked_m=self.index, expected_m=2, **arguments
            )
        return deep_gemm.m_grouped_fp8_fp4_gemm_nt_contiguous(
            grouped_layout=self.index, use_psum_layout=self.layout == "prefix_sums", **arguments
        )

    def check(self) -> None:
        weights = self.weights[self.owners.clamp_min(0)]
        expected = torch.einsum("...k,...nk->...n", self.input, weights)
        expected[self.owners == ZERO] = 0
        expected[self.owners == KEPT] = UNTOUCHED
        assert_rows_close(self.d, expected, GEMM_TOLERANCE)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.filterwarnings("ignore:moegemm has no tuned kernel")
def test_each_format_serves_each_layout(layout: str, format: str, device: torch.device) -> None:
    p = Problem(layout, format, device)
    assert p.run() is None
    p.check()


@pytest.mark.parametrize("format", ["mxfp8", "fp4"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.filterwarnings("ignore:moegemm has no tuned kernel")
def test_scales_packed_into_words_serve(layout: str, format: str, device: torch.device) -> None:
    p = Problem(layout, format, device)
    a_scales = deep_gemm.get_mn_major_tma_aligned_packed_ue8m0_tensor(p.a[1])
    b_scales = deep_gemm.transform_sf_into_required_layout(p.b[1], N, K, (1, 32), EXPERTS)
    assert a_scales.dtype is b_scales.dtype is torch.int32
    p.run(a=(p.a[0], a_scales), b=(p.b[0], b_scales))
    p.check()


def test_weight_scales_in_words_are_by_default_per_row() -> None:
    p = Problem("masked", "fp8")
    per_row = p.b[1].repeat_interleave(128, dim=1)[:, :N]
    p.run(b=(p.b[0], deep_gemm.get_mn_major_tma_aligned_packed_ue8m0_tensor(per_row)))
    p.check()


def test_words_hold_four_exponents_and_lie_in_aligned_columns() -> None:
    scales = torch.tensor([[1, 2, 4, 0.5, 2**-127], [0, 3, -1, torch.inf, 2.0**127]])
    words = deep_gemm.get_mn_major_tma_aligned_packed_ue8m0_tensor(scales)
    assert (words.long() % 2**32).tolist() == [[0x7E81807F, 0x00], [0xFFFFFF00, 0xFE]]
    assert words.stride() == (1, 4)


@pytest.mark.parametrize(("is_sfa", "rows"), [(True, N), (False, 2)])
def test_block_scales_need_no_transform(is_sfa: bool, rows: int) -> None:
    scales = torch.rand(EXPERTS, rows, 3)
    shape = {"mn": N, "k": K, "recipe": (1, 128, 128), "num_groups": EXPERTS}
    assert deep_gemm.transform_sf_into_required_layout(scales, **shape, is_sfa=is_sfa) is scales
    assert deep_gemm.get_mn_major_tma_aligned_tensor(scales) is scales
    with pytest.raises(MoegemmError, match="sf has shape"):
        deep_gemm.transform_sf_into_required_layout(scales, **shape, is_sfa=not is_sfa)
    with pytest.raises(MoegemmError, match="is_sfa"):
        deep_gemm.transform_sf_into_required_layout(scales, **shape)


@pytest.mark.parametrize("format", ["fp8", "fp4"])
def test_weights_may_be_transposed(format: str, device: torch.device) -> None:
    p = Problem("row_ids", format, device)
    values = p.b[0].mT.contiguous()
    if format == "fp4":
        pairs = p.b[0].view(torch.uint8)
        codes = torch.stack([pairs % 16, pairs // 16], dim=-1).flatten(-2).mT
        values = (codes[..., 0::2] + 16 * codes[..., 1::2]).contiguous().view(torch.int8)
    b = (values, p.b[1].mT.contiguous())
    deep_gemm.m_grouped_fp8_fp4_gemm_nn_contiguous(p.a, b, p.d, p.index, **p.recipes)
    p.check()


def test_fp4_weights_may_be_packed_once(device: torch.device) -> None:
    p = Problem("masked", "fp4", device)
    p.run(b=(ops.pack_mxfp4(p.b[0], p.b[1].to(E8M0)), None))
    p.check()


def test_an_fp4_scale_that_is_no_power_of_two_gives_nan(device: torch.device) -> None:
    p = Problem("masked", "fp4", device)
    p.b[1][2, 5, 1] *= 1.25
    p.run()
    assert p.d.isnan().nonzero().tolist() == [[2, 0, 5]]


def test_a_block_with_one_row_is_zero_below_it(device: torch.device) -> None:
    p = Problem("row_ids", "fp8", device)
    a = ops.quantize(torch.eye(128, 1, device=device).repeat(1, K))
    ids = torch.tensor([0] + [-1] * 127, dtype=torch.int32, device=device)
    d = torch.full((128, N), torch.nan, dtype=torch.bfloat16, device=device)
    deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, p.b, d, ids, ensure_zero_padding=False)
    assert_rows_close(d[0], p.weights[0].sum(-1), GEMM_TOLERANCE)
    assert (d[1:] == 0).all()


def test_prefix_sums_can_do_without_zeros(device: torch.device) -> None:
    p = Problem("prefix_sums", "fp8", device)
    p.run(ensure_zero_padding=False, expected_m_for_psum_layout=1000)
    p.owners[p.owners == ZERO] = KEPT
    p.check()


def test_only_padding_is_zeroed_whatever_the_counts() -> None:
    p = Problem("prefix_sums", "fp8")
    p.a = quantize(torch.ones(24, K))
    for counts in itertools.product((0, 1, 4, 7), repeat=EXPERTS):
        zeros: list[bool] = []
        for expert, count in enumerate(counts):
            p.index[expert] = len(zeros) + count
            zeros += [False] * count + [True] * (-count % ALIGNMENT)
        p.d = torch.full((24, N), UNTOUCHED).bfloat16()
        p.run()
        assert (p.d[: len(zeros)] == 0).all(-1).tolist() == zeros
        assert (p.d[len(zeros) :] == UNTOUCHED).all()


@pytest.mark.parametrize("psum", [False, True])
def test_no_rows_write_nothing(psum: bool, device: torch.device) -> None:
    p = Problem("row_ids", "fp8", device)
    index = p.index.new_zeros(EXPERTS if psum else 0)
    a = (p.a[0][:0], p.a[1][:0])
    deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, p.b, p.d[:0], index, use_psum_layout=psum)
    assert (p.d == UNTOUCHED).all()


def reload_weights(p: Problem) -> None:
    """Through `.data`, as runtimes do, which leaves a tensor's version as it was."""
    for old, new in zip(p.b, p.draw_weights(), strict=True):
        old.data.copy_(new)


@pytest.mark.parametrize("format", ["fp8", "fp4"])
def test_weights_may_change_in_place(format: str, device: torch.device) -> None:
    p = Problem("masked", format, device)
    p.run()
    reload_weights(p)
    p.run()
    p.check()


@pytest.mark.parametrize("format", ["fp8", "fp4"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_graph_follows_weights_and_routing(layout: str, format: str, cuda: torch.device) -> None:
    p = Problem(layout, format, cuda)
    index, graph = p.index.clone(), torch.cuda.CUDAGraph()
    p.index.zero_()
    p.run(d=p.d.clone())
    with torch.cuda.graph(graph):
        p.run()
    p.index.copy_(index)
    reload_weights(p)
    graph.replay()
    p.check()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fp8_calls_compile(layout: str, device: torch.device) -> None:
    p = Problem(layout, "fp8", device)
    eager = p.d.clone()
    p.run(d=eager)
    torch.compile(p.run, fullgraph=True)()
    assert_same_bits(p.d, eager)


def test_the_signal_marks_each_block_that_has_rows(device: torch.device) -> None:
    p = Problem("masked", "fp8", device)
    a = ops.quantize(torch.ones(EXPERTS, 130, K, device=device))
    d = p.d.new_zeros((EXPERTS, 130, N))
    counts, signal = p.index.new_tensor([65, 0, 64]), p.index.new_zeros(10)
    overlap = {"enable_overlap": True, "max_block_n": 160, "signal": signal}
    assert deep_gemm.fp8_m_grouped_gemm_nt_masked(a, p.b, d, counts, 64, **overlap) == (64, 1)
    assert signal.tolist() == [1, 1, 0, 0, 0, 0, 1, 0, 0, 0]
    assert d.any(-1).sum(-1).tolist() == [65, 0, 64]


def test_the_sms_can_be_limited_and_restored(device: torch.device) -> None:
    p, all_sms = Problem("masked", "fp8", device), deep_gemm.get_num_sms()
    with pytest.raises(MoegemmError, match="sm_limit is -1"):
        deep_gemm.set_num_sms(-1)
    deep_gemm.set_num_sms(5)
    limited = deep_gemm.get_num_sms()
    p.run()
    deep_gemm.set_num_sms(all_sms)
    p.check()
    assert (limited, deep_gemm.get_num_sms()) == (min(5, all_sms), all_sms)


def test_the_package_serves_under_deep_gemms_name(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(deep_gemm, "utils", deep_gemm.utils)  # The import replaces it.
    monkeypatch.setitem(sys.modules, "deep_gemm", deep_gemm)
    layout = importlib.import_module("deep_gemm.utils.layout")
    del sys.modules["deep_gemm.utils"], sys.modules["deep_gemm.utils.layout"]
    layout.set_mk_alignment_for_contiguous_layout(32)
    assert deep_gemm.get_m_alignment_for_contiguous_layout() == 32
    assert layout.get_theoretical_mk_alignment_for_contiguous_layout(4096, 8) == 128
    assert layout.get_tma_aligned_size(5, 4) == 8


@pytest.mark.parametrize(
    ("format", "change", "message"),
    [
        ("fp8", lambda p: {"a": (p.a[0].view(torch.int8), p.a[1])}, "a is torch.int8"),
        ("fp8", lambda p: {"a": (p.a[0], p.a[1].int())}, "int32 scales .* needs 1 in a row"),
        ("fp8", lambda p: {"b": (p.b[0], None)}, r"b\[1\] is of type NoneType"),
        ("fp8", lambda p: {"recipe": (128, 128, 128)}, "one row each"),
        ("fp8", lambda p: {"recipe": (1, 128)}, r"recipe is \(1, 128\); expected: 3"),
        ("fp8", lambda p: {"recipe_b": (1, 0)}, r"recipe_b is \(1, 0\)"),
        ("fp8", lambda p: {"recipe_b": (1, 32)}, "weight_scales has shape"),
        ("fp8", lambda p: {"enable_overlap": True}, "signal is of type NoneType"),
        ("fp8", lambda p: {"enable_overlap": True, "signal": p.index[:2]}, "expected: 3 of"),
        ("fp4", lambda p: {"recipe": (1, 1, 32)}, "one or the other"),
        ("fp4", lambda p: {"recipe_b": None}, r"FP4 weights scales per \(128, 128\)"),
        ("fp4", lambda p: {"b": (p.b[0][:, 16:], p.b[1][:, 16:])}, "but d has n=192"),
        ("fp4", lambda p: {"b": (p.b[0][..., 16:], p.b[1][..., 1:])}, "a has k=352"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(
    format: str, change: Callable[[Problem], dict[str, Any]], message: str
) -> None:
    p = Problem("masked", format)
    with pytest.raises(MoegemmError, match=message):
        p.run(**change(p))
    assert (p.d == UNTOUCHED).all()
