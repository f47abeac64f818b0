"""Each kind of checkpoint and each rank's share has a tuned kernel, at the precision asked for."""

import pytest
from modelled_h100 import modelled_context
from vllm_layers import FP8, KINDS, KINDS_OF_16_BITS, V4, Kind

from moegemm.bench.presets import PRESETS, QUANTIZATIONS
from moegemm.checkpoints import UNQUANTIZED
from moegemm.serving.summary import verdict_on


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_has_a_tuned_kernel(name, monkeypatch):
    kind = KINDS[name]
    for variable, value in kind.variables.items():
        monkeypatch.setenv(variable, value)
    options = kind.layer().recipe.options
    assert options.input_group == (kind.options.input_group or 128)
    assert options.scale_rounding == kind.options.scale_rounding


@pytest.mark.parametrize("name", KINDS_OF_16_BITS)
def test_so_has_each_kind_with_16_bit_inputs(name):
    assert KINDS_OF_16_BITS[name].layer().recipe.options.precision == "unquantized"


@pytest.mark.parametrize(
    ("preset", "weights", "ranks", "share"),
    [
        ("k25", "int4", 8, 256),
        ("glm52", "nvfp4", 8, 256),
        ("minimax-m3", "mxfp8", 4, 768),
        ("nemotron", "nvfp4", 4, 480),  # From 464.
    ],
)
def test_so_have_these_shares(preset, weights, ranks, share):
    layer = Kind(QUANTIZATIONS[weights]).layer(**PRESETS[preset].arguments, tp_size=ranks)
    assert layer.recipe.options.intermediate == share


@pytest.mark.parametrize("method", ["fp8", "fp8_per_tensor", "fp8_per_channel", "fp8_per_block"])
def test_so_has_on_line_quantization(method):
    assert Kind(None, engine={"quantization": method}).layer().recipe.weights.type == "FP8"


@pytest.mark.parametrize(
    ("preset", "ranks", "share", "block"),
    [
        ("qwen235b", 8, 192, 64),
        ("qwen235b", 16, 96, 32),
        ("qwen-next", 2, 320, 64),
        ("v3", 8, 256, 128),
    ],
)
def test_a_share_of_block_fp8_is_not_padded(preset, ranks, share, block):
    layer = Kind(FP8).layer(**PRESETS[preset].arguments, tp_size=ranks)
    assert layer.recipe.weights.block == (block, block)
    assert layer.experts.w2_weight.shape[1:] == (PRESETS[preset].sizes[2], share)


@pytest.mark.parametrize(("ranks", "share"), [(1, 2880), (2, 1440), (4, 736), (8, 384)])
def test_a_share_of_gpt_oss_is_rounded_to_whole_groups(ranks, share):
    layer = KINDS["gpt-oss"].layer(**PRESETS["gptoss"].arguments, tp_size=ranks)
    assert layer.recipe.options.intermediate == share
    assert layer.experts.w2_weight.shape[1:] == (2880, share // 2)


@pytest.mark.parametrize("quantization", [FP8, V4, QUANTIZATIONS["fp8-channel"]], ids=str)
@pytest.mark.parametrize(
    "request_",
    [{"moe": {"activation": None}}, {"targets": {"re:.*experts": {"activation": None}}}],
    ids=["all", "targets"],
)
def test_a_request_for_16_bit_inputs_gets_them(quantization, request_):
    recipe = Kind(quantization, engine={"quantization_config": request_}).layer().recipe
    assert (recipe.inputs, recipe.options.precision) == (UNQUANTIZED, "unquantized")


@pytest.mark.parametrize("card", ["a100", "l40s", "rtx4090", "b200", "rtx5090"])
def test_other_cards_take_each_kind_and_those_without_fp8_get_16_bit_inputs(card):
    with modelled_context(card):
        assert all(kind.layer().recipe.inputs == UNQUANTIZED for kind in KINDS_OF_16_BITS.values())
        for quantization in (FP8, V4, QUANTIZATIONS["fp8-channel"]):
            inputs = Kind(quantization).layer().recipe.inputs
            assert (inputs == UNQUANTIZED) if card == "a100" else (inputs.type == "FP8")


def test_strict_mode_gives_v4_the_groups_that_vllm_declares(monkeypatch):
    monkeypatch.setenv("VLLM_STRICT_QUANT_SCHEME", "1")
    assert str(Kind(V4).layer().recipe.inputs) == (
        "FP8 inputs in groups of 32 with power-of-two scales"
    )


def test_a_backend_that_the_user_names_is_left_to_run():
    layer = Kind(FP8, engine={"moe_backend": "triton"}).layer()
    assert str(verdict_on(layer.experts)) == "--moe-backend is triton"
    assert layer.experts.quant_method.experts_cls.__name__ == "TritonExperts"
