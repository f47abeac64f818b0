"""What moegemm makes of each model that people serve, as vLLM's own model code builds it."""

import pytest
import torch
from served_models import AS_NVFP4, write_config
from vllm import ModelRegistry
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm_settings import asking_for

from moegemm.bench.presets import PRESETS
from moegemm.bench.vllm.cases import Case, read_case
from moegemm.ops import Router
from moegemm.serving.summary import verdict_on
from moegemm.vllm.routing import routing_of

BLOCKS = "FP8 weights in 128x128 blocks and FP8 inputs in groups of 128"
MXFP4 = "MXFP4 weights and FP8 inputs in groups of 128"
ROUNDED = " with power-of-two scales"
MUSE_TEXT = "MuseSparkForCausalLM"
SIXTEEN_BITS = " and 16-bit inputs"
ASKED = asking_for("fp8_per_block_dynamic")


@pytest.fixture
def folder(name, tmp_path):
    return write_config(tmp_path, name)


def modules(folder, engine):
    config = Case(folder, {}, engine).config(max_model_len=128, enforce_eager=True)
    with set_default_torch_dtype(torch.bfloat16), torch.device("meta"):
        return list(initialize_model(config).modules())


def verdicts(folder, engine):
    return [verdict_on(m) for m in modules(folder, engine) if isinstance(m, RoutedExperts)]


@pytest.mark.parametrize(
    ("name", "engine", "recipe", "activation"),
    [
        ("DeepSeek-V4.1-Flash", {}, MXFP4 + ROUNDED, "clamped_silu"),
        ("DeepSeek-V4-Flash", {}, MXFP4 + ROUNDED, "clamped_silu"),
        ("DeepSeek-V4-Pro", {}, MXFP4 + ROUNDED, "clamped_silu"),
        ("DeepSeek-V3.2", {}, BLOCKS + ROUNDED, "silu"),
        ("DeepSeek-R1", {}, BLOCKS, "silu"),
        ("GLM-5.3-Flash", {}, BLOCKS, "clamped_silu"),
        ("GLM-5.2", {}, BLOCKS, "silu"),
        ("Kimi-K3", {}, "MXFP4 weights" + SIXTEEN_BITS, "situ"),
        ("Kimi-K3", ASKED, MXFP4, "situ"),
        ("Kimi-K2.5", {}, "INT4 weights in groups of 32" + SIXTEEN_BITS, "silu"),
        ("Qwen3.5-397B-GPTQ", {}, "INT4 weights in groups of 128" + SIXTEEN_BITS, "silu"),
        ("MiniMax-M3", {}, "MXFP8 weights" + SIXTEEN_BITS, "clamped_silu"),
        ("gpt-oss-120b", {}, "MXFP4 weights" + SIXTEEN_BITS, "gpt_oss"),
        ("Qwen3.6-35B", {}, BLOCKS, "silu"),
        ("Qwen3.6-35B-BF16", {"quantization": "fp8_per_block"}, BLOCKS, "silu"),
        ("Qwen3.5-397B", {}, BLOCKS, "silu"),
        ("Qwen3.8-Flash-Next", {}, BLOCKS, "silu"),
        ("MiniMax-M3-BF16", {"quantization": "fp8_per_block"}, BLOCKS, "clamped_silu"),
        ("gpt-oss-120b", ASKED, MXFP4, "gpt_oss"),
        ("Gemma-4-26B", {}, "FP8 weights per channel and FP8 inputs in groups of 128", "gelu_tanh"),
        *(
            (name, {}, "FP8 weights per tensor and FP8 inputs in groups of 128", "squared_relu")
            for name in ("Nemotron-3-Nano", "Nemotron-3-Super")
        ),
    ],
)
def test_these_models_run(folder, engine, recipe, activation):
    found = verdicts(folder, engine)
    assert {str(verdict) for verdict in found} == {recipe}
    assert {verdict.options.activation for verdict in found} == {activation}


@pytest.mark.parametrize("name", AS_NVFP4)
def test_so_do_these_as_nvfp4(folder):
    # vLLM lists only the model that holds this one beside its encoders of images and sound.
    ModelRegistry.register_model(MUSE_TEXT, f"vllm.models.muse_spark:{MUSE_TEXT}")
    assert {str(verdict) for verdict in verdicts(folder, {})} == {"NVFP4 weights" + SIXTEEN_BITS}


@pytest.mark.parametrize("name", ["Qwen3.6-35B-BF16"])
def test_16_bit_weights_stay_with_vllm(folder):
    assert {str(verdict) for verdict in verdicts(folder, {})} == {"they are not quantized"}


@pytest.mark.parametrize(
    ("name", "router"),
    [
        ("Qwen3.6-35B", Router(8, "softmax", True, 1.0)),
        ("DeepSeek-R1", Router(8, "sigmoid", True, 1.0, 8, 4)),
        ("DeepSeek-V4-Flash", Router(6, "sqrt_softplus", True, 1.5)),
        ("Nemotron-3-Nano", Router(6, "sigmoid", True, 1.0)),
    ],
)
def test_the_layer_takes_these_models_logits(folder, router):
    *_, runner = (module for module in modules(folder, {}) if isinstance(module, MoERunner))
    layer, moe = runner.routed_experts, runner.moe_config
    assert layer.quant_method.takes_logits(layer)
    assert routing_of(runner.router, torch.empty(1, moe.num_experts)).router == router


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("DeepSeek-V4-Flash", "v4flash"),
        ("DeepSeek-R1", "v3"),
        ("gpt-oss-120b", "gptoss"),
        ("Gemma-4-26B", "gemma4"),
        ("Nemotron-3-Nano", "nemotron"),
        ("Qwen3.6-35B", "qwen35b"),
        ("MiniMax-M3", "minimax-m3"),
    ],
)
def test_the_benchmark_finds_a_preset_s_layer_in_its_config(folder, preset):
    arguments = read_case(folder).arguments
    expected = PRESETS[preset].arguments
    for key in ("routed_scaling_factor", "router_logits_dtype"):  # Each model has its own way.
        expected.pop(key, None)
    assert {key: arguments[key] for key in expected} == expected
