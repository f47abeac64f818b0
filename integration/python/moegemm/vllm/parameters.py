"""The parameters in which each of vLLM's methods loads a projection, and which then run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from vllm.model_executor.utils import move_parameter, replace_parameter

from ..checkpoints import Recipe, integers
from ..ops import Weights


class Layout(NamedTuple):
    """The names of parameters, after "w13_" or "w2_"."""

    scales: str = "weight_scale"
    extra: str = ""  # NVFP4's global scales, or zero points.
    convert: Callable[..., tuple[Any, ...]] = lambda *tensors: tensors

    def prepare(self, layer: nn.Module, projection: str, recipe: Recipe) -> Weights:
        """It may overwrite the parameters, and so takes them only once for each time they load."""
        for alias in (f"{projection}_weight_packed", f"{projection}_qweight"):
            if hasattr(layer, alias):
                move_parameter(layer, alias, f"{projection}_weight")
        has_extra = recipe.weights.type in ("NVFP4", "UINT4")
        values, scales, extra = self.convert(
            getattr(layer, f"{projection}_weight").data,
            getattr(layer, f"{projection}_{self.scales}").data,
            getattr(layer, f"{projection}_{self.extra}").data if has_extra else None,
        )
        if recipe.weights.type == "INT8" and values.dtype is torch.uint8:
            values = integers.signed(values)
        return recipe.prepare(values, scales, extra=extra)

    def store(self, layer: nn.Module, projection: str, weights: Weights, recipe: Recipe) -> None:
        """Packed weights hold their scales and zero points, which leaves those parameters empty.

        A direct reload loads each parameter into the storage that it has. Packed weights have room
        for them all, so an empty one marks its own place there, after the values.
        """
        start = getattr(layer, f"{projection}_weight").nbytes
        replace_parameter(layer, f"{projection}_weight", weights.data)
        if weights.scales is not None:
            replace_parameter(layer, f"{projection}_{self.scales}", weights.scales)
            return
        room = getattr(layer, f"{projection}_weight").data.flatten()
        for name in (self.scales, *[self.extra] * (recipe.weights.type == "UINT4")):
            if (parameter := getattr(layer, f"{projection}_{name}", None)) is not None:
                size, parameter.data = parameter.nbytes, room[start:start].view(parameter.dtype)
                start += size

    def weights(self, layer: Any, projection: str, recipe: Recipe) -> Weights:
        """Those that have been stored. GPTQ has parameters for biases whether or not any load."""
        has_bias = layer.moe_config.has_bias or layer._loaded_expert_biases
        return Weights(
            getattr(layer, f"{projection}_weight"),
            None if recipe.weights.is_packed else getattr(layer, f"{projection}_{self.scales}"),
            getattr(layer, f"{projection}_bias", None) if has_bias else None,
        )


def _with_divisors(values: Tensor, scales: Tensor, divisors: Tensor) -> tuple[Tensor, ...]:
    return values, scales, divisors.reciprocal()


MODELOPT_NVFP4 = Layout(extra="weight_scale_2")
COMPRESSED_NVFP4 = Layout(extra="weight_global_scale", convert=_with_divisors)
COMPRESSED_INTEGERS = Layout(extra="weight_zero_point", convert=integers.from_compressed_tensors)
AWQ = Layout("scales", "qzeros", integers.from_awq)
GPTQ = Layout("scales", convert=integers.from_gptq)
CONVERTED_INTEGERS = Layout("scales", "qzeros")  # AWQ or GPTQ, which vLLM reorders as they load.
