"""Small seeded models from transformers' config classes, and ways to load and judge them."""

import copy
import os
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import transformers
from reference import assert_rows_close, assert_same_bytes, dequantize, random_routing, random_rows
from torch import nn
from transformers.distributed import DistributedConfig

import moegemm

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
OTHER_FAMILIES = {
    "granitemoe": {"intermediate_size": 128, "num_local_experts": 4},
    "gpt_oss": {"intermediate_size": 96, "num_local_experts": 4, "swiglu_limit": 1.0},
    "nemotron_h": {
        "layers_block_type": ["full_attention", "moe", "moe"],
        "num_hidden_layers": 3,
        "moe_intermediate_size": 128,
        "moe_shared_expert_intermediate_size": 32,
        "moe_latent_size": 256,
        "hidden_size": 128,
        "n_routed_experts": 4,
    },
    "gemma4_text": {
        "enable_moe_block": True,
        "intermediate_size": 32,
        "moe_intermediate_size": 192,
        "num_experts": 4,
        "top_k_experts": 2,
        "hidden_size_per_layer_input": 0,
        "head_dim": 32,
        "global_head_dim": 32,
    },
}
TOKENS = torch.arange(1, 49).view(2, 24)
# The stock experts do not quantize their inputs. E4M3 roundings of 2.6% each, through gate, up and
# w2, come to about 5% of a layer's output. In these models two such layers decide the logits.
EXPERTS_TOLERANCE = 0.1
LOGIT_TOLERANCE = 0.15


def experts_of(model: nn.Module) -> dict[str, nn.Module]:
    return {name: module for name, module in model.named_modules() if name.endswith(".experts")}


def make_model(family: str, **changes: object) -> transformers.PreTrainedModel:
    """In BF16, with experts strong enough to decide the logits."""
    sizes = SIZES | (FAMILIES | OTHER_FAMILIES).get(family, {}) | changes
    config = transformers.AutoConfig.for_model(family, **sizes)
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
        block = experts.block_size
        for projection in ("gate_up_proj", "down_proj"):
            values, scales = (getattr(experts, projection + end) for end in ("", "_scale_inv"))
            target = getattr(twin.get_submodule(name), projection)
            target.data.copy_(dequantize(values.detach(), scales.detach().float(), *block))
    return twin


@torch.no_grad()
def logits(model: nn.Module) -> torch.Tensor:
    return model(TOKENS.to(model.device)).logits.float().cpu()


def assert_logits_close(model: nn.Module, stock: nn.Module) -> None:
    """A near tie in a router may send a token elsewhere, so a few tokens may differ more."""
    actual, expected = logits(model), logits(stock)
    errors = (actual - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.quantile(0.85) <= LOGIT_TOLERANCE  # NaN if any is.


def assert_same_tensors(actual: dict, expected: dict) -> None:
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert_same_bytes(actual[name], tensor)


def of_experts(tensors: dict) -> dict:
    return {name: tensor for name, tensor in tensors.items() if ".experts." in name}


def batch(device: torch.device | str = "cpu") -> tuple[torch.Tensor, ...]:
    return random_rows(7, 256, device=device), *random_routing(7, 4, 2, device)


def assert_agrees_with_stock(model: nn.Module, stock: nn.Module, device: torch.device) -> None:
    """Then it spoils an expert of `stock`, to show that the logits would tell."""
    assert_logits_close(model, stock)
    inputs = batch(device)
    for name, experts in experts_of(model).items():
        assert_rows_close(experts(*inputs), stock.get_submodule(name)(*inputs), EXPERTS_TOLERANCE)

    next(iter(experts_of(stock).values())).down_proj.data[1] = 0
    with pytest.raises(AssertionError):
        assert_logits_close(model, stock)


def load(folder: Path, **settings: object) -> nn.Module:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, **settings)
    # transformers 5.17 loads DeepSeek-V4's norms as FP32, which its BF16 linears then refuse.
    for name, module in model.named_modules():
        if name.endswith("norm"):
            module.bfloat16()
    return model


def load_quantized(folder: Path, device: torch.device | None, **settings: object) -> nn.Module:
    moegemm.register()
    settings = {
        "experts_implementation": "moegemm",
        "device_map": device and device.type,
    } | settings
    return load(folder, **settings)


def join_two_ranks(rank: int, folder: Path) -> DistributedConfig:
    """Returns the config that splits the experts between them."""
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", None, timedelta(minutes=2), 2, rank, store)
    newer = hasattr(DistributedConfig, "ep_size")
    parallel = {"ep_size": 2, "tp_plan": {}} if newer else {"enable_expert_parallel": True}
    return DistributedConfig(2, **parallel)


def assert_ranks_agree(sharded: torch.Tensor, whole: torch.Tensor) -> None:
    errors = (sharded - whole).norm(dim=-1) / whole.norm(dim=-1)
    assert errors.quantile(0.85) <= LOGIT_TOLERANCE / 2


def assert_generate_follows_the_logits(model: nn.Module) -> None:
    prompt = TOKENS[:, :4].to(model.device)
    result = model.generate(
        prompt, max_new_tokens=6, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    assert result.sequences.shape == (2, 10)
    stepwise, whole = torch.stack(result.logits, dim=1), model(result.sequences).logits[:, 3:-1]
    assert ((stepwise - whole).norm(dim=-1) / whole.norm(dim=-1)).median() <= LOGIT_TOLERANCE
