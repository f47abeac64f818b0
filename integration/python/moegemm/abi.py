"""moegemm.h in ctypes. The header documents every field."""

import ctypes
import operator
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from enum import IntEnum
from typing import Any

API_MAJOR = 1
API_MINOR = 1
DEVICE_CLAMPED = 1
DEVICE_NOT_PACKED = 2
WHOLE = -1
PER_TENSOR = -2
MAX_EXPERTS = 65536
MAX_DIMENSION = 1 << 20
MAX_ROWS = 1 << 30
MAX_LAYER_EXPERTS = 4096
MAX_TOP_K = 32
MAX_ROUTER_EXPERTS = 1024
MAX_ROUTER_GROUPS = 32
MAX_REORDERED_HIDDEN = 16384
MAX_STAGES = 8


class Status(IntEnum):
    OK = 0
    INVALID = 1
    UNSUPPORTED = 2
    NO_DEVICE = 3
    CUDA_FAILURE = 4
    OUT_OF_MEMORY = 5
    BAD_FILE = 6


class Backend(IntEnum):
    CUDA = 0
    CPU = 1


class Layout(IntEnum):
    OFFSETS = 0
    ROW_IDS = 1
    PREFIX_SUMS = 2
    MASKED = 3


class Type(IntEnum):
    DEFAULT = 0
    E4M3 = 1
    BF16 = 2
    FP16 = 3
    FP32 = 4
    INT32 = 5
    INT64 = 6
    INT8 = 7
    E8M0 = 8
    MXFP4 = 9
    NVFP4 = 10
    INT4 = 11
    UINT4 = 12


class WeightLayout(IntEnum):
    ROW_MAJOR = 0
    MXFP4_V1 = 1
    NVFP4_V1 = 2
    INT4_V1 = 3
    UINT4_V1 = 4


class ScaleRounding(IntEnum):
    EXACT = 0
    POWER_OF_TWO = 1


class LayerForm(IntEnum):
    ROUTED = 0
    MASKED = 1


class Activation(IntEnum):
    SILU = 0
    CLAMPED_SILU = 1
    GPT_OSS = 2
    CAPPED_SILU = 3
    GELU = 4
    GELU_TANH = 5
    SQUARED_RELU = 6
    SITU = 7


class GateOrder(IntEnum):
    STACKED = 0
    ALTERNATING = 1
    NONE = 2


class Weighting(IntEnum):
    AFTER_W2 = 0
    BEFORE_W2 = 1


class Precision(IntEnum):
    QUANTIZED = 0
    UNQUANTIZED = 1
    FASTEST = 2


class Scoring(IntEnum):
    NONE = 0
    SOFTMAX = 1
    SIGMOID = 2
    SQRT_SOFTPLUS = 3


class Choice(IntEnum):
    AUTO = 0
    ON = 1
    OFF = 2


class MoegemmError(RuntimeError):
    """A call was refused, or failed. `status` is an `abi.Status`."""

    def __init__(self, message: str, status: int = Status.INVALID) -> None:
        super().__init__(message)
        self.status = status


class Sized(ctypes.Structure):
    """A struct that begins with its own size, which is filled in here."""

    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)

    def __setattr__(self, name: str, value: Any) -> None:
        """ctypes would keep a misspelt field as a Python attribute, and wrap a large integer."""
        if not hasattr(type(self), name):
            raise TypeError(f"{type(self).__name__} has no field {name}")
        try:
            super().__setattr__(name, value)
        except TypeError as error:
            raise MoegemmError(f"{name} is {value!r}; {error}") from None
        kept = getattr(self, name)
        if isinstance(kept, int) and hasattr(value, "__index__") and kept != operator.index(value):
            raise MoegemmError(f"{name} is {value}, which does not fit its field")


class Error(ctypes.Structure):
    _fields_ = (("message", c_char * 512),)


class ContextDesc(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("backend", c_int32),
        ("sm_limit", c_int32),
        ("modelled_device", c_char_p),
    )


class ContextInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device_name", c_char * 128),
        ("profile", c_char * 32),
        ("backend", c_int32),
        ("compute_capability", c_int32),
        ("sm_count", c_int32),
        ("usable_sms", c_int32),
        ("memory_gbps", c_double),
        ("fp8_tflops", c_double),
        ("launch_us", c_double),
    )


class GemmDesc(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("experts", c_int64),
        ("n", c_int64),
        ("k", c_int64),
        ("max_rows", c_int64),
        ("expected_rows", c_int64),
        ("layout", c_int32),
        ("alignment", c_int32),
        ("input_type", c_int32),
        ("weight_type", c_int32),
        ("output_type", c_int32),
        ("input_scale_type", c_int32),
        ("weight_scale_type", c_int32),
        ("input_group", c_int32),
        ("weight_block_n", c_int32),
        ("weight_block_k", c_int32),
        ("batch_invariant", c_int32),
        ("reserved", c_int32),
        ("config", c_char_p),
    )


class ConfigInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kernel", c_char * 64),
        ("config", c_char * 192),
        ("verdict", c_char * 192),
        ("predicted_us", c_double),
        ("legal", c_int32),
        ("tuned", c_int32),
        ("tile_n", c_int32),
        ("tile_rows", c_int32),
        ("stages", c_int32),
        ("cluster", c_int32),
        ("ctas_per_sm", c_int32),
        ("warps_per_cta", c_int32),
        ("registers", c_int32),
        ("k_split", c_int32),
    )


class GemmInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("kernel", c_char * 64),
        ("workspace_bytes", c_int64),
        ("alignment_bytes", c_int64),
        ("weight_bytes", c_int64),
        ("input_scale_cols", c_int64),
        ("weight_scale_rows", c_int64),
        ("weight_scale_cols", c_int64),
        ("index_length", c_int64),
        ("weight_layout", c_int32),
        ("row_alignment", c_int32),
        ("portable", c_int32),
        ("reserved", c_int32),
    )


class Strides(ctypes.Structure):
    _fields_ = (("expert", c_int64), ("row", c_int64), ("col", c_int64))


class GemmArgs(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rows", c_int64),
        ("expert_index", c_void_p),
        ("input", c_void_p),
        ("input_scales", c_void_p),
        ("weights", c_void_p),
        ("weight_scales", c_void_p),
        ("output", c_void_p),
        ("input_row_stride", c_int64),
        ("output_row_stride", c_int64),
        ("input_scale_strides", Strides),
        ("weight_scale_strides", Strides),
        ("workspace", c_void_p),
        ("workspace_bytes", c_int64),
        ("device_status", c_void_p),
        ("stream", c_void_p),
    )


class PackArgs(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("experts", c_int64),
        ("n", c_int64),
        ("k", c_int64),
        ("weight_layout", c_int32),
        ("reserved", c_int32),
        ("values", c_void_p),
        ("scales", c_void_p),
        ("packed", c_void_p),
        ("device_status", c_void_p),
        ("stream", c_void_p),
        ("global_scales", c_void_p),
        ("zero_points", c_void_p),
        ("group", c_int32),
        ("scale_type", c_int32),
    )


class QuantizeArgs(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rows", c_int64),
        ("cols", c_int64),
        ("input_type", c_int32),
        ("output_type", c_int32),
        ("scale_type", c_int32),
        ("group", c_int32),
        ("scale_rounding", c_int32),
        ("reserved", c_int32),
        ("input", c_void_p),
        ("output", c_void_p),
        ("scales", c_void_p),
        ("input_row_stride", c_int64),
        ("output_row_stride", c_int64),
        ("scale_strides", Strides),
        ("stream", c_void_p),
    )


class LayerDesc(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("experts", c_int64),
        ("hidden", c_int64),
        ("intermediate", c_int64),
        ("top_k", c_int64),
        ("max_tokens", c_int64),
        ("max_live_rows", c_int64),
        ("expected_rows", c_int64),
        ("form", c_int32),
        ("activation", c_int32),
        ("activation_limit", c_float),
        ("activation_alpha", c_float),
        ("gate_order", c_int32),
        ("weighting", c_int32),
        ("scale_rounding", c_int32),
        ("input_type", c_int32),
        ("output_type", c_int32),
        ("id_type", c_int32),
        ("router_weight_type", c_int32),
        ("bias_type", c_int32),
        ("weight_type", c_int32),
        ("input_scale_type", c_int32),
        ("weight_scale_type", c_int32),
        ("input_group", c_int32),
        ("weight_block_n", c_int32),
        ("weight_block_k", c_int32),
        ("batch_invariant", c_int32),
        ("fuse", c_int32),
        ("gather", c_int32),
        ("reserved", c_int32),
        ("w13_config", c_char_p),
        ("w2_config", c_char_p),
        ("activation_offset", c_float),
        ("activation_up_limit", c_float),
        ("strategy", c_char_p),
        ("precision", c_int32),
        ("scoring", c_int32),
        ("logit_type", c_int32),
        ("router_experts", c_int32),
        ("router_groups", c_int32),
        ("router_top_groups", c_int32),
        ("renormalize", c_int32),
        ("routed_scale", c_float),
        ("shared_slots", c_int32),
        ("shared_weight", c_float),
        ("lot_tokens", c_int64),
        ("reordered", c_int32),
        ("reserved_1_1", c_int32),
    )


class WeightInfo(ctypes.Structure):
    _fields_ = (
        ("bytes", c_int64),
        ("scale_rows", c_int64),
        ("scale_cols", c_int64),
    )


class LayerInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("workspace_bytes", c_int64),
        ("alignment_bytes", c_int64),
        ("input_scale_cols", c_int64),
        ("w13", WeightInfo),
        ("w2", WeightInfo),
        ("weight_layout", c_int32),
        ("fuse", c_int32),
        ("gather", c_int32),
        ("stage_count", c_int32),
        ("portable", c_int32),
        ("reserved", c_int32),
        ("stages", c_char * 16 * MAX_STAGES),
        ("w13_config", c_char * 192),
        ("w2_config", c_char * 192),
        ("strategy", c_char * 32),
        ("precision", c_int32),
        ("reserved_1_1", c_int32),
    )


class LayerConfigInfo(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("strategy", c_char * 32),
        ("w13_config", c_char * 192),
        ("w2_config", c_char * 192),
        ("fuse", c_int32),
        ("gather", c_int32),
        ("verdict", c_char * 192),
        ("predicted_us", c_double),
        ("legal", c_int32),
        ("tuned", c_int32),
    )


class ExpertWeights(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("scales", c_void_p),
        ("bias", c_void_p),
        ("scale_strides", Strides),
    )


class LayerArgs(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("tokens", c_int64),
        ("input", c_void_p),
        ("input_scales", c_void_p),
        ("activation_scale", c_void_p),
        ("output", c_void_p),
        ("input_row_stride", c_int64),
        ("output_row_stride", c_int64),
        ("input_scale_strides", Strides),
        ("w13", ExpertWeights),
        ("w2", ExpertWeights),
        ("counts", c_void_p),
        ("topk_ids", c_void_p),
        ("topk_weights", c_void_p),
        ("first_expert", c_int64),
        ("expert_map", c_void_p),
        ("expert_map_length", c_int64),
        ("addend", c_void_p),
        ("addend_row_stride", c_int64),
        ("stage_limit", c_int64),
        ("workspace", c_void_p),
        ("workspace_bytes", c_int64),
        ("device_status", c_void_p),
        ("stream", c_void_p),
        ("router_logits", c_void_p),
        ("router_logits_row_stride", c_int64),
        ("router_bias", c_void_p),
        ("chosen_ids", c_void_p),
        ("chosen_weights", c_void_p),
        ("is_padding", c_void_p),
        ("input_order", c_void_p),
    )


def _slot(*parameters: type) -> type:
    """Every call returns a status, and takes an error last."""
    return CFUNCTYPE(c_int32, *parameters, POINTER(Error))


_HANDLE = c_void_p
_NEW_HANDLE = POINTER(c_void_p)
_GEMM = POINTER(GemmDesc)
_LAYER = POINTER(LayerDesc)


class Api(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("major", c_int32),
        ("minor", c_int32),
        ("version", c_char_p),
        ("backends", c_uint64),
        ("create_context", _slot(POINTER(ContextDesc), _NEW_HANDLE)),
        ("destroy_context", _slot(_HANDLE)),
        ("describe_context", _slot(_HANDLE, POINTER(ContextInfo))),
        ("query_gemm", _slot(_HANDLE, _GEMM, POINTER(GemmInfo))),
        ("plan_gemm", _slot(_HANDLE, _GEMM, _NEW_HANDLE)),
        ("destroy_plan", _slot(_HANDLE)),
        ("run_gemm", _slot(_HANDLE, POINTER(GemmArgs))),
        (
            "rank_gemm_configs",
            _slot(_HANDLE, _GEMM, c_int32, POINTER(ConfigInfo), POINTER(c_int32)),
        ),
        ("load_tuning", _slot(_HANDLE, c_char_p)),
        ("store_tuning", _slot(_HANDLE, c_char_p, _GEMM, c_double)),
        ("quantize", _slot(_HANDLE, POINTER(QuantizeArgs))),
        ("query_layer", _slot(_HANDLE, _LAYER, POINTER(LayerInfo))),
        ("plan_layer", _slot(_HANDLE, _LAYER, _NEW_HANDLE)),
        ("destroy_layer_plan", _slot(_HANDLE)),
        ("run_layer", _slot(_HANDLE, POINTER(LayerArgs))),
        ("pack_weights", _slot(_HANDLE, POINTER(PackArgs))),
        ("unpack_weights", _slot(_HANDLE, POINTER(PackArgs))),
        (
            "rank_layer_configs",
            _slot(_HANDLE, _LAYER, c_int32, POINTER(LayerConfigInfo), POINTER(c_int32)),
        ),
        ("store_layer_tuning", _slot(_HANDLE, c_char_p, _LAYER, c_double)),
    )
