"""Builds a case on each backend, checks it, and times it."""

import functools
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from .graphs import captured
from .reference import distance, expected_output
from .runtime import OURS, Layer, Runtime
from .timing import CALLS, Stopwatch

CHECKED_TOKENS = 256
TOLERANCE = 0.1  # FP8 inputs put a layer about 0.045 from FP32, and a wrong expert 0.3 or more.


class Race:
    """It begins with moegemm as its only contender."""

    def __init__(self, runtime: Runtime, tokens: Sequence[int]) -> None:
        self._runtime = runtime
        self._tokens = sorted(set(tokens), reverse=True)  # A workspace then grows once.
        self._layers: dict[str, Layer] = {}
        self._stopwatch = Stopwatch()
        self.errors: dict[str, dict[int, float]] = {}  # By backend and tokens.

        ours = self._build(OURS)
        self.recipe, self._checkpoint = ours.recipe, ours.checkpoint()
        torch.manual_seed(0)
        experts, shape = ours.routed_experts, (self._tokens[0], self._checkpoint.hidden)
        self._input = torch.randn(shape, device="cuda").bfloat16()
        self._even = torch.randn(CALLS, len(self._input), experts, device="cuda")
        self._bias = torch.randn(experts, device="cuda")
        self._logits = self._even.to(ours.logits_dtype, copy=True)

        input = self._input[:CHECKED_TOKENS]
        with runtime.active(OURS):
            routing = ours.route(input, self._logits[0, :CHECKED_TOKENS])

        @functools.cache
        def expected(share: int) -> Tensor:
            options = self.recipe.options._replace(intermediate=share)
            return expected_output(ours, self._checkpoint, options, input, *routing)

        self._expected = expected
        self._enter(OURS, ours)

    def add(self, name: str) -> None:
        """Raises whatever keeps the backend from running the case, or from getting it right."""
        self._enter(name, self._build(name))

    def times(self, tokens: int, skew: float) -> dict[str, float]:
        """`skew` is the deviation of a fixed bias on each expert's logit."""
        self._logits.copy_(self._even + skew * self._bias)
        graphs = {}
        for name, layer in self._layers.items():
            with self._runtime.active(name):
                graphs[name] = self._stopwatch.capture(functools.partial(self._run, layer, tokens))
        return self._stopwatch.microseconds(graphs)

    def _build(self, name: str) -> Layer:
        with self._runtime.active(name):
            return self._runtime.build(name)

    def _enter(self, name: str, layer: Layer) -> None:
        with self._runtime.active(name):
            layer.load(self._checkpoint)
            errors = {tokens: self._error(layer, tokens) for tokens in self._tokens}
        for tokens, error in errors.items():
            if not error <= TOLERANCE:
                raise ArithmeticError(f"at {tokens} tokens, {name} is {error:.1%} from FP32")
        self._layers[name], self.errors[name] = layer, errors

    def _error(self, layer: Layer, tokens: int) -> float:
        """Of a graph's replay, since that is what is timed."""
        self._warm(layer, tokens)
        with captured() as graph:
            output = self._run(layer, tokens, 0)
        output.fill_(torch.nan)
        graph.replay()
        checked = output[:CHECKED_TOKENS, : self._checkpoint.hidden]
        # A backend that pads a rank's share fills it with zeros, or with more of the checkpoint.
        shares = {self.recipe.options.intermediate, layer.intermediate}
        return min(distance(checked, self._expected(share)[:tokens]) for share in shares)

    def _warm(self, layer: Layer, tokens: int) -> None:
        """A server also lets FlashInfer time its kernels, if its backend has imported that."""
        self._run(layer, tokens, 0)
        if tuner := sys.modules.get("flashinfer.autotuner"):
            with tuner.autotune():
                self._run(layer, tokens, 0)

    def _run(self, layer: Layer, tokens: int, call: int) -> Tensor:
        return layer(self._input[:tokens], self._logits[call, :tokens])
