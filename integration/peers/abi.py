"""moegemm.h in ctypes. The header documents every field."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from enum import IntEnum

API_MAJOR = 1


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


class Sized(ctypes.Structure):
    """A struct that begins with its own size, which is filled in here."""

    def __init__(self, **fields: object) -> None:
        # ctypes would keep a misspelt field as a Python attribute, and pass the default.
        if unknown := [name for name in fields if not hasattr(type(self), name)]:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(unknown)}")
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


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


_DESC = POINTER(GemmDesc)
_ERROR = POINTER(Error)


class Api(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("major", c_int32),
        ("minor", c_int32),
        ("version", c_char_p),
        ("backends", c_uint64),
        ("create_context", CFUNCTYPE(c_int32, POINTER(ContextDesc), POINTER(c_void_p), _ERROR)),
        ("destroy_context", CFUNCTYPE(c_int32, c_void_p, _ERROR)),
        ("describe_context", CFUNCTYPE(c_int32, c_void_p, POINTER(ContextInfo), _ERROR)),
        ("query_gemm", CFUNCTYPE(c_int32, c_void_p, _DESC, POINTER(GemmInfo), _ERROR)),
        ("plan_gemm", CFUNCTYPE(c_int32, c_void_p, _DESC, POINTER(c_void_p), _ERROR)),
        ("destroy_plan", CFUNCTYPE(c_int32, c_void_p, _ERROR)),
        ("run_gemm", CFUNCTYPE(c_int32, c_void_p, POINTER(GemmArgs), _ERROR)),
        (
            "rank_gemm_configs",
            CFUNCTYPE(
                c_int32, c_void_p, _DESC, c_int32, POINTER(ConfigInfo), POINTER(c_int32), _ERROR
            ),
        ),
        ("load_tuning", CFUNCTYPE(c_int32, c_void_p, c_char_p, _ERROR)),
        ("store_tuning", CFUNCTYPE(c_int32, c_void_p, c_char_p, _DESC, c_double, _ERROR)),
    )
