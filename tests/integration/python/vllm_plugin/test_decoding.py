"""Few tokens keep 16 bits, and the layer routes them unless vLLM's router has more to do."""

from unittest import mock

import pytest
import torch
from decoding import ask_for_16_bits, assert_near_fp32, batch, outputs
from reference import assert_rows_close
from vllm_layers import FP8, HIDDEN, KINDS, Kind, loaded

from moegemm.serving import compute
from moegemm.vllm import selection

UNGROUPED = {"use_grouped_topk": False, "num_expert_group": None, "topk_group": None}
BIASED = {"scoring_func": "sigmoid", "e_score_correction_bias": True, "routed_scaling_factor": 2.5}
GROUPS = {"num_expert_group": 4, "topk_group": 2}
ROUTERS = {
    "qwen3": UNGROUPED,
    "plain-softmax": UNGROUPED | {"renormalize": False},
    "deepseek-v2": GROUPS | {"renormalize": False, "routed_scaling_factor": 16.0},
    "deepseek-v3": GROUPS | BIASED,
    "minimax": UNGROUPED | BIASED,
    "deepseek-v4": UNGROUPED | BIASED | {"scoring_func": "sqrtsoftplus"},
}


@pytest.fixture
def fast(device, monkeypatch):
    ask_for_16_bits(selection, monkeypatch)


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if not kind.variables])
def test_each_kind_is_near_fp32(name, fast, scored):
    assert_near_fp32(*loaded(KINDS[name]), KINDS[name].options, (1, 16))
    assert scored.called


def test_one_token_keeps_16_bits_by_default(cuda, monkeypatch):
    monkeypatch.delenv("MOEGEMM_PRECISION")
    layer, checkpoint = loaded(Kind(FP8))
    assert_near_fp32(layer, checkpoint, layer.recipe.options, (1,))


@pytest.mark.parametrize("name", ROUTERS)
def test_the_layer_routes_as_vllm_does(name, fast, scored, device):
    if name == "deepseek-v4" and device.type == "cpu":
        pytest.skip("vLLM has this router only in a build for the CPU")
    layer, checkpoint = loaded(Kind(FP8), num_experts=16, top_k=3, **ROUTERS[name])
    if (bias := layer.experts.e_score_correction_bias) is not None:
        bias.normal_(std=0.2)
    assert_near_fp32(layer, checkpoint, layer.recipe.options)
    assert scored.called


def test_a_models_own_ids_are_near_fp32_too(fast, scored):
    def lowest(hidden_states, gating_output, topk, renormalize):
        weights, ids = gating_output.softmax(-1).topk(topk, largest=False)
        return weights, ids.int()

    layer, checkpoint = loaded(Kind(FP8), custom_routing_function=lowest, **UNGROUPED)
    assert_near_fp32(layer, checkpoint, layer.recipe.options)
    assert not scored.called


def test_a_shared_expert_is_added(fast, scored, device):
    shared = torch.nn.Linear(HIDDEN, HIDDEN, dtype=torch.bfloat16, device=device)
    (both, _), (routed, _) = loaded(Kind(FP8), shared_experts=shared), loaded(Kind(FP8))
    for input, ids, weights, output in outputs(both, 2):
        alone = routed.experts.forward_modular(input, weights, ids)
        assert_rows_close(output, alone + shared(input), 0.01)
    assert scored.called


@pytest.mark.parametrize(("overlaps", "precision"), [(True, "quantized"), (False, "fastest")])
def test_a_shared_expert_on_a_second_stream_is_left_room(overlaps, precision, scored, monkeypatch):
    monkeypatch.delenv("MOEGEMM_PRECISION", raising=False)
    layer, _ = loaded(Kind(FP8))
    monkeypatch.setattr(layer.runner, "_shared_experts", mock.Mock())
    with mock.patch.object(compute, "routed_layer", wraps=compute.routed_layer) as routed:
        input, logits = batch(layer, 1)
        layer.runner._apply_quant_method(input, logits, input, shared_experts_overlapping=overlaps)
    (call,) = (routed if overlaps else scored).call_args_list
    assert call.args[5].precision == precision


def test_recorded_routing_is_vllms(fast, scored):
    layer, _ = loaded(Kind(FP8))
    layer.runner.router.set_capture_fn(record := mock.Mock())
    layer(*(inputs := batch(layer, 2)))
    assert torch.equal(record.call_args.args[0], layer.route(*inputs)[0])
    assert not scored.called


def test_so_is_the_load_balancers(fast, scored, monkeypatch):
    layer, checkpoint = loaded(Kind(FP8))
    router = layer.runner.router
    router.eplb_state = mock.Mock()
    monkeypatch.setattr(router, "_apply_eplb_mapping", lambda ids: layer.routed_experts - 1 - ids)
    assert_near_fp32(layer, checkpoint, layer.recipe.options, (2,))
    assert not scored.called


@pytest.mark.parametrize(("tokens", "takes_logits"), [(16, True), (17, False)])
def test_which_batches_the_layer_routes(tokens, takes_logits, scored, device, monkeypatch):
    monkeypatch.delenv("MOEGEMM_PRECISION", raising=False)
    layer, _ = loaded(Kind(FP8))
    layer(*batch(layer, tokens))
    assert (layer.recipe.options.precision, scored.called) == ("fastest", takes_logits)


def test_padding_that_vllm_marks_gets_no_expert(fast, scored, device):
    layer, _ = loaded(Kind(FP8))
    inputs = batch(layer, 4)
    whole = layer(*inputs).clone()
    layer.padding = torch.tensor([False, False, False, True], device=device)
    padded = layer(*inputs)
    assert_rows_close(padded[:3], whole[:3], 0.005)
    assert scored.called
    assert not padded[3].any()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("MOEGEMM_PRECISION", "quantized"),
        ("VLLM_STRICT_QUANT_SCHEME", "1"),
        ("VLLM_BATCH_INVARIANT", "1"),
    ],
)
def test_a_user_can_keep_one_formula(variable, value, scored, device, monkeypatch):
    monkeypatch.delenv("MOEGEMM_PRECISION", raising=False)
    monkeypatch.setenv(variable, value)
    layer, _ = loaded(Kind(FP8))
    layer(*batch(layer, 1))
    assert (layer.recipe.options.precision, scored.called) == ("quantized", False)


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("MOEGEMM_PRECISION", "fp8")
    with pytest.raises(ValueError, match="MOEGEMM_PRECISION is 'fp8'; allowed: fastest, quantized"):
        Kind(FP8).layer()
