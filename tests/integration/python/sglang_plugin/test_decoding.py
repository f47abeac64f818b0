"""Few tokens keep 16 bits, and the layer routes them unless SGLang's router has more to do."""

from unittest import mock

import pytest
import torch
from decoding import ask_for_16_bits, assert_near_fp32, batch
from reference import assert_same_bits
from sglang.srt.layers.moe import topk
from sglang.srt.runtime_context import get_exec
from sglang_layers import KINDS, Block

from moegemm.sglang import selection

GROUPS = {"use_grouped_topk": True, "num_expert_group": 4, "topk_group": 2}
SIZES = {"num_experts": 16, "top_k": 3}
SCALED = SIZES | {"routed_scaling_factor": 2.5}
SHARED = SCALED | {"num_experts": 17, "top_k": 4, "num_fused_shared_experts": 1}
# Each is the arguments of a router, whether it has a bias, and those of its experts.
ROUTERS = {
    "qwen3": ({}, False, SIZES),
    "plain-softmax": ({"renormalize": False}, False, SIZES),
    "deepseek-v2": (GROUPS | {"renormalize": False}, False, SCALED),
    "deepseek-v3": (GROUPS, True, SCALED),
    "deepseek-v3-shared": (GROUPS, True, SHARED),
    "minimax": ({"scoring_func": "sigmoid"}, True, SCALED),
    "deepseek-v4": ({"scoring_func": "sqrtsoftplus"}, True, SCALED),
}


@pytest.fixture
def fast(device, monkeypatch):
    ask_for_16_bits(selection, monkeypatch)


@pytest.fixture
def block(device, start, monkeypatch):
    monkeypatch.delenv("MOEGEMM_PRECISION", raising=False)
    start()
    return Block(KINDS["fp8-block"]).loaded()


def assert_block_near_fp32(block, *counts):
    assert_near_fp32(block, block.checkpoint(), block.kind.options, *counts)


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.weights])
def test_each_kind_is_near_fp32(name, fast, scored, start):
    start(**KINDS[name].server)
    assert_block_near_fp32(Block(KINDS[name]).loaded(), (1, 16))
    assert scored.called


@pytest.mark.parametrize(
    ("name", "server"), [("kimi-k3", {}), ("v4", {"flashinfer_mxfp4_moe_precision": "bf16"})]
)
def test_mxfp4_for_16_bit_inputs_keeps_them_in_any_batch(name, server, device, start):
    start(**server)
    assert_block_near_fp32(Block(KINDS[name]).loaded(), (1, 20))


@pytest.mark.parametrize("name", ROUTERS)
def test_the_layer_routes_as_sglang_does(name, fast, scored, start, device):
    start()
    router, has_bias, experts = ROUTERS[name]
    if has_bias:
        router = router | {"correction_bias": 0.2 * torch.randn(16).to(device)}
    assert_block_near_fp32(Block(KINDS["fp8-block"], router, **experts).loaded())
    assert scored.called


def test_a_models_own_ids_are_near_fp32_too(fast, scored, start):
    def lowest(hidden_states, gating_output, topk, renormalize):
        weights, ids = gating_output.softmax(-1).topk(topk, largest=False)
        return weights, ids.int()

    start()
    assert_block_near_fp32(Block(KINDS["fp8-block"], {"custom_routing_function": lowest}).loaded())
    assert not scored.called


@pytest.mark.parametrize(
    "read",
    [
        lambda chosen: chosen.topk_weights,
        lambda chosen: chosen[0],
        lambda chosen: next(iter(chosen)),
        lambda chosen: chosen._replace(router_logits=None).topk_weights,
    ],
)
def test_a_model_that_changes_the_routing_is_obeyed(read, block, scored):
    input, chosen = block.batch(2)
    assert topk.TopKOutputChecker.format_is_standard(chosen)
    read(chosen).zero_()
    assert_same_bits(block.experts(input, chosen), torch.zeros_like(input))
    assert not scored.called


def test_recorded_routing_is_sglangs(block, scored):
    inputs = batch(block, 2)
    with mock.patch.object(topk, "get_global_experts_capturer") as capturer:
        block(*inputs)
    assert torch.equal(capturer().capture.call_args.kwargs["topk_indices"], block.route(*inputs)[0])
    with (
        get_exec().moe.override(expert_distribution_recorder_mode="stat"),
        mock.patch.object(topk, "get_global_expert_distribution_recorder") as recorder,
    ):
        recorder().get_current_pass_count_buffer.return_value = None
        block(*inputs)
    recorder().on_select_experts.assert_called_once()
    assert not scored.called


def test_padding_that_sglang_marks_gets_no_expert(block, device):
    input, logits = batch(block, 4)
    live = torch.tensor(3, dtype=torch.int32, device=device)
    output = block.experts(input, block.topk(input, logits, num_token_non_padded=live))
    assert output.any(1).tolist() == [True, True, True, False]


@pytest.mark.parametrize(("tokens", "takes_logits"), [(16, True), (17, False)])
def test_which_batches_the_layer_routes(tokens, takes_logits, block, scored):
    block(*batch(block, tokens))
    assert (block.recipe.options.precision, scored.called) == ("fastest", takes_logits)


@pytest.mark.parametrize(("word", "deterministic"), [("quantized", False), ("fastest", True)])
def test_a_user_can_keep_one_formula(word, deterministic, scored, device, start, monkeypatch):
    monkeypatch.setenv("MOEGEMM_PRECISION", word)
    start(enable_deterministic_inference=deterministic)
    block = Block(KINDS["fp8-block"]).loaded()
    block(*batch(block, 1))
    assert (block.recipe.options.precision, scored.called) == ("quantized", False)
