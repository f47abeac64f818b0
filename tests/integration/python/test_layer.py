"""The layer ops, called eagerly."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import reference
import torch
from reference import (
    LAYER_TOLERANCE,
    assert_layer_close,
    assert_rows_close,
    assert_same_bits,
    random_experts,
    random_routing,
    random_rows,
)
from torch import Tensor

from moegemm import MoegemmError, abi, ops
from moegemm.ops import LayerOptions, Weights, devices, launch_cache

TOKENS, EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 9, 4, 2, 256, 128


def routed(device: torch.device | str = "cpu", bias: bool = False, tokens: int = TOKENS) -> dict:
    """The arguments of a routed layer, in order."""
    ids, weights = random_routing(tokens, EXPERTS, TOP_K, device)
    w13, w2 = random_experts(EXPERTS, HIDDEN, INTERMEDIATE, device, bias)
    input = random_rows(tokens, HIDDEN, device=device)
    return {"input": input, "topk_ids": ids, "topk_weights": weights, "w13": w13, "w2": w2}


@pytest.mark.parametrize(
    "options",
    [
        LayerOptions(),
        LayerOptions("clamped_silu", 0.5, scale_rounding="power_of_two"),
        LayerOptions("gpt_oss", 1.0, 3.0, gate_order="alternating", batch_invariant=True),
        LayerOptions("clamped_silu", 1.0, 3.0, activation_offset=-0.5, weighting="before_w2"),
        LayerOptions("capped_silu", 0.5),
        LayerOptions("gelu"),
        LayerOptions("gelu_tanh", gate_order="alternating"),
        LayerOptions("squared_relu", gate_order="none"),
        LayerOptions("situ", 0.7, activation_up_limit=1.5),
    ],
    ids=lambda options: options.activation,
)
@pytest.mark.parametrize("bias", [False, True])
def test_a_routed_layer_follows_its_options(options, bias, device):
    layer = routed(device)
    weights = random_experts(EXPERTS, HIDDEN, INTERMEDIATE, device, bias, options.w13_parts)
    layer["w13"], layer["w2"] = weights
    expected = reference.routed_layer(*layer.values(), options)
    assert_layer_close(ops.routed_layer(**layer, options=options), expected)


def test_the_tolerance_catches_a_swap_a_missing_clamp_a_dropped_expert_and_one_wrong_value():
    input, ids, weights, w13, w2 = routed().values()
    options = LayerOptions("clamped_silu", 0.5)
    output = ops.routed_layer(input, ids, weights, w13, w2, options)
    swapped = Weights(w13.data.float().roll(INTERMEDIATE, 1), w13.scales.roll(1, 1))
    for wrong in (
        reference.routed_layer(input, ids, weights, swapped, w2, options),
        reference.routed_layer(input, ids, weights, w13, w2),
        reference.routed_layer(input, ids.masked_fill(ids == 1, -1), weights, w13, w2, options),
        torch.full(output.shape, torch.nan),
        output.float().index_put(
            (torch.tensor(0), output[0].argmax()), 1.05 * output[0].max().float()
        ),
    ):
        with pytest.raises(AssertionError):
            assert_layer_close(output, wrong)


def test_weighting_before_w2_changes_only_roundings(device):
    layer = routed(device)
    before = ops.routed_layer(**layer, options=LayerOptions(weighting="before_w2"))
    assert not torch.equal(before, ops.routed_layer(**layer))
    assert_rows_close(before, reference.routed_layer(*layer.values()), LAYER_TOLERANCE)


def test_other_types_serve(device):
    input, ids, weights, w13, w2 = routed(device).values()
    layer = (input.half(), ids.int(), weights.bfloat16(), w13, w2)
    output = ops.routed_layer(*layer)
    assert output.dtype == torch.float16
    assert_layer_close(output, reference.routed_layer(*layer))


@pytest.mark.parametrize("dtype", [reference.E4M3, torch.int8])
@pytest.mark.parametrize(
    ("scale_type", "group", "block_n", "block_k"),
    [
        (reference.E8M0, 128, 128, 128),
        (torch.bfloat16, 64, 1, ops.WHOLE),
        (torch.float16, 64, 64, 64),
        (torch.float32, 32, 32, 32),
        (torch.float32, ops.WHOLE, ops.WHOLE, ops.WHOLE),
    ],
)
def test_weight_types_and_groupings_serve(scale_type, group, block_n, block_k, dtype, device):
    layer = routed(device)
    for name in ("w13", "w2"):
        matrices = random_rows(*layer[name].data.shape) / 16
        data, scales = ops.quantize_weights(matrices, dtype=dtype, block_n=block_n, block_k=block_k)
        layer[name] = Weights(data.to(device), scales.to(scale_type).to(device))
    options = LayerOptions(input_group=group, weight_block_n=block_n, weight_block_k=block_k)
    expected = reference.routed_layer(*layer.values(), options)
    assert_layer_close(ops.routed_layer(**layer, options=options), expected)


@pytest.mark.parametrize("intermediate", [96, 128])
def test_packed_weights_serve(intermediate, device):
    input, ids, weights, *_ = routed(device).values()
    packed, plain = reference.random_packed_experts(EXPERTS, HIDDEN, intermediate, device)
    options = LayerOptions("clamped_silu", 1.0, intermediate=intermediate)
    expected = reference.routed_layer(input, ids, weights, *plain, options)
    output = ops.routed_layer(input, ids, weights, *packed, options)
    assert_layer_close(output, expected)
    for wrong, message in ((0, "intermediate is 0; uint8 weights"), (256, "w13 has shape")):
        with pytest.raises(MoegemmError, match=message):
            ops.routed_layer(input, ids, weights, *packed, LayerOptions(intermediate=wrong))


def test_static_scales_quantize_each_gemms_input(device):
    def linear(rows: Tensor, scale: Tensor, weights: Weights) -> Tensor:
        rounded = reference.round_to(reference.E4M3, rows.cpu().float() / scale).double() * scale
        return (rounded @ reference.dequantize(*weights[:2], 128)[0].T).bfloat16().float()

    w13, w2 = random_experts(1, HIDDEN, INTERMEDIATE, device)
    rows = random_rows(1, TOKENS, HIDDEN, device=device)
    first, second = torch.tensor(0.002), torch.tensor(0.005)  # Small enough to clamp.
    gate, up = linear(rows, first, w13).chunk(2, dim=-1)
    expected = linear(torch.nn.functional.silu(gate) * up, second, w2)
    counts = torch.tensor([TOKENS], dtype=torch.int32, device=device)
    scales = {"input_scales": first.to(device), "activation_scale": second.to(device)}
    options = LayerOptions(input_group=ops.PER_TENSOR)
    output = ops.masked_layer(rows, counts, w13, w2, options, **scales)
    assert_layer_close(output, expected)


def test_quantized_input_gives_the_same_bits(device):
    layer = routed(device)
    options = LayerOptions(batch_invariant=True)
    values, scales = ops.quantize(layer["input"])
    given = layer | {"input": values, "input_scales": scales.T.contiguous().T}
    assert_same_bits(
        ops.routed_layer(**given, options=options), ops.routed_layer(**layer, options=options)
    )


def test_foreign_ids_are_skipped(device):
    layer = routed(device)
    layer["topk_ids"], _ = random_routing(TOKENS, 8, TOP_K, device)
    input, ids, *rest = layer.values()
    expected = reference.routed_layer(input, ids - 3, *rest)
    assert_layer_close(ops.routed_layer(**layer, first_expert=3), expected)
    expert_map = torch.tensor([-1, 3, -1, 0, 1, -1, 2, -1], dtype=torch.int32, device=device)
    expected = reference.routed_layer(input, expert_map[ids], *rest)
    assert_layer_close(ops.routed_layer(**layer, expert_map=expert_map), expected)


def test_the_output_may_replace_the_addend(device):
    layer = routed(device)
    shared = random_rows(TOKENS, 2 * HIDDEN, device=device)[:, :HIDDEN]
    expected = reference.routed_layer(*layer.values()) + shared.cpu()
    ops.routed_layer(**layer, addend=shared, out=shared)
    assert_layer_close(shared, expected)


def test_a_dirty_workspace_of_the_callers_serves(device):
    layer = routed(device)
    workspace = torch.full((1 << 25,), torch.nan, device=device)
    assert_same_bits(ops.routed_layer(**layer, workspace=workspace), ops.routed_layer(**layer))
    assert not workspace.isnan().all()


def test_no_tokens_give_no_rows(device):
    assert ops.routed_layer(**routed(device, tokens=0)).shape == (0, HIDDEN)


@pytest.mark.parametrize("quantized", [False, True])
def test_a_masked_layer_fills_the_live_rows(quantized, device):
    counts = [3, 0, 9, 1]
    w13, w2 = random_experts(EXPERTS, HIDDEN, INTERMEDIATE, device, bias=True)
    rows = random_rows(EXPERTS, TOKENS, HIDDEN, device=device)
    out = torch.ones_like(rows)
    expected = torch.ones(rows.shape)
    for index, count in enumerate(counts):
        expected[index, :count] = reference.expert(rows[index], index, w13, w2)[:count]
        rows[index, count:] = torch.nan
    input, scales = ops.quantize(rows) if quantized else (rows, None)
    scales = scales.mT.contiguous().mT if quantized else None  # As DeepEP lays them out.
    counts = torch.tensor(counts, dtype=torch.int32, device=device)
    status = torch.zeros(1, dtype=torch.int32, device=device)
    layer = {"input_scales": scales, "out": out, "status": status}
    ops.masked_layer(input, counts, w13, w2, max_live_rows=13, **layer)
    assert_layer_close(out, expected)
    assert status.item() == 0
    ops.masked_layer(input, counts, w13, w2, max_live_rows=12, **layer)
    assert status.item() == abi.DEVICE_CLAMPED
    assert out.isnan().all(-1).nonzero().tolist() == [[3, 0]]


def test_a_bound_on_local_rows_keeps_them_all_or_makes_nan_of_a_token(device):
    layer, options = routed(device), LayerOptions(batch_invariant=True)
    layer |= {"options": options, "first_expert": 2}
    rows = int((layer["topk_ids"] >= 2).sum())
    assert_same_bits(ops.routed_layer(**layer, max_live_rows=rows), ops.routed_layer(**layer))
    assert ops.routed_layer(**layer, max_live_rows=rows - 1).isnan().sum() == HIDDEN


def test_numpys_numbers_serve_as_settings():
    layer = routed()
    options = LayerOptions("clamped_silu", np.float32(0.5), batch_invariant=np.True_)
    given = ops.routed_layer(**layer, options=options, expected_rows=np.int64(3))
    assert_same_bits(given, ops.routed_layer(**layer, options=LayerOptions("clamped_silu", 0.5)))


def test_flushing_subnormals_changes_no_weight(request):
    input, ids, weights, *_ = routed().values()
    packed, _ = reference.random_packed_experts(EXPERTS, HIDDEN, INTERMEDIATE, "cpu")
    layer = (input, ids, weights, *packed, LayerOptions(intermediate=INTERMEDIATE))
    expected = ops.routed_layer(*layer)
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    torch.set_flush_denormal(True)
    assert_same_bits(ops.routed_layer(*layer), expected)
    assert torch.tensor(1e-40) * 1 == 0


def test_rising_token_counts_reserve_at_most_twice_the_peak(cuda):
    layer = routed(cuda, tokens=1 << 17)
    out = torch.empty_like(layer["input"])
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    with torch.cuda.stream(torch.cuda.Stream()):
        for tokens in sorted({devices.bucket(count) for count in range(1, len(out), 61)}):
            rows = {name: layer[name][:tokens] for name in ("input", "topk_ids", "topk_weights")}
            ops.routed_layer(**layer | rows, out=out[:tokens])
    torch.cuda.synchronize()
    peak, rounding = torch.cuda.max_memory_allocated() - allocated, 32 << 20
    assert torch.cuda.memory_reserved() - reserved <= 2 * peak + rounding


def test_the_simt_kernel_comes_with_a_warning(cuda):
    layer = routed(cuda)
    for name in ("w13", "w2"):
        layer[name] = Weights(*ops.quantize_weights(layer[name].data.float(), block_k=16))
    with pytest.warns(UserWarning, match="no tuned kernel"):
        ops.routed_layer(**layer, options=LayerOptions(weight_block_k=16))


def test_a_repeated_call_reads_no_forms(device):
    layer = routed(device)
    expected = ops.routed_layer(**layer)
    with mock.patch.object(launch_cache, "forms", side_effect=AssertionError):
        assert_same_bits(ops.routed_layer(**layer | {"input": layer["input"].clone()}), expected)


@pytest.mark.parametrize("guards", [launch_cache._TensorGuards, None], ids=["guards", "none"])
def test_a_tensor_that_changes_in_place_is_read_again(guards, device, monkeypatch):
    monkeypatch.setattr(launch_cache, "_TensorGuards", guards)
    ops.configure()  # Forgets every guard.
    layer = routed(device)
    expected = ops.routed_layer(**layer)
    scales = layer["w13"].scales
    scales.data = scales.mT.contiguous().mT
    assert_same_bits(ops.routed_layer(**layer), expected)
    scales.resize_(EXPERTS, 1, 2)
    with pytest.raises(MoegemmError, match=r"w13\.scales has shape"):
        ops.routed_layer(**layer)


def test_a_tensor_on_the_host_is_refused_after_a_good_call(cuda):
    layer = routed(cuda)
    ops.routed_layer(**layer)
    with pytest.raises(MoegemmError, match="topk_ids is on cpu"):
        ops.routed_layer(**layer | {"topk_ids": layer["topk_ids"].cpu()})


def test_threads_share_a_plan():
    layer = routed()
    rows = [random_rows(TOKENS, HIDDEN + padding)[:, :HIDDEN] for padding in (0, 16) * 8]
    inputs = [layer | {"input": input} for input in rows]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda given: ops.routed_layer(**given), inputs))
    for output, given in zip(outputs, inputs, strict=True):
        assert_same_bits(output, ops.routed_layer(**given))


def test_buckets_are_few_and_close():
    buckets = {count: devices.bucket(count) for count in range(8193)}
    assert all(count <= bucket <= 1.25 * count for count, bucket in buckets.items())
    assert len(set(buckets.values())) < 50


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("input", Tensor.float, "input_type is 4"),
        ("input", lambda t: t[None], r"expected: \[tokens, hidden\]"),
        ("input", lambda t: t[:, :128], r"input has shape \[9, 128\]; expected: \[9, 256\]"),
        ("input", lambda t: t.to(torch.float8_e4m3fn), "input_scales"),
        ("input_scales", lambda _: torch.ones(TOKENS, 2), "input_scales.*not quantized"),
        ("topk_ids", Tensor.float, "id_type"),
        ("topk_ids", lambda t: t[1:], "topk_ids has shape"),
        ("topk_ids", lambda t: t.repeat(1, 2)[:, :2], "topk_ids has strides"),
        ("topk_weights", lambda t: t[:, :1], "topk_weights has shape"),
        ("topk_weights", lambda t: t.to("meta"), "topk_weights is on meta"),
        ("w13", lambda w: w._replace(data=w.data[:, :128]), r"expected: \[4, 256, 256\]"),
        ("w13", lambda w: w._replace(data=w.data.bfloat16()), "w2 has type"),
        ("w13", lambda w: w._replace(bias=torch.ones(4, 128)), r"w13.bias has shape \[4, 128\]"),
        ("w2", lambda w: w._replace(scales=w.scales.mT), "w2.scales has shape"),
        ("w2", lambda w: w._replace(scales=None), "w2.scales is None"),
        ("activation_scale", lambda _: torch.ones(1), "activation_scale.*computes its scales"),
        ("activation_scale", lambda _: torch.ones(0), "expected: one element"),
        ("activation_scale", lambda _: torch.ones(1).half(), "activation_scale has type"),
        ("options", lambda _: LayerOptions(intermediate=64), r"expected: \[4, 128, 256\]"),
        ("options", lambda _: LayerOptions(input_group=48), "input_group is 48"),
        ("options", lambda _: LayerOptions(weight_block_n=1), "w13.scales has shape"),
        ("expert_map", lambda _: torch.arange(4), "expert_map has type"),
        ("expert_map", lambda _: torch.zeros(0).int(), "expert_map has shape"),
        ("addend", lambda _: torch.ones(TOKENS, HIDDEN), "addend has type"),
        ("w13", lambda w: w.data, "w13 is of type Tensor; expected: Weights"),
        ("input", Tensor.tolist, "input is of type list; expected: Tensor"),
        ("topk_ids", Tensor.tolist, "topk_ids is of type list; expected: Tensor"),
        ("first_expert", lambda _: 2**64, "first_expert is 18446744073709551616, which does not"),
        ("expected_rows", lambda _: 2.5, "expected_rows is 2.5; expected: int"),
        ("expected_rows", lambda _: [2], r"expected_rows is \[2\]; expected: int"),
        ("options", lambda _: LayerOptions(input_group=2**32 + 128), "input_group is 4294967424"),
        ("workspace", lambda _: torch.ones(4), "workspace_bytes is 16"),
        ("workspace", lambda _: torch.ones(0), "workspace_bytes is 0"),
        ("options", lambda _: LayerOptions("relu"), "allowed: silu, clamped_silu, gpt_oss"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(name, spoil, message):
    layer = routed()
    out = torch.ones(TOKENS, HIDDEN, dtype=torch.bfloat16)
    ops.routed_layer(**layer)  # What was kept from a good call must not let a bad one pass.
    with pytest.raises(MoegemmError, match=message):
        ops.routed_layer(**layer | {name: spoil(layer.get(name))}, out=out)
    assert (out == 1).all()
