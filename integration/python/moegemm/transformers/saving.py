"""Makes `save_pretrained` keep every tensor in the releases of transformers that lose some.

transformers 5.17 renames a stacked tensor before it splits it by expert. If that changes the last
word, as from `weight_scale_inv` to DeepSeek-V4's `scale`, the experts' tensors lose their layer's
name and overwrite each other.
"""

import copy

from torch import Tensor
from transformers import PreTrainedModel, core_model_loading, modeling_utils
from transformers.core_model_loading import WeightConverter, WeightRenaming


def register() -> None:
    if not hasattr(core_model_loading, "apply_renamings"):  # It came with the right order.
        modeling_utils.revert_weight_conversion = _split_then_rename


def _split_then_rename(model: PreTrainedModel, state: dict[str, Tensor]) -> dict[str, Tensor]:
    rules = getattr(model, "_weight_conversions", None)
    if not rules or not getattr(model, "is_quantized", False):
        return dict(core_model_loading.revert_weight_conversion(model, state))
    stand_in = copy.copy(model)
    for kind in (WeightConverter, WeightRenaming):
        stand_in._weight_conversions = [rule for rule in rules if isinstance(rule, kind)]
        state = core_model_loading.revert_weight_conversion(stand_in, state)
    return state
