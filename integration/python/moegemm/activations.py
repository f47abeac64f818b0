"""The activations of moegemm.h, in plain PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from .ops import LayerOptions


def activate(gate: Tensor, up: Tensor, options: LayerOptions) -> Tensor:
    """An activation without a gate takes `gate` alone."""
    gate, up = _factors(gate, up, options)
    return gate if options.gate_order == "none" else gate * up


def _factors(gate: Tensor, up: Tensor, options: LayerOptions) -> tuple[Tensor, Tensor]:
    name = options.activation
    limit = options.activation_limit or {"clamped_silu": 10, "situ": 1}.get(name, 7)
    if name in ("clamped_silu", "gpt_oss"):
        alpha, offset = (1.702, 1) if name == "gpt_oss" else (1, options.activation_offset)
        gate, alpha = gate.clamp(max=limit), options.activation_alpha or alpha
        return gate * torch.sigmoid(alpha * gate), up.clamp(-limit, limit) + offset
    if name == "capped_silu":
        return functional.silu(gate).clamp(max=limit), up.clamp(-limit, limit)
    if name == "situ":
        cap = options.activation_up_limit
        up = cap * torch.tanh(up / cap) if cap else up
        return limit * torch.tanh(gate / limit) * torch.sigmoid(gate), up
    if name == "squared_relu":
        return gate.relu().square(), up
    if name == "silu":
        return functional.silu(gate), up
    return functional.gelu(gate, approximate={"gelu": "none", "gelu_tanh": "tanh"}[name]), up
