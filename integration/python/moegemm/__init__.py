"""Quantized expert layers for mixture-of-experts models.

`moegemm.ops` has the PyTorch ops, and `moegemm.binding` the C API. Importing this package loads
neither PyTorch nor a runtime.
"""

from typing import TYPE_CHECKING

from .binding import MoegemmError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

__all__ = ["MoegemmError", "quantize_experts", "register"]


def register() -> None:
    """Makes `experts_implementation="moegemm"` available in transformers. Call it before loading.

    "moegemm_fp8_inputs" is the same, but gives FP8 inputs to FP8 and MXFP4 weights that have none.
    """
    from . import transformers

    transformers.register()


def quantize_experts(model: "PreTrainedModel") -> None:
    """Turns a transformers model's experts into FP8, in place, and has moegemm run them.

    The rest of the model keeps its types. `save_pretrained` then writes an FP8 checkpoint that
    transformers loads with or without moegemm. A model that is refused is left as it was.
    """
    from .transformers import quantize

    quantize.quantize_experts(model)
