"""The experts implementation. It reads a module's own weights, and keeps no copy of them."""

import weakref

import torch
from torch import Tensor, nn
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from ..ops import LayerOptions, Weights, routed_layer
from .fp4 import packed_weights
from .options import NAME, is_fp4, layer_options, refusal

_known_options: weakref.WeakKeyDictionary[nn.Module, LayerOptions] = weakref.WeakKeyDictionary()


def register() -> None:
    ALL_EXPERTS_FUNCTIONS.register(NAME, experts_forward)
    ALL_FP8_EXPERTS_FUNCTIONS.register(NAME, experts_forward)


def experts_forward(
    experts: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    """Under expert parallelism a foreign slot's id is past the local experts, and is skipped."""
    if hidden_states.dtype is torch.float32:  # As from DeepSeek-V4's norms in transformers 5.17.
        rounded = hidden_states.bfloat16()
        return experts_forward(experts, rounded, top_k_index, top_k_weights).float()
    if torch.compiler.is_compiling():
        options = _options(experts)
    elif experts in _known_options:
        options = _known_options[experts]
    else:
        options = _known_options[experts] = _options(experts)
    w13, w2 = packed_weights(experts) if is_fp4(experts) else _fp8_weights(experts)
    return routed_layer(
        hidden_states.contiguous(),
        top_k_index.contiguous(),
        top_k_weights.contiguous(),
        w13,
        w2,
        options,
    )


def _fp8_weights(experts: nn.Module) -> tuple[Weights, Weights]:
    return (
        Weights(experts.gate_up_proj, experts.gate_up_proj_scale_inv),
        Weights(experts.down_proj, experts.down_proj_scale_inv),
    )


def _options(experts: nn.Module) -> LayerOptions:
    if not hasattr(experts, "down_proj_scale_inv"):
        raise refusal(
            experts,
            "its weights are not quantized. Call moegemm.quantize_experts(model), or load an FP8"
            " or FP4 checkpoint on a GPU: without one, transformers dequantizes it",
        )
    return layer_options(experts)
