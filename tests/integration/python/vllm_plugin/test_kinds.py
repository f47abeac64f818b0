"""vLLM's own layer, loader and router, in every kind of checkpoint and with every activation."""

import pytest
import torch
from decoding import outputs
from reference import (
    E8M0,
    WIDENING,
    assert_layer_close,
    assert_rows_close,
    dequantize_mxfp4,
    random_mxfp4,
    routed_layer,
)
from vllm.model_executor.layers import activation as modules
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.quantization.online import mxfp4 as online_mxfp4
from vllm_layers import FP8, INTERMEDIATE, KINDS, TOKENS, V4, Kind, loaded, simulated

from moegemm.activations import activate
from moegemm.bench.reference import distance, expected_output
from moegemm.ops import LayerOptions, Weights
from moegemm.vllm.experts import StandardExperts

FP32_DISTANCE = 0.07  # FP8 inputs cost about 0.045.
ACTIVATIONS = [
    ({"activation": "silu", "swiglu_limit": 0.5}, LayerOptions("clamped_silu", 0.5)),
    ({"activation": "silu", "swiglu_limit": 0.0}, LayerOptions()),
    ({"activation": "gelu"}, LayerOptions("gelu")),
    ({"activation": "gelu_tanh"}, LayerOptions("gelu_tanh")),
    ({"activation": "relu2"}, LayerOptions("squared_relu")),
    ({"activation": "swiglustep", "swiglu_limit": 0.5}, LayerOptions("capped_silu", 0.5)),
    (
        {"activation": "situ", "activation_situ_beta": 2.0, "activation_situ_linear_beta": 1.5},
        LayerOptions("situ", 2.0, activation_up_limit=1.5),
    ),
    (
        {"activation": "swigluoai_uninterleave"}
        | {"swiglu_limit": 0.5, "swiglu_alpha": 3.0, "swiglu_beta": 1.0},
        LayerOptions("gpt_oss", 0.5, 3.0),
    ),
    ({"activation": "silu_no_mul"}, LayerOptions(gate_order="none")),
    ({"activation": "gelu_no_mul"}, LayerOptions("gelu", gate_order="none")),
    ({"activation": "gelu_tanh_no_mul"}, LayerOptions("gelu_tanh", gate_order="none")),
    ({"activation": "relu2_no_mul"}, LayerOptions("squared_relu", gate_order="none")),
]


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_runs_as_its_checkpoint_asks(name, device, monkeypatch):
    kind = KINDS[name]
    for variable, value in kind.variables.items():
        monkeypatch.setenv(variable, value)
    on_gpu = device.type == "cuda"
    widening = 2 * WIDENING if name.startswith("w4a8") else WIDENING  # vLLM needs whole 256s.
    width = kind.arguments.get("intermediate_size", INTERMEDIATE) + widening * on_gpu
    layer, checkpoint = loaded(kind, intermediate_size=width)
    assert type(layer.experts.quant_method.moe_kernel.fused_experts) is StandardExperts
    for tokens in (1, TOKENS, *[700] * on_gpu):
        for *inputs, output in outputs(layer, tokens):
            assert_layer_close(output, simulated(layer, checkpoint, kind.options, *inputs))
            exact = expected_output(layer, checkpoint, kind.options, *inputs)
            assert distance(output, exact) < FP32_DISTANCE


@pytest.mark.parametrize("method", ["fp8", "fp8_per_tensor", "fp8_per_channel", "fp8_per_block"])
@pytest.mark.parametrize("intermediate", [128, 192])
def test_on_line_quantization_runs_near_its_16_bit_weights(method, intermediate, device):
    if device.type == "cpu" and method != "fp8_per_block":
        pytest.skip("vLLM quantizes these weights only on a GPU")
    kind = Kind(None, engine={"quantization": method})
    layer, checkpoint = loaded(kind, intermediate_size=intermediate)
    assert layer.experts.w2_weight.dtype is torch.float8_e4m3fn
    for *inputs, output in outputs(layer, TOKENS):
        exact = expected_output(layer, checkpoint, layer.recipe.options, *inputs)
        assert distance(output, exact) < 2**0.5 * FP32_DISTANCE  # The weights add as much again.


def test_on_line_mxfp4_holds_what_vllms_quantizer_made(device, monkeypatch):
    made, quantize = [], online_mxfp4._quantize_mxfp4_moe_weight

    def remember(weights):
        if weights.is_cpu:  # Where vLLM's quantizer does not run.
            made.append([t.view(torch.uint8) for t in random_mxfp4(*weights.shape)])
        else:
            made.append(quantize(weights))
        return made[-1]

    monkeypatch.setattr(online_mxfp4, "_quantize_mxfp4_moe_weight", remember)
    layer, _ = loaded(Kind(None, engine={"quantization": "mxfp4"}))
    weights = [Weights(dequantize_mxfp4(values, scales.view(E8M0))) for values, scales in made]
    options = LayerOptions(scale_rounding="power_of_two")
    for *inputs, output in outputs(layer, TOKENS):
        assert_layer_close(output, routed_layer(*inputs, *weights, options))


def test_every_activation_of_vllm_is_tested():
    tested = {arguments["activation"] for arguments, _ in ACTIVATIONS} | {"swigluoai"}
    assert tested == {activation.value for activation in MoEActivation}


@pytest.mark.parametrize(("arguments", "options"), ACTIVATIONS, ids=str)
@pytest.mark.parametrize("quantization", [FP8, V4], ids=["fp8", "mxfp4"])
def test_activations_and_biases_reach_the_layer(quantization, arguments, options, device):
    layer, checkpoint = loaded(Kind(quantization), has_bias=True, **arguments)
    if quantization is V4:
        options = options._replace(scale_rounding="power_of_two")
    for *inputs, output in outputs(layer, TOKENS, size=8):  # So that a limit of 10 would show.
        assert_layer_close(output, simulated(layer, checkpoint, options, *inputs))


@pytest.mark.parametrize(
    ("make_module", "options"),
    [
        (lambda: modules.SiluAndMulWithClamp(0.5), LayerOptions("clamped_silu", 0.5)),
        (lambda: modules.SwigluStepAndMul(0.5), LayerOptions("capped_silu", 0.5)),
        (lambda: modules.SituAndMul(2.0, 1.5), LayerOptions("situ", 2.0, activation_up_limit=1.5)),
        (lambda: modules.SituAndMul(2.0), LayerOptions("situ", 2.0)),
    ],
)
def test_the_reference_agrees_with_vllms_own_activations(make_module, options, vllm_config):
    gate_up = 3 * torch.randn(TOKENS, 128)
    expected = make_module().forward_native(gate_up)
    assert_rows_close(activate(*gate_up.chunk(2, dim=1), options), expected, 1e-6)


def test_router_weights_on_the_input_count_once(device):
    layer, checkpoint = loaded(
        Kind(FP8), top_k=1, apply_router_weight_on_input=True, renormalize=False
    )
    for input, ids, shares, output in outputs(layer, TOKENS):
        weighted = input * shares.bfloat16()
        expected = simulated(layer, checkpoint, LayerOptions(), weighted, ids, shares**0)
        assert_layer_close(output, expected)
