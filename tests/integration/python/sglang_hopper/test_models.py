"""What moegemm makes of each model that people serve, as SGLang's own model code builds it."""

import pytest
import torch
import transformers
from served_models import MODELS, write_config
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.layers.dp_attention import initialize_dp_attention
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.topk import TopK, TopKOutputFormat
from sglang.srt.layers.moe.utils import get_moe_runner_backend
from sglang.srt.model_loader import loader
from sglang.srt.model_loader.utils import set_default_torch_dtype
from sglang.srt.runtime_context import get_model
from sglang_layers import AWQ, FP8_INPUTS
from sglang_server import server

from moegemm.bench.sglang.backends import DEFAULTS
from moegemm.serving.summary import verdict_on

MXFP4, BLOCKS, CHANNELS, TENSORS = (
    f"{weights} and FP8 inputs in groups of 128"
    for weights in (
        "MXFP4 weights",
        "FP8 weights in 128x128 blocks",
        "FP8 weights per channel",
        "FP8 weights per tensor",
    )
)
ROUNDED = " with power-of-two scales"
_LIMIT = {"swiglu_limit": 10.0}


def only_experts(name):
    """SGLang wants every other linear layer named."""
    others = {"ignore": [r"re:(?!.*\.experts\.).*"]}
    return {"quantization_config": MODELS[name]["quantization_config"] | others}


def with_vision(name, changes):
    """SGLang has only the whole model, of which this is the text's."""
    text = MODELS[name] | changes
    (architecture,) = text.pop("architectures")
    return {
        "architectures": [architecture.replace("CausalLM", "ConditionalGeneration")],
        "model_type": text["model_type"].removesuffix("_text"),
        "text_config": text,
        "vision_config": _LIMIT,
        **dict.fromkeys(("language_only", "language_model_only"), True),
    }


_YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 65536}
_V3 = {"moe_layer_freq": 1, "scoring_func": "sigmoid", "topk_method": "noaux_tc"}
_V4 = {"rope_parameters": _YARN, "topk_method": "noaux_tc", "moe_layer_freq": 1}
_V4_FLASH = transformers.DeepseekV4Config(num_hidden_layers=4).to_dict() | _V4
_V4_FLASH |= {"architectures": ["DeepseekV4ForCausalLM"], "compress_ratios": [0] * 4}
_V41 = MODELS["DeepSeek-V4.1-Flash"]["text_config"] | _V4
_QWEN = {"full_attention_interval": 4, "rope_scaling": {"rope_type": "default"}}
_WIDE = {"linear_num_value_heads": 128}  # A whole block of FP8.
_NEMOTRON = {"n_groups": 8, "hybrid_override_pattern": "ME*E"}
_MINIMAX = {"scoring_func": "sigmoid", "use_routing_bias": True}
# What SGLang reads from a release's config.json, and transformers has no default for.
CHANGES = {
    "DeepSeek-V4.1-Flash": {"text_config": _V41},
    "DeepSeek-V4-Flash": _V4_FLASH | {"layer_types": None, "mlp_layer_types": None},
    "DeepSeek-V3.2": _V3,
    "DeepSeek-R1": _V3,
    "GLM-5.2": _V3,
    "GLM-5.3-Flash": with_vision("GLM-5.3-Flash", _V3 | _LIMIT),
    "Qwen3.8-Flash-Next": with_vision("Qwen3.8-Flash-Next", _QWEN | _WIDE),
    "MiniMax-M3-BF16": _MINIMAX,
    "Kimi-K3": only_experts("Kimi-K3") | {"architectures": ["KimiK3LinearForCausalLM"]},
    "Kimi-K2.5": _V3 | only_experts("Kimi-K2.5"),
    "Qwen3.6-35B": _QWEN | _WIDE,
    "Qwen3.6-35B-BF16": _QWEN,
    "Qwen3.5-397B": _QWEN | _WIDE | {"quantization_config": AWQ},
    "Qwen3.5-397B-GPTQ": _QWEN | _WIDE,
    "gpt-oss-120b": {},
    "Gemma-4-26B": only_experts("Gemma-4-26B"),
    "Nemotron-3-Nano": _NEMOTRON,
    "Nemotron-3-Nano-NVFP4": _NEMOTRON,
}


def build(name, folder, **arguments):
    """Returns the backend that SGLang resolves to, and the model's modules."""
    write_config(folder, name, **CHANGES[name])
    with server(folder, model_path=folder, **arguments) as settings:
        config, loading = ModelConfig.from_server_args(settings), LoadConfig()
        initialize_dp_attention(server_args=settings)
        quantization = loader._get_quantization_config(config, loading)
        shared = loader.resolve_model_shared_experts(config, loading)
        with (
            get_model().override(shared_experts=shared),
            set_default_torch_dtype(torch.bfloat16),
            torch.device("meta"),
        ):
            model = loader._initialize_model(config, loading, quantization)
        return get_moe_runner_backend().value, list(model.modules())


def expert_layers(modules):
    layers = [module for module in modules if isinstance(module, FusedMoE)]
    assert layers
    return layers


@pytest.mark.parametrize(
    ("name", "arguments", "default", "recipe", "activation"),
    [
        ("DeepSeek-V4.1-Flash", {}, "flashinfer_mxfp4", MXFP4 + ROUNDED, "clamped_silu"),
        ("DeepSeek-V4-Flash", {}, DEFAULTS["mxfp4-v4"], MXFP4 + ROUNDED, "clamped_silu"),
        ("DeepSeek-V3.2", {}, "auto", BLOCKS + ROUNDED, "silu"),
        ("DeepSeek-R1", {}, "auto", BLOCKS, "silu"),
        ("GLM-5.2", {}, "auto", BLOCKS, "silu"),
        ("GLM-5.3-Flash", {}, "auto", BLOCKS, "clamped_silu"),
        ("Qwen3.8-Flash-Next", {}, "auto", BLOCKS, "silu"),
        ("MiniMax-M3-BF16", {"quantization": "fp8"}, "auto", CHANNELS, "gpt_oss"),
        ("Kimi-K3", FP8_INPUTS, "auto", MXFP4, "situ"),
        ("Qwen3.6-35B", {}, "auto", BLOCKS, "silu"),
        ("Qwen3.6-35B-BF16", {"quantization": "fp8"}, "auto", CHANNELS, "silu"),
        ("gpt-oss-120b", FP8_INPUTS, DEFAULTS["mxfp4"], MXFP4, "gpt_oss"),
        ("Gemma-4-26B", {}, "auto", CHANNELS, "gelu"),
        ("Nemotron-3-Nano", {}, DEFAULTS["fp8-tensor"], TENSORS, "squared_relu"),
    ],
)
def test_these_models_run_whatever_sglangs_default(
    name, arguments, default, recipe, activation, tmp_path
):
    backend, modules = build(name, tmp_path, **arguments)
    assert backend == default
    for layer in expert_layers(modules):
        assert str(verdict_on(layer)) == recipe
        assert verdict_on(layer).options.activation == activation
        assert not layer.should_fuse_routed_scaling_factor_in_topk
        assert not layer.dispatcher.skip_local_expert_mapping
    formats = {module.topk_config.output_format for module in modules if isinstance(module, TopK)}
    assert formats == {TopKOutputFormat.STANDARD}


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("gpt-oss-120b", "MXFP4 weights"),
        ("Kimi-K3", "MXFP4 weights"),
        ("Kimi-K2.5", "INT4 weights in groups of 32"),
        ("Qwen3.5-397B", "INT4 weights in groups of 128 with zero points"),
        ("Qwen3.5-397B-GPTQ", "INT4 weights in groups of 128"),
        ("Nemotron-3-Nano-NVFP4", "NVFP4 weights"),
    ],
)
def test_these_keep_16_bit_inputs_by_default(name, weights, tmp_path):
    for layer in expert_layers(build(name, tmp_path)[1]):
        assert str(verdict_on(layer)) == f"{weights} and 16-bit inputs"
        assert not layer.should_fuse_routed_scaling_factor_in_topk


def test_a_fused_shared_expert_is_one_more_of_the_layers(tmp_path):
    _, modules = build("DeepSeek-R1", tmp_path, enforce_shared_experts_fusion=True)
    for layer in expert_layers(modules):
        assert (str(verdict_on(layer)), len(layer.w2_weight), layer.top_k) == (BLOCKS, 257, 9)


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("Qwen3.6-35B-BF16", {}, "they are not quantized"),
        ("DeepSeek-R1", {"moe_runner_backend": "triton"}, "--moe-runner-backend is triton"),
        ("DeepSeek-V4-Flash", {"moe_runner_backend": "marlin"}, "--moe-runner-backend is marlin"),
    ],
)
def test_these_stay_with_sglang(name, arguments, reason, tmp_path):
    for layer in expert_layers(build(name, tmp_path, **arguments)[1]):
        assert str(verdict_on(layer)).startswith(reason)
        assert type(layer.quant_method).__module__.startswith("sglang.")
