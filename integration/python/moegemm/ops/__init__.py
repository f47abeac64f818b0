"""The grouped GEMMs, the quantizer and the expert layer, for PyTorch tensors.

Each runs where its tensors are: on the current stream of their GPU, or on the CPU backend. They
work under torch.compile and in CUDA graphs, and raise MoegemmError for what they cannot run.
"""

from .devices import configure
from .gemm import grouped_gemm
from .layer import Weights, masked_layer, routed_layer
from .layer_plans import LayerOptions
from .quantizer import quantize, quantize_weights

__all__ = [
    "LayerOptions",
    "Weights",
    "configure",
    "grouped_gemm",
    "masked_layer",
    "quantize",
    "quantize_weights",
    "routed_layer",
]
