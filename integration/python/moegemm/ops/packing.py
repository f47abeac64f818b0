"""Packs a checkpoint's 4-bit weights for the kernels, and unpacks them. Both are for load time.

Values are [experts, n, k / 2], with even k in the low nibble. Packed weights are uint8 [experts,
bytes]. Each row stands alone, so `out` may be some rows of weights that are in use. It must not
overlap the other tensors. Unpacking returns the very bytes that were packed, and synchronizes.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import abi
from ..binding import MoegemmError
from .devices import context, stream_getter
from .operands import PACKED, Operands, Shape, expect, forms, type_of
from .quantizer import GROUP

MXFP4_GROUP, NVFP4_GROUP = 32, 16  # Values that share a scale.
FP4_PAIRS = (torch.uint8, torch.int8, torch.float4_e2m1fn_x2)  # How runtimes hold two in a byte.


class _Format(NamedTuple):
    type: abi.Type
    scale_dtypes: tuple[torch.dtype, ...]
    group: int

    def parts(self, n: int, k: int) -> dict[str, tuple[Shape, tuple[torch.dtype, ...]]]:
        """An expert's tensors, by their fields in moegemm_pack_args, with shapes and types."""
        groups = 1 if self.group == abi.WHOLE else -(-k // self.group)
        parts = {"values": ((n, k // 2), FP4_PAIRS), "scales": ((n, groups), self.scale_dtypes)}
        if self.type == abi.Type.NVFP4:
            return {**parts, "global_scales": ((2,), (torch.float32,))}
        if self.type == abi.Type.UINT4:
            return {**parts, "zero_points": ((-(-n // 2), groups), (torch.uint8,))}
        return {**parts}


_MXFP4 = _Format(abi.Type.MXFP4, (torch.float8_e8m0fnu, torch.uint8), MXFP4_GROUP)
_NVFP4 = _Format(abi.Type.NVFP4, (torch.float8_e4m3fn,), NVFP4_GROUP)


def _int4(scale_dtype: torch.dtype, group: int, has_zero_points: bool) -> _Format:
    expect("group", group, int)
    if scale_dtype not in (torch.bfloat16, torch.float16):
        raise MoegemmError(f"scales has type {scale_dtype}; expected: bfloat16 or float16")
    if group not in (32, 64, GROUP, abi.WHOLE):
        raise MoegemmError(f"group is {group}; supported: 32, 64, 128, WHOLE")
    return _Format(abi.Type.UINT4 if has_zero_points else abi.Type.INT4, (scale_dtype,), group)


def pack_mxfp4(values: Tensor, scales: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Takes E2M1 `values`, and E8M0 `scales` [experts, n, k / 32]."""
    return _pack(_MXFP4, values=values, scales=scales, out=out)


def pack_nvfp4(
    values: Tensor, scales: Tensor, global_scales: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """Takes E2M1 `values`, and E4M3 `scales` [experts, n, k / 16].

    `global_scales` are FP32 [experts, 2]. They multiply the rows below n / 2, and the others.
    """
    return _pack(_NVFP4, values=values, scales=scales, global_scales=global_scales, out=out)


def pack_int4(
    values: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    group: int = GROUP,
    out: Tensor | None = None,
) -> Tensor:
    """Takes `values` from 0 to 15, and 16-bit `scales` [experts, n, groups].

    A value counts from 8, which gives the `weight_type` "int4". Or it counts from `zero_points`
    [experts, n / 2, groups], with even rows in the low nibble, which gives "uint4".
    """
    expect("scales", scales, Tensor)
    format = _int4(scales.dtype, group, zero_points is not None)
    return _pack(format, values=values, scales=scales, zero_points=zero_points, out=out)


def unpack_mxfp4(packed: Tensor, n: int, k: int) -> tuple[Tensor, ...]:
    """Returns values and scales."""
    return _unpack(_MXFP4, packed, n, k)


def unpack_nvfp4(packed: Tensor, n: int, k: int) -> tuple[Tensor, ...]:
    """Returns values, scales and global scales."""
    return _unpack(_NVFP4, packed, n, k)


def unpack_int4(
    packed: Tensor,
    n: int,
    k: int,
    *,
    group: int = GROUP,
    scale_dtype: torch.dtype = torch.bfloat16,
    has_zero_points: bool = False,
) -> tuple[Tensor, ...]:
    """Returns values, scales and any zero points."""
    return _unpack(_int4(scale_dtype, group, has_zero_points), packed, n, k)


def _pack(format: _Format, **given: Tensor | None) -> Tensor:
    tensors = Operands(tuple(given), forms(*given.values()), lead="values")
    experts, n, pairs = tensors["values"].sizes("experts", "n", "k / 2")
    args, packed_shape = _query(format, tensors.device, experts, n, 2 * pairs)
    for name, (shape, dtypes) in format.parts(n, 2 * pairs).items():
        tensors[name].expect_type(*dtypes)
        tensors[name].expect_dense((experts, *shape))
    if (out := given.pop("out")) is None:
        out = torch.empty(packed_shape, dtype=PACKED, device=tensors.device)
    else:
        tensors["out"].expect_type(PACKED)
        tensors["out"].expect_dense(packed_shape)
    context(tensors.device).pack_weights(_pointing(args, packed=out, **given))
    torch.autograd.graph.increment_version(out)
    return out


def _unpack(format: _Format, packed: Tensor, n: int, k: int) -> tuple[Tensor, ...]:
    tensors = Operands(("packed",), forms(packed), lead="packed")
    experts, _ = tensors["packed"].sizes("experts", "bytes")
    args, packed_shape = _query(format, tensors.device, experts, n, k)
    tensors["packed"].expect_type(PACKED)
    tensors["packed"].expect_dense(packed_shape)
    parts = {
        name: packed.new_empty((experts, *shape), dtype=dtypes[0])
        for name, (shape, dtypes) in format.parts(n, k).items()
    }
    status = packed.new_zeros(1, dtype=torch.int32)
    args = _pointing(args, packed=packed, device_status=status, **parts)
    context(tensors.device).unpack_weights(args)
    if status.item():
        raise MoegemmError(
            f"packed holds bytes that packing did not write for this {format.type.name} with n={n}"
            f" and k={k}"
        )
    return tuple(parts.values())


def _query(
    format: _Format, device: torch.device, experts: int, n: int, k: int
) -> tuple[abi.PackArgs, Shape]:
    """Returns all of the arguments but the pointers, and the shape of the packed weights."""
    sizes = {"experts": experts, "n": n, "k": k}
    desc = abi.GemmDesc(**sizes, max_rows=1, weight_type=format.type)
    args = abi.PackArgs(**sizes, stream=stream_getter(device)())
    if format.type in (abi.Type.INT4, abi.Type.UINT4):
        desc.weight_block_k = args.group = format.group
        desc.weight_scale_type = args.scale_type = type_of("scales", *format.scale_dtypes)
    info = context(device).query_gemm(desc)
    args.weight_layout = info.weight_layout
    return args, (experts, info.weight_bytes)


def _pointing(args: abi.PackArgs, **tensors: Tensor | None) -> abi.PackArgs:
    for field, tensor in tensors.items():
        if tensor is not None:
            setattr(args, field, tensor.data_ptr())
    return args
