"""Reads what a Hugging Face `quantization_config` says of the experts' inputs."""

from collections.abc import Mapping
from typing import Any

from ..abi import PER_TENSOR, WHOLE
from ..ops.quantizer import GROUP
from .formats import UNQUANTIZED, Inputs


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
