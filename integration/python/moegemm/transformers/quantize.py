"""Replaces a model's experts with transformers' own FP8 experts, so that it saves as usual."""

import inspect
import math

import torch
from torch import nn
from transformers import FineGrainedFP8Config, PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import PrefixChange, WeightConverter
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

from ..binding import MoegemmError
from ..checkpoints import DeclinedError
from ..checkpoints.recipe import SMALLEST_BLOCK
from ..ops import quantize_weights
from ..ops.quantizer import GROUP
from . import register
from .adoption import adopt
from .experts import NAME, chooses_moegemm, find_experts, is_quantized, naming, projections
from .layer import Origin
from .rules import companion_rules, is_by_expert, renames_experts
from .stock_fp8 import fp8_experts_like


def quantize_experts(model: PreTrainedModel) -> None:
    paths = list(find_experts(model))
    if not paths:
        raise MoegemmError(f"{type(model).__name__} has no experts that take an implementation")
    if not any(is_quantized(model.get_submodule(path)) for path in paths):
        _quantize(model, paths)
    register()
    if not chooses_moegemm(model.get_submodule(paths[0])):
        model.set_experts_implementation(NAME)


def _quantize(model: PreTrainedModel, paths: list[str]) -> None:
    if getattr(model.config, "quantization_config", None) is not None:
        raise MoegemmError("the model is already quantized, but for its experts")
    block = min(_largest_block(model.get_submodule(path)) for path in paths)
    linears = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    config = FineGrainedFP8Config(weight_block_size=(block, block), modules_to_not_convert=linears)
    replacements = {path: _empty_fp8_experts(model.get_submodule(path), config) for path in paths}

    # Nothing is refused from here on. Each layer's weights are freed before the next is made.
    for path, replacement in replacements.items():
        _fill(replacement, model.get_submodule(path), block)
        adopt(replacement, Origin(config.to_dict()))
        model.set_submodule(path, replacement)
    model.config.quantization_config = config
    if hasattr(model.config, "expert_dtype"):  # It outlives the dequantizing of FP4 experts.
        model.config.expert_dtype = "fp8"
    model.is_quantized = True
    _save_scales_like_weights(model, config)


def _largest_block(experts: nn.Module) -> int:
    """transformers loads only blocks that divide both sizes."""
    sizes = experts.down_proj.shape[1:]
    block = math.gcd(GROUP, *sizes)
    if block < SMALLEST_BLOCK:
        with naming(experts):
            raise DeclinedError(f"their sizes, {list(sizes)}, are no multiples of {SMALLEST_BLOCK}")
    return block


def _empty_fp8_experts(experts: nn.Module, config: FineGrainedFP8Config) -> nn.Module:
    with naming(experts):
        for name in projections(experts):
            weights = getattr(experts, name)
            if weights.is_meta or type(weights) is not nn.Parameter:
                raise DeclinedError(f"their {name} is offloaded or sharded")
            if not torch.stack(weights.detach().aminmax()).isfinite().all():
                raise DeclinedError(f"their {name} holds a NaN or an infinity")
        return fp8_experts_like(experts, config)


def _fill(replacement: nn.Module, experts: nn.Module, block: int) -> None:
    for name in projections(experts):
        values, scales = quantize_weights(getattr(experts, name), block_n=block, block_k=block)
        setattr(replacement, name, nn.Parameter(values, requires_grad=False))
        setattr(replacement, f"{name}_scale_inv", nn.Parameter(scales, requires_grad=False))


def _save_scales_like_weights(model: PreTrainedModel, config: FineGrainedFP8Config) -> None:
    """Saving splits fused weights by expert, under the checkpoint's names. Scales have to follow.

    In transformers 5.17 a weight's rule matches its scales too. Later releases need a rule for
    each, which their quantizer derives from the model.
    """
    rules = getattr(model, "_weight_conversions", None)
    if rules is None:  # It was not loaded, and would be saved by these.
        rules = get_model_conversion_mapping(model, add_legacy=False)
        rules = [rule for rule in rules if not isinstance(rule, PrefixChange)]
    # Only some releases' renamings take the scales along, so fused weights keep their own name.
    rules = [rule for rule in rules if not renames_experts(rule)]
    add_rules = FineGrainedFP8HfQuantizer(config, pre_quantized=False).update_weight_conversions
    if "model" in inspect.signature(add_rules).parameters:
        # It also adds renamings for other makers' names, which saving would apply backwards.
        extended = add_rules(rules, model)
        rules = [rule for rule in extended if isinstance(rule, WeightConverter) or rule in rules]
    elif any(map(is_by_expert, rules)):  # Its own would drop a grid's axes of one element.
        rules += companion_rules(rules)
    model._weight_conversions = rules
