"""Learns from the headers of a checkpoint's files what they hold of each layer's experts."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor
from transformers import PreTrainedModel
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    WeightTransform,
    rename_source_key,
)

from ..checkpoints import DeclinedError
from .experts import PROJECTIONS, find_experts

_TYPES = {
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E8M0": torch.float8_e8m0fnu,
    "I8": torch.int8,
    "U8": torch.uint8,
    "I32": torch.int32,
    "I64": torch.int64,
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "F32": torch.float32,
    "F64": torch.float64,
}


class Entry(NamedTuple):
    key: str
    type: str
    shape: tuple[int, ...]


class Source(NamedTuple):
    """The checkpoint's tensors that make one parameter."""

    rule: WeightConverter | None
    parts: dict[str | None, list[Entry]]  # By the rule's pattern: gate and up, or only one.

    @property
    def first_keys(self) -> list[str]:
        """Of one expert, with gate before up."""
        patterns = self.rule.source_patterns if self.rule else [None]
        return [self.parts[pattern][0].key for pattern in patterns if pattern in self.parts]

    def parameter(self) -> Tensor:
        """On the meta device, in the checkpoint's own type."""
        forms = {
            (e.type, e.shape, len(entries)) for entries in self.parts.values() for e in entries
        }
        expected = len(self.rule.source_patterns) if self.rule else 1
        if len(forms) > 1 or len(self.parts) != expected:
            raise DeclinedError(f"the tensors beside {self.first_keys[0]} are missing or not alike")
        kind, shape, count = forms.pop()
        if kind not in _TYPES:
            raise DeclinedError(f"{self.first_keys[0]} is {kind}")
        tensor = torch.empty(shape, dtype=_TYPES[kind], device="meta")
        if not self.rule:
            return tensor
        (operation,) = self.rule.operations
        tensors = {pattern: [tensor] * count for pattern in self.parts}
        patterns = self.rule.source_patterns, self.rule.target_patterns
        return next(iter(operation.convert(tensors, *patterns).values()))


def read_experts(
    model: PreTrainedModel, files: Iterable[str], rules: list[WeightTransform]
) -> dict[str, dict[str, Source]]:
    """By the path of each experts module, and the name that `rules` give each of its parameters."""
    found: dict[str, dict[str, Source]] = {path: {} for path in find_experts(model)}
    paths = {_without_prefix(model, path): path for path in found}
    converters = {pattern: rule for rule in rules for pattern in rule.source_patterns}
    rename = _renamer(rules)
    for entry in _entries(files):
        target, pattern = rename(entry.key)
        path, _, name = target.rpartition(".")
        path = paths.get(_without_prefix(model, path), "")
        if path and name.startswith(PROJECTIONS):
            source = Source(converters.get(pattern), defaultdict(list))
            found[path].setdefault(name, source).parts[pattern].append(entry)
    return found


def dropped_keys(
    model: PreTrainedModel, keys: Iterable[str], rules: list[WeightTransform]
) -> list[str]:
    """Those that loading by `rules` would find no place for."""
    places = {_without_prefix(model, name) for name in model.state_dict()}
    rename = _renamer(rules)
    return [
        key
        for key in keys
        if not {_without_prefix(model, name) for name in (key, rename(key)[0])} & places
    ]


def _renamer(rules: list[WeightTransform]) -> Callable[[str], tuple[str, str | None]]:
    """From a checkpoint's key to the model's name, and the converter's pattern that took it."""
    renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
    return lambda key: rename_source_key(key, renamings, converters)


def _without_prefix(model: PreTrainedModel, name: str) -> str:
    """A base model's checkpoint loads into a model with a head, and the other way round."""
    return name.removeprefix(f"{model.base_model_prefix}.")


def _entries(files: Iterable[str]) -> Iterable[Entry]:
    for file in files:
        with safe_open(file, framework="pt") as tensors:
            for key in tensors.offset_keys():
                tensor = tensors.get_slice(key)
                yield Entry(key, tensor.get_dtype(), tuple(tensor.get_shape()))
