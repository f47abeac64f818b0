"""Finds the constants whose predictions and choices best match the timings."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.special import softmax

from .model import Model, rounded
from .timings import Case

CONTENDING = 1.6  # Candidates that take more than this many times the best are left out.
CLOSE_CALL = 0.02  # Predictions that differ by so much are about equally likely to be followed.
CHOICE_WEIGHT = 3  # Of the time that a choice loses, beside the error of its predictions.
INERTIA = 0.05  # Keeps a constant near its value where the timings say little of it.

# By the end of a constant's name, the value that takes its term out. For all others it is 0.
_NEUTRAL = {"_stretch": 1, "_multicast": 1, "_efficiency": 1, "spreading": 1}
_NEUTRAL |= {"_bytes": 10**9, "_overlap": 100}

_Array: TypeAlias = NDArray[np.float64]


def _contenders(case: Case) -> Case:
    kept = [i for i, us in enumerate(case.us) if us <= CONTENDING * min(case.us)]
    return Case(case.card, [case.candidates[i] for i in kept], [case.us[i] for i in kept])


def _residuals(model: Model, case: Case) -> _Array:
    measured, predicted = np.array(case.us), np.array(model.predict(case))
    weights = (measured.min() / measured) ** 8
    weights /= weights.sum()
    if case.is_layer:  # Its predictions leave out what all candidates have in common.
        predicted += max(weights @ (measured - predicted), 0)
    lost = softmax(-np.log(predicted) / CLOSE_CALL) @ np.log(measured / measured.min())
    return np.append(np.sqrt(weights) * np.log(predicted / measured), CHOICE_WEIGHT * lost)


def fit(model: Model, cases: Sequence[Case], start: Mapping[str, float]) -> dict[str, float]:
    """Changes only the constants in `start`, by factors, and leaves the model at the result."""
    contenders = [_contenders(case) for case in cases]

    def constants(logs: _Array) -> dict[str, float]:
        return {name: start[name] * math.exp(log) for name, log in zip(start, logs, strict=True)}

    def residuals(logs: _Array) -> _Array:
        model.adjust(constants(logs))
        return np.concatenate([INERTIA * logs, *(_residuals(model, case) for case in contenders)])

    # Counts of waves make small steps in the predictions, so the derivatives take wide ones.
    best = least_squares(
        lambda x: residuals(x - 1), np.ones(len(start)), diff_step=0.03, ftol=1e-3, max_nfev=20
    )
    fitted = {name: rounded(value) for name, value in constants(best.x - 1).items()}
    model.adjust(fitted)
    return fitted


def worth(model: Model, cases: Sequence[Case], name: str, value: float) -> float:
    """What the loss grows by without this constant's term. The others are not fitted again."""
    with_it = model.loss(cases)
    model.adjust({name: next((v for end, v in _NEUTRAL.items() if name.endswith(end)), 0)})
    without = model.loss(cases)
    model.adjust({name: value})
    return without - with_it
