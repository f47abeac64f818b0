"""Builds transformers' own FP8 experts, and runs its FP8 linear layers where it has no kernel."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import FP8Linear, replace_with_fp8_linear

from ..checkpoints import DeclinedError
from .activations import recognize
from .experts import widened

_FIRST_FP8_GPU = (8, 9)


def fp8_experts_like(experts: nn.Module, config: FineGrainedFP8Config) -> nn.Module:
    """What transformers would put in the place of `experts`, on the meta device."""
    activation = recognize(experts)
    if experts.has_bias or experts.is_transposed or getattr(experts, "has_post_expert_norm", False):
        raise DeclinedError("transformers' FP8 experts have no biases, norm or transposed weights")
    holder = nn.ModuleDict({"layer": nn.ModuleDict({"experts": experts})})
    holder.config = experts.config
    try:
        replacement = replace_with_fp8_linear(holder, quantization_config=config).layer.experts
    except AttributeError as error:
        raise DeclinedError(f"transformers has no FP8 experts for this model ({error})") from None
    if recognize(replacement) != activation:
        raise DeclinedError("transformers' FP8 experts would not keep their activation")
    return replacement.train(experts.training)


def can_hold(fp8_experts: nn.Module, tensors: dict[str, Tensor]) -> bool:
    """Whether transformers' kernels would read `tensors` as they are meant."""
    shapes = {name: parameter.shape for name, parameter in fp8_experts.named_parameters()}
    if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
        return False
    # To those, a block that gate does not fill goes on into up.
    rows = (fp8_experts.block_size or [1])[0]
    return not tensors["down_proj"].is_floating_point() or shapes["down_proj"][2] % rows == 0


@contextmanager
def no_warning_of_nothing_replaced() -> Iterator[None]:
    """transformers gives it when only the experts are quantized, and it was not shown those."""

    def keep(record: logging.LogRecord) -> bool:
        return "no linear modules" not in record.getMessage()

    logger = logging.getLogger(FP8Linear.__module__)
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)


def dequantize_linears_in_each_call(model: nn.Module) -> None:
    """On a machine without FP8 kernels. The weights stay as they are, so saving loses nothing."""
    cuda = torch.cuda.is_available() and torch.cuda.get_device_capability() >= _FIRST_FP8_GPU
    if cuda or torch.xpu.is_available():
        return
    for module in model.modules():
        if isinstance(module, FP8Linear):
            module.forward = partial(_dequantized_forward, module)


def _dequantized_forward(linear: nn.Module, input: Tensor) -> Tensor:
    if linear.weight.element_size() > 1:
        return type(linear).forward(linear, input)
    scales = widened(linear.weight_scale_inv)
    for axis, block in enumerate(linear.block_size or ()):
        scales = scales.repeat_interleave(block, axis).narrow(axis, 0, linear.weight.shape[axis])
    weight = (linear.weight.float() * scales).to(input.dtype)
    # Given a weight of 16 bits or more, its own forward needs no kernel.
    stand_in = SimpleNamespace(**vars(linear), weight=weight, bias=linear.bias)
    return type(linear).forward(stand_in, input)
