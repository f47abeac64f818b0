"""The contenders: moegemm, SGLang's own choice, and each backend that SGLang has for Hopper."""

from ...sglang import PLUGIN as PLUGIN
from ..runtime import OURS

# Each is a --moe-runner-backend.
BACKENDS = {
    OURS: "auto",
    "default": "auto",
    "triton": "triton",
    "deep_gemm": "deep_gemm",
    "flashinfer": "flashinfer_cutlass",
    "flashinfer_mxfp4": "flashinfer_mxfp4",
    "marlin": "marlin",
    "humming": "humming",
}
# SGLang's server replaces "auto" by these on Hopper, for the models that have such weights.
DEFAULTS = {"mxfp4": "marlin", "mxfp4-v4": "flashinfer_mxfp4", "fp8-tensor": "flashinfer_cutlass"}
