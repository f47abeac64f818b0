"""Makes a launch a PyTorch custom op, without the dispatcher's cost where nothing needs it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.overrides import has_torch_function_unary

from . import autograd
from .launch import Launch
from .launch_cache import Run, cached_runner

_LIBRARY = torch.library.Library("moegemm", "DEF")


def _for_tracers(argument: object) -> object:
    """Inductor cannot lower an op that writes one tensor and takes another of E8M0."""
    if isinstance(argument, Tensor) and argument.dtype is torch.float8_e8m0fnu:
        return argument.view(torch.uint8)
    return argument


def custom_op(
    name: str, tensor_parameters: str, setting_parameters: str, prepare: Callable[..., Launch]
) -> Run:
    """Defines `torch.ops.moegemm.<name>`, which begins with an output to fill and an input.

    The result takes the op's tensors and its settings as two tuples.
    """
    tensor_parameters = f"Tensor(a!) output, Tensor input, {tensor_parameters}"
    tensor_count = len(tensor_parameters.split(","))
    writes = [place for place, text in enumerate(tensor_parameters.split(",")) if "!" in text]
    run = cached_runner(prepare, setting_parameters.split(","))

    def kernel(*arguments: Any) -> None:
        run(arguments[:tensor_count], arguments[tensor_count:])

    _LIBRARY.define(f"{name}({tensor_parameters}, {setting_parameters}) -> ()")
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"moegemm::{name}", lambda *_: None, lib=_LIBRARY)
    op = getattr(torch.ops.moegemm, name).default

    def call(tensors: tuple[Any, ...], settings: tuple[Any, ...]) -> None:
        input = tensors[1]
        written = [tensors[place] for place in writes if isinstance(tensors[place], Tensor)]
        if is_compiling():
            op(*map(_for_tracers, tensors), *settings)
            autograd.after_traced_call(written, tensors)
            return
        autograd.before_eager_call(written, tensors)
        if isinstance(input, Tensor) and (
            type(input) is not Tensor or has_torch_function_unary(input)
        ):
            op(*map(_for_tracers, tensors), *settings)  # A subclass or mode has to see the call.
        else:
            run(tensors, settings)

    return call
