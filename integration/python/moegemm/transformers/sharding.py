"""Splits all of the experts' tensors between ranks as the model's plan splits their weights."""

from collections.abc import Iterable

from torch import nn
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from transformers import PreTrainedModel

from .experts import PROJECTIONS


def extend_plans(model: PreTrainedModel, modules: Iterable[nn.Module]) -> None:
    """Before loading, for the stacks of matrices. transformers 5.27 cannot shard a scalar."""
    names = {
        name
        for experts in modules
        for name, parameter in experts.named_parameters(recurse=False)
        if parameter.ndim >= 3
    }
    for plan in filter(None, (model._tp_plan, model._ep_plan)):
        for key, style in list(plan.items()):
            owner, _, projection = key.rpartition(".")
            if owner.endswith("experts") and projection in PROJECTIONS:
                plan |= {f"{owner}.{name}": style for name in names if name.startswith(projection)}


def shard_the_rest(experts: nn.Module) -> None:
    """After loading, for the small tensors that every rank has read whole."""
    parameters = dict(experts.named_parameters(recurse=False))
    sharded = next((p for p in parameters.values() if isinstance(p, DTensor)), None)
    if sharded is None or Shard(0) not in sharded.placements:
        return
    for name, whole in parameters.items():
        if name.startswith(PROJECTIONS) and not isinstance(whole, DTensor):
            layout = sharded.device_mesh, sharded.placements
            share = distribute_tensor(whole.detach(), *layout, src_data_rank=None)
            experts.register_parameter(name, nn.Parameter(share, requires_grad=False))
