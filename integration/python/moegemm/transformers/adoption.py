"""Readies an experts module for moegemm, and minds it when the implementation changes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from transformers.integrations.finegrained_fp8 import FP8Experts

from . import packed
from .experts import NAME, aligned, chooses_moegemm, is_quantized, refusal
from .layer import Layer, Origin, describe


def adopt(experts: nn.Module, origin: Origin) -> Layer:
    layer = experts.moegemm = describe(experts, origin)
    for parameter in experts.parameters(recurse=False):
        if type(parameter) is nn.Parameter:
            parameter.data = aligned(parameter.data)
    if layer.recipe.weights.is_packed:
        packed.install_hooks(experts)
    if layer.recipe.weights.is_packed or not isinstance(experts, FP8Experts):
        experts.register_forward_pre_hook(_follow_the_implementation)
    return layer


def leave_unquantized(experts: nn.Module) -> None:
    """transformers' own implementation then runs these."""
    experts.moegemm = None


def _follow_the_implementation(experts: nn.Module, _: Any) -> None:
    if chooses_moegemm(experts):
        if experts.moegemm.recipe.weights.is_packed:
            packed.pack(experts)
    elif isinstance(experts, FP8Experts):
        packed.restore(experts)
    else:
        raise refusal(
            experts,
            f'the experts implementation is now "{experts.config._experts_implementation}", which'
            " cannot read their quantized weights. Load the model again with that implementation",
        )


def _adopt_unseen(experts: nn.Module) -> Layer | None:
    """For a module that was loaded before `register`, or not from a checkpoint."""
    config = getattr(experts.config, "quantization_config", None) or {}
    config = config if isinstance(config, Mapping) else config.to_dict()
    if is_quantized(experts):
        return adopt(experts, Origin({**_own_config(experts), **config}))
    if not config:
        raise refusal(
            experts,
            "their weights are not quantized. Call moegemm.quantize_experts(model), or load a"
            f' quantized checkpoint with experts_implementation="{NAME}"',
        )
    if config.get("quant_method") != "fp8":
        raise refusal(
            experts,
            "transformers did not load them quantized. It does for an fp8, compressed-tensors or"
            f' mxfp4 checkpoint, if from_pretrained gets experts_implementation="{NAME}"',
        )
    leave_unquantized(experts)
    return None


def _own_config(experts: nn.Module) -> dict[str, Any]:
    """A model with several configs has its quantization_config where its experts cannot see it."""
    return {
        "activation_scheme": experts.activation_scheme,
        "weight_block_size": experts.block_size,
        "scale_fmt": "ue8m0" if experts.down_proj_scale_inv.element_size() == 1 else "float",
    }


adopt_on_first_call = torch.compiler.disable(
    _adopt_unseen, reason="moegemm examines experts that it did not load in an eager call"
)
