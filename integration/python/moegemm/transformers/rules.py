"""Extends a model's rules for loading and saving its experts' weights to their quantized tensors.

Say that a rule takes `experts.*.gate_proj.weight` and `up_proj.weight` to `gate_up_proj`.
Its companion takes their `weight_scale` to `gate_up_proj_scale`, and converts no value.
"""

from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import (
    Concatenate,
    ConversionOps,
    MergeModulelist,
    WeightConverter,
    WeightRenaming,
    WeightTransform,
)

from .experts import PROJECTIONS

# What a checkpoint holds of a quantized linear layer, and how each ends a projection's name.
_SUFFIXES = {
    "weight": "",
    "weight_packed": "_packed",
    "weight_scale": "_scale",
    "weight_scale_inv": "_scale_inv",
    "weight_global_scale": "_global_scale",
    "weight_zero_point": "_zero_point",
    "weight_g_idx": "_g_idx",
    "weight_shape": "_shape",
    "input_scale": "_input_scale",
    "input_global_scale": "_input_global_scale",
    "activation_scale": "_activation_scale",
    "bias": "_bias",
}
_END = r"(?![\w.])"  # Unlike "$", every release drops this from a pattern that it saves by.


def loading_rules(rules: list[WeightTransform], has_gate: bool) -> list[WeightTransform]:
    """They must come before `rules`, where a quantizer may have added its own for the same keys."""
    peculiar = any(is_by_expert(rule) and not _moves_experts(rule) for rule in rules)
    return companion_rules(rules if peculiar else rules + _rules_for_linears(has_gate))


def companion_rules(rules: list[WeightTransform]) -> list[WeightTransform]:
    return [
        _companion(rule, leaf)
        for rule in filter(_moves_experts, rules)
        for leaf in _SUFFIXES
        if leaf != "weight" or isinstance(rule, WeightConverter)
    ]


def is_by_expert(rule: WeightTransform) -> bool:
    return "experts.*" in rule.source_patterns[0]


def is_companion(rule: WeightTransform) -> bool:
    return bool(rule.source_patterns[0].endswith(_END))


def renames_experts(rule: WeightTransform) -> bool:
    return isinstance(rule, WeightRenaming) and _moves_experts(rule)


def _moves_experts(rule: WeightTransform) -> bool:
    """Whether it only renames, stacks or joins their weights."""
    return (
        rule.target_patterns[0].endswith(tuple(f"experts.{name}" for name in PROJECTIONS))
        and all(source.endswith(".weight") for source in rule.source_patterns)
        and all(
            isinstance(operation, (MergeModulelist, Concatenate))
            for operation in getattr(rule, "operations", ())
        )
    )


def _rules_for_linears(has_gate: bool) -> list[WeightConverter]:
    """llm-compressor saves experts under these names, whatever the model's own files have."""
    first = {"gate_up_proj": ["gate_proj", "up_proj"]} if has_gate else {"up_proj": ["up_proj"]}
    return [
        WeightConverter(
            [rf"\.experts.*.{part}.weight" for part in parts],
            rf"\.experts.{name}",
            [MergeModulelist(dim=0)],
        )
        for name, parts in (first | {"down_proj": ["down_proj"]}).items()
    ]


def _companion(rule: WeightTransform, leaf: str) -> WeightTransform:
    sources = [source.removesuffix("weight") + leaf + _END for source in rule.source_patterns]
    target = rule.target_patterns[0] + _SUFFIXES[leaf] + _END
    if isinstance(rule, WeightConverter):
        operations = [_Stack(dim=0)] if is_by_expert(rule) else rule.operations
        companion = WeightConverter(sources, target, operations)
    else:
        companion = WeightRenaming(sources, target)
    companion.scope_prefix, companion.base_model_prefix = rule.scope_prefix, rule.base_model_prefix
    return companion


class _Stack(MergeModulelist):  # type: ignore[misc]
    """Stacks experts, and joins gate and up. Unlike transformers' own, it takes scalars too."""

    def convert(
        self,
        input_dict: dict[str, list[Tensor]],
        source_patterns: list[str],
        target_patterns: list[str],
        **_: Any,
    ) -> dict[str, Tensor]:
        parts = [torch.stack(torch.atleast_1d(input_dict.pop(key))) for key in source_patterns]
        return {target_patterns[0]: torch.cat(parts, dim=1) if parts[1:] else parts[0]}

    @property
    def reverse_op(self) -> ConversionOps:
        return _Unstack()


class _Unstack(ConversionOps):  # type: ignore[misc]
    def convert(
        self, input_dict: dict[str, list[Tensor]], target_patterns: list[str], **_: Any
    ) -> dict[str, Tensor]:
        ((stacked,),) = input_dict.values()
        parts = stacked.chunk(len(target_patterns), dim=1)
        return {
            pattern.replace("*", str(expert)): tensor
            for pattern, part in zip(target_patterns, parts, strict=True)
            for expert, tensor in enumerate(part.contiguous())
        }
