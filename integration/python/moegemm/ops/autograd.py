"""Tells autograd what an op writes, and makes a gradient that would need the op an error.

Otherwise gradients would flow around the experts, and come out wrong with no word.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _refuse() -> NoReturn:
    raise NotImplementedError("moegemm computes no gradients")


class _Refusal(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, output: Tensor, *inputs: Tensor) -> Tensor:
        ctx.mark_dirty(output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> NoReturn:
        _refuse()

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> NoReturn:
        _refuse()


# The same as two ops. torch.compile traces a backward pass ahead of time, which must not raise.
def _copy(output: Tensor, inputs: list[Tensor]) -> Tensor:
    return output.clone()


def _gradients(gradient: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    _refuse()


_copy_op = torch.library.custom_op("moegemm::without_gradient", _copy, mutates_args=())
_gradients_op = torch.library.custom_op("moegemm::missing_gradients", _gradients, mutates_args=())
_copy_op.register_fake(_copy)
_gradients_op.register_fake(lambda _, inputs: [torch.empty_like(input) for input in inputs])
_copy_op.register_autograd(
    lambda ctx, gradient: (None, _gradients_op(gradient, list(ctx.saved_tensors))),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[1]),
)


def _needing_gradients(tensors: tuple[Any, ...]) -> list[Tensor]:
    grad = torch.is_grad_enabled()
    return [t for t in tensors if isinstance(t, Tensor) and t.requires_grad] if grad else []


def before_eager_call(written: list[Tensor], tensors: tuple[Any, ...]) -> None:
    """It comes first, so that nothing is overwritten if autograd forbids that."""
    inputs = _needing_gradients(tensors)
    if forward_ad._current_level >= 0:
        inputs += [t for t in tensors if t is not None and forward_ad.unpack_dual(t)[1] is not None]
    for output in written if inputs else ():
        if output.is_floating_point():
            _Refusal.apply(output, *inputs)
    torch.autograd.graph.increment_version(written)


def after_traced_call(written: list[Tensor], tensors: tuple[Any, ...]) -> None:
    inputs = _needing_gradients(tensors)
    for output in written if inputs else ():
        if output.is_floating_point():
            output.copy_(_copy_op(output.detach(), inputs))
