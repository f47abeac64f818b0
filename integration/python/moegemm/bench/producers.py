"""A seeded matrix of integers for 16-bit inputs, by the packer of compressed-tensors."""

from typing import Any

import torch
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32

from .checkpoint import Projection


def compressed_integers(projection: Projection, bits: int) -> dict[str, Any]:
    values, scales, _, _, zeros = projection
    zero_points = {} if zeros is None else {"weight_zero_point": pack_to_int32(zeros, bits, 0)}
    return {
        "weight_packed": pack_to_int32(values, bits),
        "weight_scale": scales,
        "weight_shape": torch.tensor(values.shape),
        **zero_points,
    }
