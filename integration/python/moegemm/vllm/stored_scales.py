"""vLLM loads the scales of integer weights in the model's type, which would round another."""

import functools
from typing import Any

import torch
from vllm.transformers_utils.config import get_safetensors_params_metadata

from ..checkpoints import DeclinedError

_SCALES_BESIDE = {"qweight": "scales", "weight_packed": "weight_scale"}
_DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32}


def check_unrounded(model: Any) -> None:
    """`model` is vLLM's ModelConfig."""
    for dtype in _stored_dtypes(model.model, model.revision) - {model.dtype}:
        stored, running = (str(each).removeprefix("torch.") for each in (dtype, model.dtype))
        raise DeclinedError(f"their scales are {stored}, which --dtype {running} would round")


@functools.cache
def _stored_dtypes(name: str, revision: str | None) -> set[torch.dtype]:
    tensors = get_safetensors_params_metadata(name, revision=revision)
    found = set()
    for key, tensor in tensors.items():
        matrix, _, leaf = key.rpartition(".")
        if "experts." in key and leaf in _SCALES_BESIDE and tensor["dtype"] == "I32":
            found.add(tensors.get(f"{matrix}.{_SCALES_BESIDE[leaf]}", {}).get("dtype"))
    return {dtype for word, dtype in _DTYPES.items() if word in found}
