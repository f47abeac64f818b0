"""Swaps a module's 4-bit parameters for packed weights, and back wherever others look for them.

While it is packed, a projection's values and scales are None, and a buffer stands in for them.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from ..checkpoints import NVFP4, Order, integers, sorting_orders
from .experts import aligned, local, naming, refusal
from .layer import Projection
from .offload import Store, offload_store

_BUFFERS = ("moegemm_w13", "moegemm_w2", "moegemm_input_order")  # The last only if reordered.
# transformers 5.17 adds up the ranks' outputs only while a module has a sharded parameter.
_EMPTY_SHARD = "moegemm_shard"
_EAGER_ONLY = "moegemm packs 4-bit weights in an eager call"


def install_hooks(experts: nn.Module) -> None:
    experts.register_state_dict_post_hook(_save_unpacked)
    experts.register_load_state_dict_pre_hook(restore)


def packed_weights(experts: nn.Module, device: torch.device) -> list[Tensor]:
    """Returns w13, w2 and any input order, within a call. Offloaded ones come to `device`."""
    if not _is_packed(experts):
        return list(_pack_within_call(experts))
    return [getattr(experts, buffer).to(device) for buffer in _buffers(experts)]


def pack(experts: nn.Module) -> None:
    """Between calls, when shards and offloaded weights are where their owners keep them."""
    if not _is_packed(experts) and not _is_gathered(experts):
        _replace_eagerly(experts)


def restore(experts: nn.Module, *_: Any) -> None:
    if not _is_packed(experts):
        return
    store = offload_store(experts)
    with torch.inference_mode(False):
        for name, tensor in _unpack(experts).items():
            held = store.put_back(name, tensor) if store else tensor
            experts.register_parameter(name, nn.Parameter(held, requires_grad=False))
    for buffer in _buffers(experts):
        delattr(experts, buffer)
    if hasattr(experts, _EMPTY_SHARD):
        delattr(experts, _EMPTY_SHARD)


def _is_packed(experts: nn.Module) -> bool:
    return hasattr(experts, _BUFFERS[0])


def _is_gathered(experts: nn.Module) -> bool:
    """FSDP assembles the parameters for each call, and no rank has room to keep them."""
    return bool(getattr(experts, "_is_fsdp_managed_module", False))


def _buffers(experts: nn.Module) -> tuple[str, ...]:
    return _BUFFERS if experts.moegemm.w13.groups else _BUFFERS[:2]


def _projections(experts: nn.Module) -> tuple[Projection, Projection]:
    return experts.moegemm.w13, experts.moegemm.w2


def _fetch(experts: nn.Module, store: Store | None, name: str) -> Tensor:
    tensor = store.fetch(name) if store else local(getattr(experts, name))
    return aligned(tensor.detach())


def _orders(experts: nn.Module, store: Store | None) -> Sequence[Order | None]:
    """Those that sort the columns of w13 and w2 by group."""
    recipe, w13, w2, _ = experts.moegemm
    if not w13.groups:
        return None, None
    groups13, groups2 = (_fetch(experts, store, each.groups) for each in (w13, w2))
    group, gate_order = recipe.stored.block[1], recipe.options.gate_order
    with naming(experts):
        return sorting_orders(groups13.unflatten(1, (-1, w13.k)), groups2, group, gate_order)


def _pack(experts: nn.Module, store: Store | None = None) -> list[Tensor]:
    """Returns the contents of the buffers."""
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise refusal(experts, "they are not packed yet. Run the model once before a capture")
    fetch = partial(_fetch, experts, store)
    recipe, orders, packed = experts.moegemm.recipe, _orders(experts, store), []
    for projection, order in zip(_projections(experts), orders, strict=True):
        values = fetch(projection.values).flatten(2).view(torch.uint8)
        scales = fetch(projection.scales).reshape(len(values), projection.n, -1)
        extra = fetch(projection.extra) if projection.extra else None
        if extra is not None:  # compressed-tensors divides by its global scales.
            is_divisor = recipe.weights == NVFP4
            extra = extra.float().reciprocal() if is_divisor else integers.zero_points_by_row(extra)
        with naming(experts):
            packed.append(recipe.prepare(values, scales, extra=extra, order=order).data)
    return [*packed, orders[0].cols] if orders[0] else packed


def _replace_parameters(experts: nn.Module) -> None:
    store = offload_store(experts)
    with torch.inference_mode(False):  # The weights outlive the mode of this call.
        packed = _pack(experts, store)
        if store:
            packed = [store.keep(weights, experts.moegemm.w2.values) for weights in packed]
        names = [name for projection in _projections(experts) for name in projection[:2]]
        experts.moegemm_forms = {name: _Form(getattr(experts, name)) for name in names}
        if sharding := experts.moegemm_forms[names[0]].sharding:
            empty = DTensor.from_local(packed[0].new_empty(0, 0, 0), *sharding)
            experts.register_parameter(_EMPTY_SHARD, nn.Parameter(empty, requires_grad=False))
    for buffer, weights in zip(_buffers(experts), packed, strict=True):
        experts.register_buffer(buffer, weights, persistent=False)
    for name in names:
        experts.register_parameter(name, None)
        if store:
            store.release(name)


def _pack_unprepared(experts: nn.Module) -> list[Tensor]:
    """The call that adopts a module has missed its hook, and may have its parameters on loan."""
    owned = type(getattr(experts, experts.moegemm.w2.values)) is nn.Parameter
    if _is_gathered(experts):
        warnings.warn("under FSDP, moegemm packs 4-bit experts on every call", stacklevel=1)
    elif owned and not offload_store(experts):
        _replace_parameters(experts)
        return [getattr(experts, buffer) for buffer in _buffers(experts)]
    return _pack(experts)


_replace_eagerly = torch.compiler.disable(_replace_parameters, reason=_EAGER_ONLY)
_pack_within_call = torch.compiler.disable(_pack_unprepared, reason=_EAGER_ONLY)


class _Form:
    """All of a parameter but its data."""

    def __init__(self, parameter: Tensor) -> None:
        self.dtype, self.shape = parameter.dtype, local(parameter).shape
        self.whole_shape, self.whole_strides = parameter.shape, parameter.stride()
        sharded = isinstance(parameter, DTensor)
        self.sharding = (parameter.device_mesh, parameter.placements) if sharded else None

    def filled(self, data: Tensor) -> Tensor:
        is_widened = self.dtype.is_floating_point and self.dtype.itemsize > 1
        data = data.to(self.dtype) if is_widened else data.view(self.dtype)
        data = data.view(self.shape)
        if not self.sharding:
            return data
        return DTensor.from_local(
            data, *self.sharding, shape=self.whole_shape, stride=self.whole_strides
        )


def _unpack(experts: nn.Module) -> dict[str, Tensor]:
    tensors, orders = {}, _orders(experts, offload_store(experts))
    for buffer, projection, order in zip(_BUFFERS, _projections(experts), orders, strict=False):
        packed = getattr(experts, buffer)
        parts = experts.moegemm.recipe.unpack(packed, projection.n, projection.k, order)
        for name, data in zip(projection[:2], parts[:2], strict=True):
            tensors[name] = experts.moegemm_forms[name].filled(data)
    return tensors


def _save_unpacked(experts: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    """To the host's memory, since a GPU seldom has room for the whole model twice."""
    if _is_packed(experts):
        state.pop(prefix + _EMPTY_SHARD, None)
        for name, tensor in _unpack(experts).items():
            state[prefix + name] = tensor if isinstance(tensor, DTensor) else tensor.cpu()
