"""Muse Spark normalizes each expert's output before the sum, and has a class of layer for that.

With tensor parallelism the ranks must add their shares first, so the model's own finalizer does it.
"""

import sys
from typing import Any

from ..checkpoints import NVFP4, DeclinedError, WeightFormat

_MODULE = "vllm.models.muse_spark.nvidia.muse_moe_runner"  # Slow to import.


def owns(a_class: type) -> bool:
    return a_class.__module__ == _MODULE


def check(moe: Any, weights: WeightFormat) -> None:
    if weights != NVFP4:
        raise DeclinedError(f"Muse Spark quantizes {weights} in a way of its own")
    if moe.activation_format.is_batched:
        raise DeclinedError("each expert's output is normalized, and the dispatcher batches them")
    try:
        sys.modules[_MODULE]._validate_route_major_deployment(moe)
    except NotImplementedError as error:
        raise DeclinedError(f"Muse Spark's finalizer refuses the deployment ({error})") from error
