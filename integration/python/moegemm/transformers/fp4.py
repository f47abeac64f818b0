"""Swaps a module's FP4 parameters for packed weights, and back wherever others look for them.

While it is packed, a projection's two parameters are None, and a buffer stands in for them.
"""

import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..ops import Weights, pack_mxfp4, unpack_mxfp4
from .options import NAME, PROJECTIONS, refusal


class _Stored(NamedTuple):
    """How the checkpoint holds a projection."""

    n: int
    k: int
    value_type: torch.dtype
    scale_type: torch.dtype


def packed_weights(experts: nn.Module) -> tuple[Weights, Weights]:
    """Returns w13 and w2, which it packs on first use."""
    w13, w2 = (
        (experts.gate_up_proj_packed, experts.down_proj_packed)
        if _is_packed(experts)
        else _pack_eagerly(experts)
    )
    return Weights(w13), Weights(w2)


def _is_packed(experts: nn.Module) -> bool:
    return experts.down_proj is None


def _pack(experts: nn.Module) -> list[Tensor]:
    if experts.down_proj.is_cuda and torch.cuda.is_current_stream_capturing():
        raise refusal(experts, "its FP4 weights are not packed yet. Run it once before a capture")
    with torch.inference_mode(False):  # The weights outlive the mode of this call.
        packed = [
            pack_mxfp4(getattr(experts, name).contiguous(), _e8m0_scales(experts, name))
            for name in PROJECTIONS
        ]
    if type(experts.down_proj) is not nn.Parameter or _offloads(getattr(experts, "_hf_hook", None)):
        # The parameters are only lent for this call, and their owner expects them back.
        warnings.warn("moegemm packs sharded or offloaded FP4 experts on every call", stacklevel=1)
    else:
        _replace_parameters(experts, packed)
    return packed


_pack_eagerly = torch.compiler.disable(_pack, reason="moegemm packs FP4 weights in an eager call")


def _e8m0_scales(experts: nn.Module, name: str) -> Tensor:
    scales = getattr(experts, f"{name}_scale_inv").detach().contiguous()
    if scales.element_size() == 1:
        return scales
    narrow = scales.to(torch.float8_e8m0fnu)
    if not torch.equal(narrow.to(scales.dtype), scales):
        raise refusal(experts, f"its {name}_scale_inv holds more than powers of two")
    return narrow


def _offloads(hook: object) -> bool:
    """Of one of accelerate's hooks, which may be a sequence of others."""
    return getattr(hook, "offload", False) or any(map(_offloads, getattr(hook, "hooks", ())))


def _replace_parameters(experts: nn.Module, packed: list[Tensor]) -> None:
    if not hasattr(experts, "moegemm_stored"):
        experts.moegemm_stored = {}
        experts.register_state_dict_post_hook(_save_unpacked)
        experts.register_load_state_dict_pre_hook(_restore_parameters)
        experts.register_forward_pre_hook(_restore_for_others)
    for name, weights in zip(PROJECTIONS, packed, strict=True):
        values, scales = getattr(experts, name), getattr(experts, f"{name}_scale_inv")
        _, n, pairs = values.shape
        experts.moegemm_stored[name] = _Stored(n, 2 * pairs, values.dtype, scales.dtype)
        experts.register_buffer(f"{name}_packed", weights, persistent=False)
        experts.register_parameter(name, None)
        experts.register_parameter(f"{name}_scale_inv", None)


def _unpack(experts: nn.Module) -> dict[str, Tensor]:
    tensors = {}
    for name, (n, k, value_type, scale_type) in experts.moegemm_stored.items():
        values, scales = unpack_mxfp4(getattr(experts, f"{name}_packed"), n, k)
        tensors[name] = values.view(value_type)
        convert = scales.view if scale_type.itemsize == 1 else scales.to
        tensors[f"{name}_scale_inv"] = convert(scale_type)
    return tensors


def _save_unpacked(experts: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    """To the host's memory, since a GPU seldom has room for the whole model twice."""
    if _is_packed(experts):
        state.update({prefix + name: tensor.cpu() for name, tensor in _unpack(experts).items()})


def _restore_parameters(experts: nn.Module, *_: Any) -> None:
    if not _is_packed(experts):
        return
    with torch.inference_mode(False):
        for name, tensor in _unpack(experts).items():
            experts.register_parameter(name, nn.Parameter(tensor, requires_grad=False))
    for name in PROJECTIONS:
        delattr(experts, f"{name}_packed")


def _restore_for_others(experts: nn.Module, _: Any) -> None:
    if experts.config._experts_implementation != NAME:
        _restore_parameters(experts)
