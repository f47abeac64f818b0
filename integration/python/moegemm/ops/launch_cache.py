"""Finds the launch for a call's settings and tensors.

Reading each tensor's form in Python would be a third of an eager call. So a call first asks a guard
of PyTorch's, which compares in C++, whether the forms are those of the latest call like it.
"""

import numbers
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..binding import MoegemmError
from .devices import cached
from .launch import Launch
from .operands import forms

Run = Callable[[tuple[Any, ...], tuple[Any, ...]], None]

_SETTING_TYPES: dict[str, tuple[type, type]] = {
    "bool": (bool, bool),
    "int": (numbers.Integral, int),
    "SymInt": (numbers.Integral, int),
    "float": (numbers.Real, float),
    "str": (str, str),
}

# It is not public, and a release without it only makes calls slower.
_TensorGuards: Any = getattr(torch._C._dynamo.guards, "TensorGuards", None)


def cached_runner(prepare: Callable[..., Launch], parameters: list[str]) -> Run:
    """Returns a function that runs an op's tensors with its settings.

    `prepare` takes the settings and then the tensors' forms, and is called once for each such set.
    `parameters` declare the settings, each as in "int alignment".
    """
    launch_for = cached(prepare)

    @cached
    def latest_like(settings: tuple[Any, ...], input_shape: torch.Size, *types: type) -> list[Any]:
        """Holds one guard and its launch, as a pair, so that threads replace both at once."""
        return [(_never, None)]

    def run(tensors: tuple[Any, ...], settings: tuple[Any, ...]) -> None:
        given = [tensor for tensor in tensors if tensor is not None]
        try:
            latest = latest_like(settings, tensors[1].shape, *map(type, tensors))
        except (TypeError, AttributeError):  # What follows names the argument at fault.
            latest = [(_never, None)]
        same_forms, launch = latest[0]
        if not same_forms(*given):
            launch = launch_for(tuple(map(_plain, parameters, settings)), *forms(*tensors))
            latest[0] = _guard(given), launch
        launch.run(given)

    return run


def _plain(parameter: str, value: Any) -> Any:
    """A setting as Python's own type, which NumPy's numbers become too."""
    declared, name = parameter.split()
    accepted, plain = _SETTING_TYPES[declared]
    if not isinstance(value, accepted) and not (plain is bool and value in (False, True)):
        raise MoegemmError(f"{name} is {value!r}; expected: {plain.__name__}")
    return plain(value)


def _guard(tensors: list[Tensor]) -> Any:
    """Accepts only tensors of these types, devices, shapes and strides. It keeps none alive."""
    if _TensorGuards is None or len(set(map(id, tensors))) < len(tensors):  # It refuses repeats.
        return _never
    sizes, strides = [list(t.shape) for t in tensors], [list(t.stride()) for t in tensors]
    return _TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check


def _never(*_: Tensor) -> bool:
    return False
