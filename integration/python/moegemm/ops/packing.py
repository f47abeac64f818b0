"""Packs a checkpoint's MXFP4 weights for the kernels, and unpacks them. Both are for load time."""

import torch
from torch import Tensor

from .. import abi
from ..binding import MoegemmError
from .devices import context, stream_getter
from .operands import PACKED, Operands, Shape, forms

MXFP4_GROUP = 32  # Values that share a scale.
FP4_PAIRS = (torch.uint8, torch.int8, torch.float4_e2m1fn_x2)  # How runtimes hold two in a byte.
_E8M0_BYTES = (torch.float8_e8m0fnu, torch.uint8)


def pack_mxfp4(values: Tensor, scales: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Turns `values` [experts, n, k / 2] and E8M0 `scales` [experts, n, k / 32] into weights.

    The result is uint8 [experts, bytes]. Each row stands alone, so `out` may be some rows of
    weights that are in use. It must not overlap `values` or `scales`.
    """
    tensors = Operands(("values", "scales", "out"), forms(values, scales, out), lead="values")
    experts, n, pairs = tensors["values"].sizes("experts", "n", "k / 2")
    args, packed_shape = _query(tensors.device, experts, n, 2 * pairs)
    tensors["values"].expect_type(*FP4_PAIRS)
    tensors["values"].expect_dense((experts, n, pairs))
    tensors["scales"].expect_type(*_E8M0_BYTES)
    tensors["scales"].expect_dense((experts, n, args.k // MXFP4_GROUP))
    if out is None:
        out = values.new_empty(packed_shape, dtype=PACKED)
    else:
        tensors["out"].expect_type(PACKED)
        tensors["out"].expect_dense(packed_shape)
    args.values, args.scales, args.packed = values.data_ptr(), scales.data_ptr(), out.data_ptr()
    context(tensors.device).pack_weights(args)
    torch.autograd.graph.increment_version(out)
    return out


def unpack_mxfp4(packed: Tensor, n: int, k: int) -> tuple[Tensor, Tensor]:
    """Returns the very bytes that were packed: uint8 values and E8M0 scales. It synchronizes."""
    tensors = Operands(("packed",), forms(packed), lead="packed")
    experts, _ = tensors["packed"].sizes("experts", "bytes")
    args, packed_shape = _query(tensors.device, experts, n, k)
    tensors["packed"].expect_type(PACKED)
    tensors["packed"].expect_dense(packed_shape)
    values = packed.new_empty((experts, n, k // 2))
    scales = packed.new_empty((experts, n, k // MXFP4_GROUP), dtype=torch.float8_e8m0fnu)
    status = packed.new_zeros(1, dtype=torch.int32)
    args.values, args.scales, args.packed = values.data_ptr(), scales.data_ptr(), packed.data_ptr()
    args.device_status = status.data_ptr()
    context(tensors.device).unpack_weights(args)
    if status.item():
        raise MoegemmError(f"packed holds bytes that pack_mxfp4 did not write for n={n} and k={k}")
    return values, scales


def _query(device: torch.device, experts: int, n: int, k: int) -> tuple[abi.PackArgs, Shape]:
    """Returns all of the arguments but the pointers, and the shape of the packed weights."""
    sizes = {"experts": experts, "n": n, "k": k}
    info = context(device).query_gemm(abi.GemmDesc(**sizes, max_rows=1, weight_type=abi.Type.MXFP4))
    args = abi.PackArgs(**sizes, weight_layout=info.weight_layout, stream=stream_getter(device)())
    return args, (experts, info.weight_bytes)
