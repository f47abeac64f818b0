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

CONTENDING = 1.3  # Candidates that take more than this many times the tuner's are left out.
CLOSE_CALL = 0.006  # Predictions that differ by so much are about equally likely to be followed.
# Beside the squared errors that a case's candidates do not share, a fit counts these:
LEVEL_WEIGHT = 0.5  # The square of the error that they share,
CHOICE_WEIGHT = 0.5  # the time that its choice is expected to lose,
INERTIA = 0.004  # and the squared logarithm of each constant's change.
_LEAST_LOSS = 3e-4  # Keeps the slope of its square root finite.

# What takes a term out, by the end of its constant's name. For any other name it is 0.
_NEUTRAL = {"_stretch": 1, "_multicast": 1, "_efficiency": 1, "spreading": 1}
_NEUTRAL |= {"_bytes": 10**9, "_overlap": 50}

_Array: TypeAlias = NDArray[np.float64]


def _contenders(case: Case) -> Case:
    kept = [i for i, us in enumerate(case.us) if us <= CONTENDING * case.tuned_us]
    return case._replace(
        candidates=[case.candidates[i] for i in kept], us=[case.us[i] for i in kept]
    )


def _residuals(model: Model, case: Case) -> _Array:
    measured, predicted = np.log(case.us), np.log(model.predict(case))
    weights = softmax(-8 * measured)  # A candidate that is 9% slower counts half.
    level = weights @ (predicted - measured)
    lost = softmax(-predicted / CLOSE_CALL) @ np.maximum(measured - math.log(case.tuned_us), 0)
    return np.append(
        np.sqrt(weights) * (predicted - measured - level),
        (math.sqrt(LEVEL_WEIGHT) * level, math.sqrt(CHOICE_WEIGHT * (lost + _LEAST_LOSS))),
    )


def fit(model: Model, cases: Sequence[Case], start: Mapping[str, float]) -> dict[str, float]:
    """Changes only the constants in `start`, by factors, and leaves the model at the result."""
    contenders = [_contenders(case) for case in cases]

    def constants(logs: _Array) -> dict[str, float]:
        return {name: start[name] * math.exp(log) for name, log in zip(start, logs, strict=True)}

    def residuals(logs: _Array) -> _Array:
        model.adjust(constants(logs))
        changes = math.sqrt(INERTIA) * logs
        return np.concatenate([changes, *(_residuals(model, case) for case in contenders)])

    # Counts of waves make small steps in the predictions, so the derivatives take wide ones.
    best = least_squares(
        lambda x: residuals(x - 1), np.ones(len(start)), diff_step=0.03, ftol=1e-3, max_nfev=20
    )
    fitted = {name: rounded(value) for name, value in constants(best.x - 1).items()}
    model.adjust(fitted)
    return fitted


def worths(
    model: Model, sets: Sequence[Sequence[Case]], constants: Mapping[str, float]
) -> dict[str, float]:
    """The most that a set's loss or error grows by without each constant's term.

    The model must be at `constants`. The other terms are not fitted again.
    """
    with_all = [model.score(cases) for cases in sets]

    def worth(name: str) -> float:
        model.adjust({name: next((v for end, v in _NEUTRAL.items() if name.endswith(end)), 0)})
        without = [model.score(cases) for cases in sets]
        model.adjust({name: constants[name]})
        pairs = zip(without, with_all, strict=True)
        return max(max(new.loss - old.loss, new.error - old.error) for new, old in pairs)

    return {name: worth(name) for name in constants}
