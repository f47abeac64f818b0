"""Makes a function a PyTorch custom op, without the dispatcher's cost where nothing needs it."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.overrides import has_torch_function_unary

_LIBRARY = torch.library.Library("moegemm", "DEF")

Op = Callable[..., None]


class _RefuseBackward(torch.autograd.Function):  # type: ignore[misc]
    """Without it, gradients would flow around the experts, and come out wrong with no error."""

    @staticmethod
    def forward(ctx: Any, output: Tensor, input: Tensor) -> Tensor:
        ctx.mark_dirty(output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> NoReturn:
        raise NotImplementedError("moegemm computes no gradients")


def _for_tracers(argument: object) -> object:
    """Inductor cannot lower an op that writes one tensor and takes another of E8M0."""
    if isinstance(argument, Tensor) and argument.dtype is torch.float8_e8m0fnu:
        return argument.view(torch.uint8)
    return argument


def custom_op(name: str, parameters: str) -> Callable[[Op], Op]:
    """Defines `torch.ops.moegemm.<name>`, which begins with an output to fill and an input."""

    def define(run: Op) -> Op:
        _LIBRARY.define(f"{name}(Tensor(a!) output, Tensor input, {parameters}) -> ()")
        _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"moegemm::{name}", lambda *_: None, lib=_LIBRARY)
        op = getattr(torch.ops.moegemm, name).default

        def call(output: Tensor, input: Tensor, *rest: object) -> None:
            if is_compiling() or type(input) is not Tensor or has_torch_function_unary(input):
                # A tracer, subclass or mode has to see the call.
                op(output, input, *map(_for_tracers, rest))
            else:
                run(output, input, *rest)
            if input.requires_grad and torch.is_grad_enabled() and not is_compiling():
                _RefuseBackward.apply(output, input)

        return call

    return define
