"""A seeded matrix as its producer stores it, by the packers of compressed-tensors and vLLM."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.quantization.utils.quant_utils import awq_pack, gptq_pack

from ..checkpoint import STATIC_INPUT_SCALE, Projection
from ..producers import compressed_integers

SIGNS_OF_WORDS = ("w2_weight_shape", "w2_qweight")  # A layer with one loads integers in int32.


def floats(projection: Projection) -> dict[str, Any]:
    """Also INT8 for INT8 inputs. Under each name that one of vLLM's methods has for its tensors."""
    values, scales, _, global_scale, _ = projection
    return {
        "input_scale": torch.tensor(STATIC_INPUT_SCALE),
        "input_global_scale": torch.tensor(1 / STATIC_INPUT_SCALE),
        "weight_scale_2": global_scale,
        "weight_global_scale": None if global_scale is None else 1 / global_scale,
        **dict.fromkeys(("weight_scale", "weight_scale_inv"), scales),
        **dict.fromkeys(("weight", "weight_packed"), values),
    }


def integers(projection: Projection, bits: int, config: Mapping[str, Any]) -> dict[str, Any]:
    """For 16-bit inputs. `config` is the checkpoint's `quantization_config`."""
    values, scales, _, _, zeros = projection
    assert scales is not None
    if config["quant_method"] == "compressed-tensors":
        return compressed_integers(projection, bits)

    def packed(matrix: Tensor) -> Tensor:
        pack = awq_pack if config["quant_method"] == "awq" else gptq_pack
        return pack(matrix.T.int() + 2 ** (bits - 1), bits, *matrix.T.shape)

    qzeros = None if zeros is None else packed(zeros)
    return {"qweight": packed(values), "scales": scales.T, "qzeros": qzeros}
