"""SGLang's own layer, loader and router, in every kind of checkpoint and with every activation."""

import pytest
import torch
from decoding import assert_near_fp32, outputs
from reference import WIDENING, activate, assert_layer_close, assert_rows_close, assert_same_bits
from sglang.kernels.ops.quantization.awq_triton import awq_dequantize_decomposition
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang_layers import EXPERTS, KINDS, KINDS_OF_16_BITS, TOKENS, TOP_K, Block

from moegemm import MoegemmError
from moegemm.bench.checkpoint import DOWN, UP
from moegemm.ops import LayerOptions

GPT_OSS = {"gemm1_alpha": 3.0, "gemm1_clamp_limit": 0.5}
ALTERNATING, STACKED = (
    LayerOptions("gpt_oss", 0.5, 3.0, order) for order in ("alternating", "stacked")
)
CAPPED = LayerOptions("capped_silu", 0.5)
ACTIVATIONS = [
    ({"swiglu_limit": 0.5}, LayerOptions("clamped_silu", 0.5)),
    ({"gemm1_clamp_limit": 0.5}, CAPPED),
    (GPT_OSS, ALTERNATING),
    (GPT_OSS | {"gemm1_beta": 1.0, "gate_up_interleaved": False}, STACKED),
    ({"activation": "situ"}, LayerOptions("situ", 4.0)),
    ({"activation": "gelu"}, LayerOptions("gelu")),
    ({"activation": "gelu_tanh"}, LayerOptions("gelu_tanh")),
    ({"is_gated": False}, LayerOptions(gate_order="none")),
    ({"is_gated": False, "activation": "gelu"}, LayerOptions("gelu", gate_order="none")),
    ({"is_gated": False, "activation": "relu2"}, LayerOptions("squared_relu", gate_order="none")),
]


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_runs_as_its_checkpoint_asks(name, device, start):
    start(**KINDS[name].server)
    kind, on_gpu = KINDS[name], device.type == "cuda"
    width = kind.arguments.get("intermediate_size", 256) + WIDENING * on_gpu
    block = Block(kind, intermediate_size=width).loaded()
    for tokens in (1, TOKENS, *[700] * on_gpu):
        for input, ids, weights, output in outputs(block, tokens):
            routing = StandardTopKOutput(weights, ids, None)
            assert_layer_close(output, block.expected(input, routing))


@pytest.mark.parametrize("name", KINDS_OF_16_BITS)
def test_each_kind_for_16_bit_inputs_is_near_fp32(name, device, start):
    start()
    block = Block(kind := KINDS_OF_16_BITS[name]).loaded()
    assert (block.recipe.stored, str(block.recipe.inputs)) == (kind.weights, "16-bit inputs")
    options = kind.options._replace(intermediate=block.intermediate)
    assert_near_fp32(block, block.checkpoint(), options, (1, 40))


def test_the_tests_pack_awq_as_sglang_reads_it(device, start):
    start()
    block = Block(KINDS_OF_16_BITS["awq"])
    checkpoint = block.checkpoint()
    stored = block.stored(checkpoint, 0, DOWN)
    read = awq_dequantize_decomposition(
        stored["qweight"], stored["scales"].float(), stored["qzeros"]
    )
    assert torch.equal(read.T, checkpoint.matrix(checkpoint.projection(0, DOWN)))


def test_scales_of_integers_are_never_rounded(device, start):
    start()
    block = Block(KINDS_OF_16_BITS["int4"])
    with pytest.raises(MoegemmError, match=r"weight_scale is torch.float16.*would round.*--dtype"):
        block.load(block.checkpoint()._replace(scale_dtype=torch.float16))


def test_gate_and_up_in_different_groups_stop_the_load(device, start, monkeypatch):
    start()
    block = Block(KINDS_OF_16_BITS["gptq-desc-act"])
    stored = block.stored

    def with_up_apart(checkpoint, expert, shard):
        return stored(checkpoint._replace(seed=int(shard == UP)), expert, shard)

    monkeypatch.setattr(block, "stored", with_up_apart)
    with pytest.raises(MoegemmError, match=r"layers\.0\.mlp\.experts, since .* different g_idx"):
        block.loaded()
    monkeypatch.setattr(block, "stored", stored)
    assert_near_fp32(block.loaded(), block.checkpoint(), block.kind.options, (1,))


@pytest.mark.parametrize(("arguments", "options"), ACTIVATIONS, ids=str)
@pytest.mark.parametrize("name", ["fp8-block", "modelopt"])
def test_activations_reach_the_layer(name, arguments, options, device, start):
    start()
    block = Block(KINDS[name]._replace(options=options), **arguments).loaded()
    input, routing = block.batch()
    assert_layer_close(block.experts(8 * input, routing), block.expected(8 * input, routing))


@pytest.mark.parametrize(
    ("function", "parameters", "options"),
    [
        (fused_moe.swiglu_gpt_oss_sigmoid_alpha, (3.0, 0.5), ALTERNATING),
        (fused_moe.swiglu_no_interleaved_with_alpha_and_limit, (3.0, 0.5), STACKED),
        (fused_moe._swiglu_silu_clamp_mul, (0.5,), CAPPED),
    ],
)
def test_the_reference_agrees_with_sglangs_own_activations(function, parameters, options):
    gate_up = 3 * torch.randn(TOKENS, 128)
    with torch.compiler.set_stance("force_eager"):
        assert_rows_close(activate(gate_up, options), function(gate_up, *parameters), 1e-6)


def test_routed_scaling_counts_once_and_a_shared_expert_is_a_further_slot(device, start):
    start()
    shared = {"num_experts": EXPERTS + 1, "top_k": TOP_K + 1, "num_fused_shared_experts": 1}
    block = Block(KINDS["fp8-block"], routed_scaling_factor=2.5, **shared).loaded()
    assert not block.experts.should_fuse_routed_scaling_factor_in_topk
    input, routing = block.batch()
    routing.topk_ids[:, -1], routing.topk_weights[:, -1] = EXPERTS, 1 / 2.5
    assert_layer_close(block.experts(input, routing), 2.5 * block.expected(input, routing))


def test_router_weights_on_the_input_count_once(device, start):
    start()
    block = Block(KINDS["fp8-block"], top_k=1, apply_router_weight_on_input=True).loaded()
    input, routing = block.batch()
    weights = routing.topk_weights
    assert weights.max() < 0.9
    expected = block.expected(input * weights.bfloat16(), routing._replace(topk_weights=weights**0))
    assert_layer_close(block.experts(input, routing), expected)


def test_padding_gives_zeros_and_no_tokens_give_no_rows(device, start):
    start()
    block = Block(KINDS["fp8-block"]).loaded()
    input, routing = block.batch()
    routing.topk_ids[-2:] = -1
    assert_layer_close(block.experts(input, routing), block.expected(input, routing))
    nothing = block.topk.empty_topk_output(device)
    assert block.experts(input[:0], nothing).shape == input[:0].shape


def test_in_deterministic_mode_a_token_has_the_same_bits_in_any_batch(device, start):
    start(enable_deterministic_inference=True)
    block = Block(KINDS["fp8-block"]).loaded()
    assert block.experts.moegemm_verdict.options.batch_invariant
    input, routing = block.batch(300)
    first = type(routing)(*(tensor[:1] for tensor in routing))
    assert_same_bits(block.experts(input[:1], first), block.experts(input, routing)[:1])
