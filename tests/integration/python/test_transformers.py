"""The adapter in real transformers models."""

import copy
import gc
import re
import weakref

import pytest
import reference
import torch
from models import (
    FAMILIES,
    assert_agrees_with_stock,
    assert_generate_follows_the_logits,
    batch,
    dequantized_twin,
    experts_of,
    load,
    load_quantized,
    logits,
    make_model,
    of_experts,
)
from reference import LAYER_TOLERANCE, assert_rows_close, assert_same_bits
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

import moegemm
from moegemm import MoegemmError, ops


def quantized(family: str, **changes: object) -> nn.Module:
    model = make_model(family, **changes)
    moegemm.quantize_experts(model)
    return model


def fp8_experts(family: str = "mixtral", changes: dict | None = None, **settings) -> nn.Module:
    """A model's last experts as transformers builds them for a checkpoint, with no values yet."""
    model = make_model(family, **changes or {})
    config = model.config.quantization_config = FineGrainedFP8Config(**settings)
    replace_with_fp8_linear(model, quantization_config=config)
    moegemm.register()
    model.set_experts_implementation("moegemm")
    return model.model.layers[-1].mlp.experts.to_empty(device="cpu")


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_agree_with_the_stock_experts(family, device):
    original = make_model(family).to(device)
    model = copy.deepcopy(original)
    moegemm.quantize_experts(model)
    stock = dequantized_twin(original, model)
    assert_agrees_with_stock(model, stock, device)


def test_few_tokens_keep_16_bits_on_hopper(cuda, monkeypatch):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("one launch needs a Hopper GPU")
    monkeypatch.delenv("MOEGEMM_PRECISION")
    original = make_model("qwen3_moe").to(cuda)
    moegemm.quantize_experts(model := copy.deepcopy(original))
    stock, inputs = dequantized_twin(original, model), [tensor[:2] for tensor in batch(cuda)]
    for name, experts in experts_of(model).items():  # Stock rounds to BF16 at each step.
        assert_rows_close(experts(*inputs), stock.get_submodule(name)(*inputs), 0.02)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("origin", ["config", "checkpoint"])
def test_a_saved_model_loads_with_or_without_moegemm(family, origin, device, tmp_path):
    make_model(family).save_pretrained(tmp_path / "bf16")
    model = load(tmp_path / "bf16", device_map=device.type)
    if origin == "config":
        model._weight_conversions = None  # What from_pretrained remembers for saving.
    original = copy.deepcopy(model)
    moegemm.quantize_experts(model)
    expected = logits(model)
    model.save_pretrained(tmp_path / "first")
    loaded = load_quantized(tmp_path / "first", device)
    assert_same_bits(logits(loaded), expected)
    loaded.save_pretrained(tmp_path / "second")
    assert_same_bits(logits(load_quantized(tmp_path / "second", device)), expected)

    stock = load(tmp_path / "second", quantization_config=FineGrainedFP8Config(dequantize=True))
    twin = dequantized_twin(original, model).state_dict()
    for name, weights in stock.state_dict().items():
        torch.testing.assert_close(weights, twin[name].cpu(), rtol=2**-7, atol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_generate_follows_the_logits(family, device):
    assert_generate_follows_the_logits(quantized(family).to(device))


def test_no_second_copy_of_the_weights_is_kept():
    model = make_model("mixtral")
    before = [weakref.ref(p) for e in experts_of(model).values() for p in e.parameters()]
    elements = sum(p().numel() for p in before)
    moegemm.quantize_experts(model)
    logits(model)
    gc.collect()
    assert [p() for p in before] == [None] * 4
    held = [t for e in experts_of(model).values() for t in (*e.parameters(), *e.buffers())]
    assert elements < sum(t.nbytes for t in held) < 1.001 * elements


@pytest.mark.parametrize("scale_type", [torch.float8_e8m0fnu, torch.bfloat16, torch.float32])
def test_deepseek_v4_gets_its_clamp_and_powers_of_two(scale_type, device):
    experts = fp8_experts("deepseek_v4", scale_fmt="ue8m0")
    w13, w2 = (
        ops.Weights(w.data, w.scales.log2().ceil().exp2())
        for w in reference.random_experts(4, 256, 256, device)
    )
    for name, weights in (("gate_up_proj", w13), ("down_proj", w2)):
        setattr(experts, name, nn.Parameter(weights.data))
        setattr(experts, f"{name}_scale_inv", nn.Parameter(weights.scales.to(scale_type)))
    inputs = batch(device)
    options = ops.LayerOptions("clamped_silu", 1.0, scale_rounding="power_of_two")
    expected = ops.routed_layer(*inputs, w13, w2, options)
    assert_same_bits(experts(*inputs), expected)
    assert_same_bits(torch.compile(experts, fullgraph=True)(*inputs), expected)


def test_fp32_hidden_states_are_rounded_to_bf16():
    experts = quantized("mixtral").model.layers[0].mlp.experts
    input, *routing = batch()
    assert_same_bits(experts(input.float(), *routing), experts(input, *routing).float())


def test_the_gate_of_gpt_oss_is_recognized():
    experts = fp8_experts(changes={"swiglu_alpha": 1.5, "swiglu_limit": 0.75})
    w13, w2 = reference.random_experts(4, 256, 256, "cpu")
    names = ("gate_up_proj", "gate_up_proj_scale_inv", "down_proj", "down_proj_scale_inv")
    experts.load_state_dict(dict(zip(names, (*w13[:2], *w2[:2]), strict=True)))
    input, ids, weights = batch()
    ids[::2, 0] = 4  # A foreign slot under expert parallelism.
    options = ops.LayerOptions("gpt_oss", 0.75, 1.5)
    expected = reference.routed_layer(input, ids, weights, w13, w2, options)
    assert_rows_close(experts(input, ids, weights), expected, LAYER_TOLERANCE)


def test_a_model_compiles_as_one_graph_from_its_first_call(device):
    model = quantized("mixtral").to(device)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_same_bits(logits(compiled), logits(model))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_act": "mish"}, "lacks their activation"),
        ({"hidden_act": "prelu"}, "lacks their activation"),
        ({"moe_intermediate_size": 48}, "intermediate size, 48"),
        ({"moe_intermediate_size": 96}, "whether gate and up share that block"),
    ],
)
def test_other_fp8_experts_are_refused(changes, message):
    experts = fp8_experts("qwen3_moe", changes)
    with pytest.raises(MoegemmError, match=message):
        experts(*batch())


def test_another_activation_is_refused_under_the_compiler_too():
    experts = fp8_experts(changes={"hidden_act": "mish"})
    with pytest.raises(MoegemmError, match="lacks their activation"):
        torch.compile(experts, backend="eager")(*batch())


@pytest.mark.parametrize(
    ("family", "changes", "block"),
    [("gemma4_text", {}, 64), ("mixtral", {"intermediate_size": 96, "hidden_act": "gelu"}, 32)],
)
def test_sizes_that_128_does_not_divide_get_smaller_blocks(
    family, changes, block, device, tmp_path
):
    original = make_model(family, **changes).to(device)
    model = copy.deepcopy(original)
    moegemm.quantize_experts(model)
    assert model.config.quantization_config.weight_block_size == (block, block)
    model.save_pretrained(tmp_path)
    assert_same_bits(logits(load_quantized(tmp_path, device)), logits(model))
    assert_agrees_with_stock(model, dequantized_twin(original, model), device)


def test_scale_grids_of_one_row_are_saved_whole_and_load_flattened_too(tmp_path):
    model = quantized("mixtral", intermediate_size=128)
    model.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    assert {tensor.ndim for tensor in of_experts(tensors).values()} == {2}
    tensors |= {key: tensor.squeeze() for key, tensor in of_experts(tensors).items()}
    save_file(tensors, tmp_path / "model.safetensors")
    assert_same_bits(logits(load_quantized(tmp_path, None)), logits(model))


def test_quantized_experts_are_not_quantized_again():
    model = quantized("mixtral")
    expected, parameters = logits(model), list(model.parameters())
    model.set_experts_implementation("eager")
    moegemm.quantize_experts(model)
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert_same_bits(logits(model), expected)


@pytest.mark.parametrize(
    "renaming",
    [
        {},
        {"gate_up_proj": "input_linear.weight", "down_proj": "output_linear.weight"},
        {"gate_up_proj$": "input_linear.weight", "down_proj$": "output_linear.weight"},
    ],
    ids=["as saved", "all under Granite's names", "weights under Granite's names"],
)
def test_a_saved_granite_keeps_its_scales_or_does_not_load(renaming, device, tmp_path):
    model = quantized("granitemoe").to(device)
    model.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    assert len(of_experts(tensors)) == 8
    for ours, theirs in renaming.items():
        tensors = {re.sub(f"experts.{ours}", theirs, key): t for key, t in tensors.items()}
    save_file(tensors, tmp_path / "model.safetensors")
    assert_same_bits(logits(load_quantized(tmp_path, device)), logits(model))
    with pytest.raises(MoegemmError, match=r"without .*_scale_inv"):
        load(tmp_path, quantization_config=FineGrainedFP8Config(dequantize=True))


def test_bf16_experts_are_told_how_to_be_quantized():
    moegemm.register()
    model = make_model("mixtral")
    model.set_experts_implementation("moegemm")
    with pytest.raises(MoegemmError, match=r"moegemm\.quantize_experts"):
        logits(model)


def with_a_quantization_config() -> nn.Module:
    model = make_model("mixtral")
    model.config.quantization_config = FineGrainedFP8Config()
    return model


def with_an_infinity() -> nn.Module:
    model = make_model("mixtral")
    model.model.layers[-1].mlp.experts.down_proj.data[3, 2, 1] = torch.inf
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_a_quantization_config, "already quantized"),
        (lambda: make_model("llama", intermediate_size=128), "has no experts"),
        (lambda: make_model("gpt_oss"), "biases"),
        (lambda: make_model("mixtral", hidden_size=80), r"sizes, \[80, 256\]"),
        (lambda: make_model("nemotron_h"), "no FP8 experts for this model"),
        (lambda: make_model("mixtral", hidden_act="relu"), "lacks their activation"),
        (with_an_infinity, "down_proj holds a NaN or an infinity"),
    ],
)
def test_a_model_that_cannot_be_quantized_is_left_alone(make, message):
    model = make()
    modules, config = list(model.modules()), model.config.to_dict()
    with pytest.raises(MoegemmError, match=message):
        moegemm.quantize_experts(model)
    assert (list(model.modules()), model.config.to_dict()) == (modules, config)
