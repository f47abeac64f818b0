"""The grouped GEMMs, the quantizer, weight packing and the expert layer, for PyTorch tensors.

Each runs where its tensors are: on the current stream of their GPU, or on the CPU backend. They
raise MoegemmError for what they cannot run. All but packing work under torch.compile and in CUDA
graphs.
"""

from ..abi import PER_TENSOR, WHOLE
from .devices import configure
from .gemm import grouped_gemm
from .layer import Weights, masked_layer, routed_layer, scored_layer
from .layer_plans import LayerOptions, Router
from .packing import pack_int4, pack_mxfp4, pack_nvfp4, unpack_int4, unpack_mxfp4, unpack_nvfp4
from .quantizer import quantize, quantize_weights

__all__ = [
    "PER_TENSOR",
    "WHOLE",
    "LayerOptions",
    "Router",
    "Weights",
    "configure",
    "grouped_gemm",
    "masked_layer",
    "pack_int4",
    "pack_mxfp4",
    "pack_nvfp4",
    "quantize",
    "quantize_weights",
    "routed_layer",
    "scored_layer",
    "unpack_int4",
    "unpack_mxfp4",
    "unpack_nvfp4",
]
