"""Says who runs a model's expert layers, so that none falls back to vLLM in silence."""

import logging
from collections import Counter
from collections.abc import Sequence

from ..checkpoints import DeclinedError, Recipe
from . import SWITCH, is_required

logger = logging.getLogger("vllm.moegemm")  # Only loggers under vllm have its handler.


class UnquantizedError(DeclinedError):
    """A checkpoint may leave some layers so. Running those is no fallback."""

    def __init__(self) -> None:
        super().__init__("they are not quantized")


def stop_if_required(message: str) -> None:
    if is_required():
        raise RuntimeError(f"{message}. {SWITCH}=require forbids falling back to vLLM's kernels.")


def fall_back(message: str) -> None:
    stop_if_required(message)
    logger.warning("%s.", message)


def summarize(verdicts: Sequence[Recipe | DeclinedError], *, is_whole_model: bool) -> None:
    """Logs one line. A draft model, or one stage of a pipeline, may have no layer for moegemm."""
    ours = Counter(str(verdict) for verdict in verdicts if isinstance(verdict, Recipe))
    theirs = [verdict for verdict in verdicts if not isinstance(verdict, Recipe)]
    line = f"moegemm runs {ours.total()} of {len(verdicts)} expert layers"
    line += "".join(f"; {count} with {recipe}" for recipe, count in ours.items())
    for reason, count in Counter(map(str, theirs)).items():
        line += f"; vLLM runs {count}, since {reason}"
    if (ours or not is_whole_model) and all(isinstance(why, UnquantizedError) for why in theirs):
        logger.info("%s.", line)
    else:
        fall_back(line)
