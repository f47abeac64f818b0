"""Gives an experts module the parameters that its checkpoint holds, for transformers to fill."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from ..checkpoints import DeclinedError
from .experts import PROJECTIONS, SCALE_SUFFIXES, VALUE_SUFFIXES, projections
from .files import Source
from .layer import Origin
from .rules import is_by_expert, is_companion

_UNQUANTIZED = {"BF16", "F16", "F32", "F64"}


def is_plain(sources: dict[str, Source]) -> bool:
    """Whether the layer is there, and no rule of its model reorders or transposes its weights."""
    values = _ending_in(sources, VALUE_SUFFIXES)
    return bool(values) and all(not s.rule or is_companion(s.rule) for s in values.values())


def is_quantized(sources: dict[str, Source]) -> bool:
    parts = (
        part for s in _ending_in(sources, VALUE_SUFFIXES).values() for part in s.parts.values()
    )
    return any(entry.type not in _UNQUANTIZED for part in parts for entry in part)


def essential_keys(sources: dict[str, Source]) -> list[str]:
    """A sample of the keys without which a quantized layer is wrong."""
    essential = (
        _ending_in(sources, VALUE_SUFFIXES + SCALE_SUFFIXES) if is_quantized(sources) else {}
    )
    return [key for source in essential.values() for key in source.first_keys]


def parameters(experts: nn.Module, sources: dict[str, Source]) -> dict[str, Tensor]:
    tensors = {
        name: source.parameter()
        for name, source in sources.items()
        if not source.rule or is_companion(source.rule)
    }
    for name, source in _ending_in(sources, VALUE_SUFFIXES).items():
        by_expert = source.rule is not None and is_by_expert(source.rule)
        if by_expert and not experts.is_concatenated:
            raise DeclinedError("their gate and up alternate, and the checkpoint has them apart")
        if experts.is_transposed and not by_expert and not name.endswith("_blocks"):
            raise DeclinedError("their weights are transposed")
        stock = getattr(experts, next(p for p in PROJECTIONS if name.startswith(p)))
        expected = [len(stock), stock.shape[2 if experts.is_transposed else 1]]
        if list(tensors[name].shape[:2]) != expected:
            raise DeclinedError(
                f"the checkpoint's {name} is {list(tensors[name].shape)}, and the model has"
                " {} experts of {} rows".format(*expected)
            )
    return tensors


def replace_parameters(experts: nn.Module, tensors: dict[str, Tensor]) -> None:
    for name, _ in list(experts.named_parameters(recurse=False)):
        if name.startswith(projections(experts)):
            delattr(experts, name)
    for name, tensor in tensors.items():
        experts.register_parameter(name, nn.Parameter(tensor, requires_grad=False))
    experts._is_hf_initialized = True  # The model's initializer knows only 16-bit weights.


def origin(path: str, sources: dict[str, Source], config: Mapping[str, Any]) -> Origin:
    """A config may target a matrix by its name in the checkpoint, or by that in the model."""
    names, gate_apart = [], False
    for name, source in _ending_in(sources, VALUE_SUFFIXES).items():
        apart = len(source.parts) == 2
        parts = ["gate_proj", "up_proj"] if apart else [name.removesuffix("_packed")]
        for key, part in zip(source.first_keys, parts, strict=True):
            names.append((key.rpartition(".weight")[0] or key, f"{path}.0.{part}", path))
        gate_apart |= apart
    return Origin(config, names, gate_apart)


def _ending_in(sources: dict[str, Source], suffixes: Iterable[str]) -> dict[str, Source]:
    names = (projection + suffix for projection in PROJECTIONS for suffix in suffixes)
    return {name: sources[name] for name in names if name in sources}
