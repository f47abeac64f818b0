"""A seeded matrix of integers as AWQ and GPTQ store it, by SGLang's packers."""

import torch
from sglang.srt.layers.quantization.utils import pack_cols, pack_rows


def in_words(projection, bits, quantization):
    """`quantization` is the checkpoint's `quantization_config`."""
    values, scales, _, _, zeros = projection
    zeros = torch.zeros_like(scales) if zeros is None else zeros
    codes, zeros = (matrix.T.int() + 2 ** (bits - 1) for matrix in (values, zeros))
    scales = scales.T.contiguous()
    if quantization["quant_method"] == "awq":
        return {"qweight": _awq_words(codes), "qzeros": _awq_words(zeros), "scales": scales}
    return {
        "qweight": pack_rows(codes, bits, *codes.shape),
        "qzeros": pack_cols(zeros - 1, bits, *zeros.shape),
        "scales": scales,
        "g_idx": torch.arange(len(codes), dtype=torch.int32) * len(zeros) // len(codes),
    }


def _awq_words(codes):
    even_then_odd = codes.unflatten(1, (-1, 4, 2)).mT.flatten(1)
    return pack_cols(even_then_odd, 4, *codes.shape)
