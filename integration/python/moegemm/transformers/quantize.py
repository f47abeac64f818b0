"""Replaces a model's experts with transformers' own FP8 experts, so that it saves as usual."""

import inspect

import torch
from torch import nn
from transformers import FineGrainedFP8Config, PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import PrefixChange, WeightConverter
from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

from ..binding import MoegemmError
from ..ops import quantize_weights
from ..ops.quantizer import GROUP
from . import forward
from .options import NAME, PROJECTIONS, layer_options, refusal


def quantize_experts(model: PreTrainedModel) -> None:
    if getattr(model.config, "quantization_config", None) is not None:
        raise MoegemmError("the model is already quantized")
    linears = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    config = FineGrainedFP8Config(weight_block_size=(GROUP, GROUP), modules_to_not_convert=linears)
    replacements = {
        name: _empty_fp8_experts(model, module, config)
        for name, module in model.named_modules()
        if name.endswith(".experts") and hasattr(module, "_apply_gate")
    }
    if not replacements:
        raise MoegemmError(f"{type(model).__name__} has no experts that take an implementation")

    # Nothing is refused from here on. Each layer's weights are freed before the next is made.
    for name, replacement in replacements.items():
        _fill(replacement, model.get_submodule(name))
        model.set_submodule(name, replacement)
    model.config.quantization_config = config
    if hasattr(model.config, "expert_dtype"):  # It outlives the dequantizing of FP4 experts.
        model.config.expert_dtype = "fp8"
    model.is_quantized = True
    _save_scales_like_weights(model, config)
    forward.register()
    model.set_experts_implementation(NAME)


def _empty_fp8_experts(
    model: PreTrainedModel, experts: nn.Module, config: FineGrainedFP8Config
) -> nn.Module:
    """What loading the saved model will put in the place of `experts`, on the meta device."""
    options = layer_options(experts)
    if (hidden := experts.down_proj.shape[1]) % GROUP:
        raise refusal(experts, f"its hidden size, {hidden}, is no multiple of {GROUP}")
    for name in PROJECTIONS:
        weights = getattr(experts, name)
        if weights.is_meta or type(weights) is not nn.Parameter:
            raise refusal(experts, f"its {name} is offloaded or sharded")
        if not torch.stack(weights.detach().aminmax()).isfinite().all():
            raise refusal(experts, f"its {name} holds a NaN or an infinity")

    holder = nn.ModuleDict({"layer": nn.ModuleDict({"experts": experts})})
    holder.config = model.config
    replacement = replace_with_fp8_linear(holder, quantization_config=config).layer.experts
    for name in PROJECTIONS:  # Not FP4, whatever the model's config says.
        setattr(
            replacement, name, nn.Parameter(torch.empty_like(getattr(experts, name), device="meta"))
        )
    if layer_options(replacement) != options:
        raise refusal(experts, "transformers' FP8 experts would not keep its activation")
    return replacement.train(experts.training)


def _fill(replacement: nn.Module, experts: nn.Module) -> None:
    for name in PROJECTIONS:
        values, scales = quantize_weights(getattr(experts, name))
        setattr(replacement, name, nn.Parameter(values, requires_grad=False))
        setattr(replacement, f"{name}_scale_inv", nn.Parameter(scales, requires_grad=False))


def _save_scales_like_weights(model: PreTrainedModel, config: FineGrainedFP8Config) -> None:
    """Saving splits fused weights by expert, under the checkpoint's names. Scales have to follow.

    In transformers 5.17 a weight's rule matches its scales too. Later releases need a rule for
    each, which their quantizer derives from the model.
    """
    add_rules = FineGrainedFP8HfQuantizer(config, pre_quantized=False).update_weight_conversions
    if "model" not in inspect.signature(add_rules).parameters:
        return
    rules = getattr(model, "_weight_conversions", None)
    if rules is None:  # It was not loaded, and would be saved by these.
        rules = get_model_conversion_mapping(model, add_legacy=False)
        rules = [rule for rule in rules if not isinstance(rule, PrefixChange)]
    # The quantizer also adds renamings for other makers' names, which saving would apply backwards.
    model._weight_conversions = [
        rule
        for rule in add_rules(rules, model)
        if isinstance(rule, WeightConverter) or rule in rules
    ]
