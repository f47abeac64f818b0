"""Reads what a Hugging Face `quantization_config` says of the experts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..abi import PER_TENSOR, WHOLE
from ..ops.quantizer import GROUP
from .formats import UNQUANTIZED, DeclinedError, Inputs


class DeclaredScheme(NamedTuple):
    block: tuple[int, int] | None  # Of the weights, if they have one.
    inputs: Inputs
    has_zero_points: bool = False
    is_reordered: bool = False


def declared_scheme(config: Mapping[str, Any], names: Sequence[str]) -> DeclaredScheme:
    """Of the matrix that has these `names`."""
    if not config.get("config_groups"):
        block = config.get("weight_block_size")
        return DeclaredScheme((block[0], block[1]) if block else None, declared_inputs(config))
    scheme = _matching_scheme(config["config_groups"], names)
    weights = scheme.get("weights") or {}
    is_int4 = (weights.get("type"), weights.get("num_bits")) == ("int", 4)
    has_zero_points, is_reordered = not weights.get("symmetric", True), reorders_groups(weights)
    if has_zero_points and not is_int4:
        raise DeclinedError("their weights have zero points, and are not INT4")
    if is_reordered and not is_int4:
        raise DeclinedError("their weights' groups are reordered, and they are not INT4")
    rows, columns = weights.get("block_structure") or (1, weights.get("group_size") or WHOLE)
    block = None if columns == WHOLE else (rows, columns)
    inputs = scheme_inputs(scheme.get("input_activations"))
    return DeclaredScheme(block, inputs, has_zero_points, is_reordered)


def reorders_groups(arguments: Mapping[str, Any]) -> bool:
    """Of the `weights` of a scheme of compressed-tensors. Its other orders leave no trace."""
    return arguments.get("actorder") in ("group", "dynamic")


def _matching_scheme(groups: Mapping[str, Any], names: Sequence[str]) -> Any:
    """A target that gives the name outranks a pattern, and that outranks a module's class."""
    schemes = {target: scheme for scheme in groups.values() for target in scheme["targets"]}
    patterns = sorted(target for target in schemes if target.startswith("re:"))
    matches = [
        *(name for name in names if name in schemes),
        *(p for p in patterns if any(re.match(p.removeprefix("re:"), name) for name in names)),
        *(t for t in schemes if t.isidentifier() and re.search("Linear|Experts|MoE", t)),
    ]
    if not matches:
        raise DeclinedError(f"no scheme of their quantization_config targets {names[0]}")
    return schemes[matches[0]]


def declared_inputs(config: Mapping[str, Any]) -> Inputs:
    """Of a config in DeepSeek's style or that of compressed-tensors.

    Of several schemes, it is that for 4-bit weights, which only experts have. DeepSeek's
    `weight_block_size` says nothing of those.
    """
    if config.get("activation_scheme") == "static":
        return Inputs("FP8", PER_TENSOR, static=True)
    if config.get("activation_scheme") == "dynamic":
        return Inputs("FP8", GROUP, power_of_two=config.get("scale_fmt") == "ue8m0")
    schemes = list((config.get("config_groups") or {}).values())
    narrow = [scheme for scheme in schemes if (scheme.get("weights") or {}).get("num_bits") == 4]
    declared = {scheme_inputs(scheme.get("input_activations")) for scheme in narrow or schemes}
    return declared.pop() if len(declared) == 1 else UNQUANTIZED


def scheme_inputs(arguments: Mapping[str, Any] | None) -> Inputs:
    """Of the `input_activations` of a scheme of compressed-tensors."""
    if not arguments:
        return UNQUANTIZED
    kind = f"{'FP' if arguments.get('type') == 'float' else 'INT'}{arguments['num_bits']}"
    whole = WHOLE if arguments.get("strategy") == "token" else PER_TENSOR
    return Inputs(
        kind if arguments.get("symmetric", True) else f"asymmetric {kind}",
        arguments.get("group_size") or whole,
        static=not arguments.get("dynamic"),
        power_of_two="uint8" in str(arguments.get("scale_dtype")),
    )
