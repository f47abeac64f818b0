"""Small seeded transformers models, from the real config classes."""

import copy

import torch
import transformers
from reference import GROUP, dequantize
from torch import nn

SIZES = {
    "vocab_size": 64,
    "hidden_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "eos_token_id": None,
}
FAMILIES = {
    "mixtral": {"intermediate_size": 256, "num_local_experts": 4},
    "qwen3_moe": {"moe_intermediate_size": 256, "num_experts": 4, "norm_topk_prob": True},
    "deepseek_v3": {
        "moe_intermediate_size": 256,
        "intermediate_size": 128,
        "n_routed_experts": 4,
        "n_group": 1,
        "topk_group": 1,
        "first_k_dense_replace": 1,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
    },
    "deepseek_v4": {
        "moe_intermediate_size": 256,
        "n_routed_experts": 4,
        "num_key_value_heads": 1,
        "head_dim": 64,
        "q_lora_rank": 32,
        "o_groups": 2,
        "o_lora_rank": 32,
        "mlp_layer_types": ["hash_moe", "moe"],
        "swiglu_limit": 1.0,  # Low enough to matter.
    },
}


def experts_of(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if name.endswith(".experts")}


def make_model(family: str, **changes: object) -> transformers.PreTrainedModel:
    """In BF16, with experts strong enough to decide the logits."""
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES.get(family, {}) | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for experts in experts_of(model).values():
        for weights in experts.parameters():
            nn.init.normal_(weights, std=weights.shape[-1] ** -0.5)
    for name, table in model.state_dict().items():
        if name.endswith("tid2eid"):  # DeepSeek-V4's first layers route by token.
            table.copy_(torch.rand(len(table), 4).topk(2).indices)
    return model


def dequantized_twin(original: nn.Module, quantized: nn.Module) -> nn.Module:
    """`original`, with the stock implementation on the weights that `quantized` stands for."""
    twin = copy.deepcopy(original)
    twin.set_experts_implementation("eager")
    for name, experts in experts_of(quantized).items():
        for projection in ("gate_up_proj", "down_proj"):
            values, scales = (getattr(experts, projection + end) for end in ("", "_scale_inv"))
            target = getattr(twin.get_submodule(name), projection)
            target.data.copy_(dequantize(values.detach(), scales.detach().float(), GROUP))
    return twin
