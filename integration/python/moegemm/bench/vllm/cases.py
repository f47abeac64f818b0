"""A case is one rank's share of a model's expert layer, as vLLM would build it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from vllm.config import VllmConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models.gpt_oss import GptOssRoutedExperts
from vllm.utils.torch_utils import set_default_torch_dtype

from ..presets import Settings

FP8_INPUTS = {"moe": {"activation": "fp8_per_block_dynamic"}}  # As --quantization-config.
_LAYER_SETTINGS = (
    *("top_k", "renormalize", "scoring_func", "routed_scaling_factor"),
    *("use_grouped_topk", "num_expert_group", "topk_group"),
)
_EXPERT_SETTINGS = (
    *("num_experts", "intermediate_size", "has_bias", "router_logits_dtype", "qat_activation_key"),
    *("swiglu_limit", "swiglu_alpha", "swiglu_beta"),
    *("activation_situ_beta", "activation_situ_linear_beta"),
)


class Case(NamedTuple):
    folder: Path  # It holds a config.json, from which vLLM takes the quantization.
    arguments: Settings  # Of FusedMoEFactory. `e_score_correction_bias` is a bool.
    engine: Settings  # Of EngineArgs.

    def config(self, **engine: Any) -> VllmConfig:
        plain = {
            "skip_tokenizer_init": True,
            "dtype": "bfloat16",
            "compilation_config": {"mode": 0},
        }
        return EngineArgs(str(self.folder), **plain | self.engine | engine).create_engine_config()


def hosted_case(folder: Path, arguments: Settings, quantization: Settings | None) -> Case:
    """Writes a config.json of a model that can hold such a layer, and whose sizes do not matter."""
    config: Settings = {"architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe"}
    engine = {}
    if quantization:
        config["quantization_config"] = quantization
        if quantization.get("expert_dtype") == "fp4":
            engine["quantization"] = "deepseek_v4_fp8"
    if arguments.get("activation") == "swigluoai":
        config |= {"architectures": ["GptOssForCausalLM"], "model_type": "gpt_oss"}
        arguments = arguments | {"routed_experts_cls": GptOssRoutedExperts}
    (folder / "config.json").write_text(json.dumps(config))
    return Case(folder, {"prefix": "model.layers.0.mlp.experts"} | arguments, engine)


def read_case(folder: Path, **engine: Any) -> Case:
    """Has vLLM build the model without weights, and describes its last expert layer."""
    config = Case(folder, {}, engine).config()
    with set_default_torch_dtype(torch.bfloat16), torch.device("meta"):
        model = initialize_model(config)
    layers = [module for module in model.modules() if isinstance(module, RoutedExperts)]
    if not layers:
        raise ValueError(f"the model in {folder} has no expert layers")
    layer, moe = layers[-1], layers[-1].moe_config
    arguments = {name: getattr(layer, name) for name in _LAYER_SETTINGS}
    arguments |= {name: getattr(moe, name) for name in _EXPERT_SETTINGS}
    arguments |= {
        "prefix": layer.layer_name,
        "routed_experts_cls": type(layer),
        "hidden_size": moe.hidden_dim_unpadded,
        "activation": moe.activation.value,
        "e_score_correction_bias": layer.e_score_correction_bias is not None,
    }
    return Case(folder, arguments, engine)
