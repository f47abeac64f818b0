"""Whether a layer may leave its inputs at 16 bits where that is faster, as it is for few tokens."""

import os

PRECISION_VARIABLE = "MOEGEMM_PRECISION"


def precision(*, is_strict: bool) -> str:
    """For `LayerOptions`. A runtime `is_strict` if it is to keep one formula for every batch."""
    word = os.environ.get(PRECISION_VARIABLE, "").strip().lower() or "fastest"
    if word not in ("fastest", "quantized"):
        raise ValueError(f"{PRECISION_VARIABLE} is {word!r}; allowed: fastest, quantized")
    return "quantized" if is_strict else word
