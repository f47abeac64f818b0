"""The config.json of each model that people serve, cut to four layers."""

import json
from pathlib import Path

import transformers
from vllm_settings import (
    MODELOPT_NVFP4,
    PER_TOKEN,
    compressed,
    compressed_fp8,
    compressed_mxfp4,
    compressed_nvfp4,
    gptq,
)

from moegemm.bench.presets import QUANTIZATIONS

FP8, V4 = QUANTIZATIONS["fp8-block"], QUANTIZATIONS["mxfp4-v4"]
INT4 = compressed("pack-quantized", {"type": "int", "num_bits": 4, "group_size": 32})


def model(architecture, model_type, quantization, **settings):
    """What it leaves out is at transformers' default, which is a release's."""
    names = {"architectures": [f"{architecture}ForCausalLM"], "model_type": model_type}
    return names | {"num_hidden_layers": 4, "quantization_config": quantization} | settings


def sizes(hidden, intermediate, experts, top_k, experts_key="num_experts"):
    return {"hidden_size": hidden, "moe_intermediate_size": intermediate} | {
        experts_key: experts,
        "num_experts_per_tok": top_k,
    }


_V4_DEFAULTS = transformers.DeepseekV4Config(num_hidden_layers=4).to_dict()
_V41 = {k: v for k, v in _V4_DEFAULTS.items() if k != "mlp_layer_types"}
_V41 |= sizes(5120, 2304, 384, 6, "n_routed_experts") | {
    "architectures": None,
    "kv_source_layer_ids": [0],
    "index_source_layer_ids": [0],
    "compress_ratios": [1] * 4,
}
_KIMI_K3 = {
    **{"q_lora_rank": 1536, "kv_lora_rank": 512, "mla_use_nope": True},
    **{"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128},
    **{"hidden_size": 7168, "routed_expert_hidden_size": 3584, "moe_intermediate_size": 3072},
    **{"num_experts": 896, "num_experts_per_token": 16, "num_shared_experts": 2},
    **{"hidden_act": "situ", "activation_situ_beta": 4.0, "activation_situ_linear_beta": 25.0},
}
_BIASED_SIGMOID = {"scoring_func": "sigmoid", "topk_method": "noaux_tc"}
_GEMMA = sizes(2816, 704, 128, 8) | {"enable_moe_block": True, "top_k_experts": 8}
_MODELOPT = QUANTIZATIONS["fp8-tensor"]
_BY_CHANNEL = compressed_fp8({"strategy": "channel"}, PER_TOKEN)
MODELS = {
    "DeepSeek-V4.1-Flash": model(
        "DeepseekV41", "deepseek_v41", V4 | {"weight_block_size": [32, 32]}, text_config=_V41
    ),
    "DeepSeek-V4-Flash": model("DeepseekV4", "deepseek_v4", V4, topk_method="noaux_tc"),
    "DeepSeek-V4-Pro": model(
        "DeepseekV4", "deepseek_v4", V4, **sizes(7168, 3072, 384, 6, "n_routed_experts")
    ),
    "DeepSeek-V3.2": model("DeepseekV32", "deepseek_v32", FP8 | {"scale_fmt": "ue8m0"}),
    "DeepSeek-R1": model("DeepseekV3", "deepseek_v3", FP8, **_BIASED_SIGMOID),
    "GLM-5.3-Flash": model(
        "Glm5Next",
        "glm5_next_text",
        FP8,
        mhc=False,
        mla_use_nope=True,
        indexer_rope_interleave=True,
        **_BIASED_SIGMOID,
    ),
    "GLM-5.2": model("GlmMoeDsa", "glm_moe_dsa", FP8),
    "Kimi-K3": model("KimiLinear", "kimi_linear", compressed_mxfp4(), **_KIMI_K3),
    "Kimi-K2.5": model(
        "DeepseekV3", "kimi_k2", INT4, n_routed_experts=384, n_group=1, topk_group=1
    ),
    "Qwen3.6-35B": model("Qwen3_5Moe", "qwen3_5_moe_text", FP8),
    "Qwen3.6-35B-BF16": model("Qwen3_5Moe", "qwen3_5_moe_text", None),
    "Qwen3.5-397B": model("Qwen3_5Moe", "qwen3_5_moe_text", FP8, **sizes(4096, 1024, 512, 10)),
    "Qwen3.8-Flash-Next": model(
        "Qwen4Exp", "qwen4_exp_text", FP8, output_gate_type="silu", **sizes(2560, 640, 512, 10)
    ),
    "MiniMax-M3": model("MiniMaxM3Sparse", "minimax_m3_vl_text", {"quant_method": "mxfp8"}),
    "MiniMax-M3-BF16": model("MiniMaxM3Sparse", "minimax_m3_vl_text", None),
    "gpt-oss-120b": model("GptOss", "gpt_oss", QUANTIZATIONS["mxfp4"]),
    "Gemma-4-26B": model("Gemma4", "gemma4_text", _BY_CHANNEL, **_GEMMA),
    "Nemotron-3-Nano": model(
        "NemotronH", "nemotron_h", _MODELOPT, **sizes(2688, 1856, 128, 6, "n_routed_experts")
    ),
    "Nemotron-3-Super": model(
        "NemotronH",
        "nemotron_h",
        _MODELOPT,
        moe_latent_size=1024,
        **sizes(4096, 2688, 512, 22, "n_routed_experts"),
    ),
}
MODELS["Qwen3.5-397B-GPTQ"] = MODELS["Qwen3.5-397B"] | {"quantization_config": gptq(4, 128)}
_NVFP4_EXPERTS = V4 | {"moe_quant_algo": "NVFP4"}
_WIDE_SHARED = {"moe_shared_expert_intermediate_size": 3712}
AS_NVFP4 = {
    f"{name}-NVFP4": MODELS[name] | {"quantization_config": MODELOPT_NVFP4} | changes
    for name, changes in {
        "DeepSeek-V4-Flash": {"quantization_config": _NVFP4_EXPERTS},
        "DeepSeek-V3.2": {},
        "GLM-5.2": {},
        "Kimi-K3": {},
        "Kimi-K2.5": {},
        "Qwen3.6-35B": {"quantization_config": QUANTIZATIONS["nvfp4"]},
        "Qwen3.5-397B": {},
        "Qwen3.8-Flash-Next": {},
        "MiniMax-M3": {},
        "Gemma-4-26B": {"quantization_config": compressed_nvfp4()},
        "Nemotron-3-Nano": _WIDE_SHARED,
        "Nemotron-3-Super": _WIDE_SHARED,
    }.items()
}
_MUSE_SPARK = {  # Its config has no defaults.
    **sizes(4096, 4096, 256, 8, "num_local_experts"),
    **{"moe_hidden_size": 4096, "num_shared_experts": 0, "intermediate_size": 4096},
    **{"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 1024},
    **{"hidden_act": "silu", "attention_bias": False, "max_position_embeddings": 1024},
    **{"rms_norm_eps": 1e-6, "post_norm_eps": 1e-6, "residual_gate_temperature": 0.3},
    **{"routed_scaling_factor": 1.0, "output_multiplier": 1.0, "qk_scale_factor": 1.0},
    **{"layer_types": ["full_attention"] * 4, "mlp_layer_types": ["sparse"] * 4},
    **{
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e4},
        "layer_rope_theta": [1e4] * 4,
    },
    **{"sliding_window": 512, "final_logit_softcapping": 20.0, "tie_word_embeddings": False},
}
AS_NVFP4["Muse-Spark"] = model("MuseSpark", "muse_spark_text", MODELOPT_NVFP4, **_MUSE_SPARK)
MODELS |= AS_NVFP4


def write_config(folder: Path, name: str, **changes) -> Path:
    config = {key: value for key, value in (MODELS[name] | changes).items() if value is not None}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
