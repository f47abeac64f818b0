"""Says who runs a model's expert layers, so that none falls back to the runtime in silence."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..checkpoints import DeclinedError, Recipe
from .plugin import Plugin

Verdict = Recipe | DeclinedError


class UnquantizedError(DeclinedError):
    """A checkpoint may leave some layers so. Running those is no fallback."""

    def __init__(self) -> None:
        super().__init__("they are not quantized")


def verdict_on(layer: object) -> Verdict:
    bypassed = DeclinedError("their model chooses its kernels itself")
    return getattr(layer, "moegemm_verdict", bypassed)


def recipe_of(layer: object) -> Recipe:
    """Raises DeclinedError unless moegemm runs the layer."""
    verdict = verdict_on(layer)
    if isinstance(verdict, DeclinedError):
        raise verdict
    return verdict


def decide(
    plugin: Plugin, layer: Any, name: str, ours: Callable[[], Any], stock: Callable[[], Any]
) -> Any:
    """Returns the method that `ours` makes, or the runtime's if it declines. Notes the verdict."""
    try:
        method = ours()
    except DeclinedError as declined:
        layer.moegemm_verdict = declined.with_traceback(None)
    else:
        layer.moegemm_verdict = method.recipe
        return method
    refusal = f"moegemm does not run {name}, since {layer.moegemm_verdict}"
    if not isinstance(layer.moegemm_verdict, UnquantizedError):
        plugin.stop_if_required(refusal)  # Before the weights load.
    try:
        return stock()
    except Exception:  # There will be no summary.
        plugin.logger.warning("%s.", refusal)
        raise


def summarize(plugin: Plugin, verdicts: Sequence[Verdict], *, is_whole_model: bool) -> None:
    """Logs one line. A draft model, or one stage of a pipeline, may have no layer for moegemm."""
    ours = Counter(str(verdict) for verdict in verdicts if isinstance(verdict, Recipe))
    theirs = [verdict for verdict in verdicts if not isinstance(verdict, Recipe)]
    line = f"moegemm runs {ours.total()} of {len(verdicts)} expert layers"
    line += "".join(f"; {count} with {recipe}" for recipe, count in ours.items())
    for reason, count in Counter(map(str, theirs)).items():
        line += f"; {plugin.runtime} runs {count}, since {reason}"
    if (ours or not is_whole_model) and all(isinstance(why, UnquantizedError) for why in theirs):
        plugin.logger.info("%s.", line)
    else:
        plugin.fall_back(line)
