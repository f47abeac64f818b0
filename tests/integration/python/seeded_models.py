"""Writes small models with seeded weights, as real checkpoints name and store them."""

from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from vllm_settings import PER_TOKEN, compressed_fp8, compressed_nvfp4

from moegemm.bench.checkpoint import DOWN, GATE, UP, Checkpoint, Projection
from moegemm.bench.presets import QUANTIZATIONS
from moegemm.checkpoints import BY_CHANNEL, MXFP4, NVFP4, WeightFormat

LAYERS, EXPERTS, VOCABULARY = 2, 16, 4096
_SHARED = {
    "num_hidden_layers": LAYERS,
    "num_local_experts": EXPERTS,
    "num_experts_per_tok": 4,
    "vocab_size": VOCABULARY,
    "head_dim": 128,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "dtype": "bfloat16",
}
_DENSE = [
    f"model.layers.{layer}.{name}"
    for layer in range(LAYERS)
    for name in ("mlp.gate", *(f"self_attn.{part}_proj" for part in "qkvo"))
]
QUANTIZED = {
    "v4": (MXFP4, QUANTIZATIONS["mxfp4-v4"] | {"modules_to_not_convert": _DENSE}),
    "fp8-block": (
        WeightFormat("FP8"),
        QUANTIZATIONS["fp8-block"] | {"modules_to_not_convert": _DENSE},
    ),
    "gpt-oss": (MXFP4, QUANTIZATIONS["mxfp4"]),
    "nvfp4": (NVFP4, compressed_nvfp4()),
    "fp8-channel": (
        WeightFormat("FP8", BY_CHANNEL),
        compressed_fp8({"strategy": "channel"}, PER_TOKEN),
    ),
}


def write_model(folder: Path, name: str, *, is_quantized: bool) -> None:
    """Unless `is_quantized`, it holds the same experts in BF16. V4's get Qwen3's attention."""
    weights, quantization = QUANTIZED[name]
    if name == "gpt-oss":
        hidden, intermediate, name_experts = 2880, 576, _gpt_oss_experts
        config = transformers.GptOssConfig(intermediate_size=intermediate, **_SHARED)
    else:
        hidden, intermediate, name_experts = 1024, 256, _separate_experts
        sizes = {"hidden_size": hidden, "moe_intermediate_size": intermediate}
        config = transformers.Qwen3MoeConfig(norm_topk_prob=True, **sizes, **_SHARED)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    tensors = {
        k: dense_tensor(k, p.shape) for k, p in model.named_parameters() if "experts" not in k
    }
    for layer in range(LAYERS):
        checkpoint = Checkpoint(weights, hidden, intermediate, torch.device("cpu"), layer)
        experts = {
            shard: [checkpoint.projection(expert, shard) for expert in range(EXPERTS)]
            for shard in (GATE, UP, DOWN)
        }
        for parts in () if is_quantized else experts.values():
            parts[:] = [Projection(checkpoint.matrix(p).bfloat16(), None, p.bias) for p in parts]
        for key, tensor in name_experts(experts):
            suffix = "_inv" * (weights.has_blocks and key.endswith("_scale"))
            tensors[f"model.layers.{layer}.mlp.experts.{key}{suffix}"] = tensor.contiguous()
    config.architectures = [type(model).__name__]
    if is_quantized:
        config.quantization_config = quantization
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors")


def dense_tensor(name, shape):
    if "norm" in name:
        return torch.ones(shape).bfloat16()
    return (torch.randn(shape) / (1 if "embed" in name else shape[-1] ** 0.5)).bfloat16()


def _separate_experts(experts):
    for shard, name in ((GATE, "gate"), (UP, "up"), (DOWN, "down")):
        for expert, (values, scales, _, global_scale, _) in enumerate(experts[shard]):
            tensors = {"weight": values, "weight_scale": scales}
            if global_scale is not None:
                tensors = {"weight_packed": values, "weight_scale": scales}
                tensors["weight_global_scale"] = 1 / global_scale[None]
            for leaf, tensor in tensors.items():
                if tensor is not None:
                    yield f"{expert}.{name}_proj.{leaf}", tensor


def _gpt_oss_experts(experts):
    for name, shards in (("gate_up_proj", (GATE, UP)), ("down_proj", (DOWN,))):

        def alternating(field, shards=shards):
            parts = [torch.stack([getattr(p, field) for p in experts[shard]]) for shard in shards]
            return torch.stack(parts, 2).flatten(1, 2)

        yield f"{name}_bias", alternating("bias")
        if experts[DOWN][0].scales is None:
            yield name, alternating("values").mT
        else:
            yield f"{name}_blocks", alternating("values").unflatten(2, (-1, 16))
            yield f"{name}_scales", alternating("scales")
