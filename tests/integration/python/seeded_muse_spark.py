"""Writes a small Muse Spark with seeded weights, for `--language-model-only`.

Its config must describe the encoders of images and sound, which get no weights.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from seeded_models import EXPERTS, LAYERS, VOCABULARY, dense_tensor
from served_models import MODELS, sizes

from moegemm.bench.checkpoint import DOWN, GATE, STATIC_INPUT_SCALE, UP, Checkpoint
from moegemm.checkpoints import NVFP4

HIDDEN, INTERMEDIATE, HEADS, KV_HEADS, HEAD = 1024, 256, 8, 2, 128
_TEXT = MODELS["Muse-Spark"] | {
    **sizes(HIDDEN, INTERMEDIATE, EXPERTS, 4, "num_local_experts"),
    **{"moe_hidden_size": HIDDEN, "num_hidden_layers": LAYERS, "vocab_size": VOCABULARY},
    **{"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS},
    **{"layer_types": ["full_attention"] * LAYERS, "mlp_layer_types": ["sparse"] * LAYERS},
    "layer_rope_theta": [1e4] * LAYERS,
}
_VISION = {
    **{"hidden_size": HEAD, "intermediate_size": HEAD, "num_attention_heads": 1},
    **{"num_hidden_layers": 1, "layer_types": ["full_attention"], "layer_norm_eps": 1e-5},
    **{"patch_size": 14, "patch_temporal": 2, "merge_size": 1, "hidden_act": "gelu"},
    **{"pos_emb_height": 2, "pos_emb_width": 2},
    "rope_parameters": {"rope_type": "axial", "rope_theta": 1e4},
}
_AUDIO = {
    **{"num_hidden_layers": 1, "patch_sizes": [16], "depths": [1], "hidden_sizes": [16]},
    **{"conv_kernel_size": 3, "mlp_ratio": 1, "rms_norm_eps": 1e-5, "hidden_act": "gelu"},
    "out_hidden_size": HIDDEN,
}
_CONFIG = {
    **{"architectures": ["MuseSparkForConditionalGeneration"], "model_type": "muse_spark"},
    **{"projector_hidden_size": HEAD, "out_hidden_size": HEAD, "dtype": "bfloat16"},
    "text_config": {k: _TEXT[k] for k in _TEXT.keys() - {"architectures", "quantization_config"}},
    "vision_config": _VISION,
    "audio_config": _AUDIO,
}
_QUANTIZATION = _TEXT["quantization_config"] | {"ignore": ["*self_attn*", "lm_head"]}
_VECTORS = (
    *("input_layernorm.weight", "post_attention_residual_gate.gate"),
    *("pre_feedforward_layernorm.weight", "post_feedforward_layernorm.weight"),
    *("mlp.pre_expert_norm.weight", "mlp.experts.post_expert_norm.weight"),
    "post_feedforward_residual_gate.gate",
)
_OF_A_LAYER = {
    **dict.fromkeys(_VECTORS, (HIDDEN,)),
    **{f"self_attn.{part}_proj.weight": (HEADS * HEAD, HIDDEN) for part in ("q", "gate")},
    **{f"self_attn.{part}_proj.weight": (KV_HEADS * HEAD, HIDDEN) for part in "kv"},
    "self_attn.o_proj.weight": (HIDDEN, HEADS * HEAD),
    "mlp.gate.weight": (EXPERTS, HIDDEN),
    **{f"mlp.{side}_expert_proj.weight": (HIDDEN, HIDDEN) for side in ("pre", "post")},
}
_MODEL = "model.language_model"
_SHAPES = {
    f"{_MODEL}.embed_tokens.weight": (VOCABULARY, HIDDEN),
    **{f"{_MODEL}.layers.{i}.{k}": size for i in range(LAYERS) for k, size in _OF_A_LAYER.items()},
    f"{_MODEL}.norm.weight": (HIDDEN,),
    "lm_head.weight": (VOCABULARY, HIDDEN),
}


def write_muse_spark(folder: Path, *, is_quantized: bool) -> None:
    """Unless `is_quantized`, it holds the same experts in BF16."""
    torch.manual_seed(0)
    tensors = {name: dense_tensor(name, shape) for name, shape in _SHAPES.items()}
    for layer in range(LAYERS):
        checkpoint = Checkpoint(NVFP4, HIDDEN, INTERMEDIATE, torch.device("cpu"), layer)
        for name, shards in (("gate_up_proj", (GATE, UP)), ("down_proj", (DOWN,))):
            experts = [_expert(checkpoint, e, shards, is_quantized) for e in range(EXPERTS)]
            for suffix in experts[0]:
                key = f"{_MODEL}.layers.{layer}.mlp.experts.{name}{suffix}"
                tensors[key] = torch.stack([expert[suffix] for expert in experts])
    config = _CONFIG | ({"quantization_config": _QUANTIZATION} if is_quantized else {})
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")


def _expert(checkpoint, expert, shards, is_quantized):
    parts = [checkpoint.projection(expert, shard) for shard in shards]
    if not is_quantized:
        return {"": torch.cat([checkpoint.matrix(part) for part in parts]).bfloat16()}
    global_scales = torch.stack([part.global_scale for part in parts]).squeeze()
    return {
        "": torch.cat([part.values for part in parts]),
        "_weight_scale": torch.cat([part.scales for part in parts]),
        "_weight_scale_2": global_scales,
        "_input_scale": torch.full_like(global_scales, STATIC_INPUT_SCALE),
    }
