"""Builds a case on each backend, checks it, and times it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from vllm import distributed
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.v1.worker.workspace import init_workspace_manager

from .backends import BACKENDS, OURS
from .cases import FP8_INPUTS, Case
from .layer import Layer
from .reference import distance, expected_output
from .timing import CALLS, Stopwatch

CHECKED_TOKENS = 256
TOLERANCE = 0.1  # FP8 inputs put a layer about 0.045 from FP32, and a wrong expert 0.3 or more.


def start_one_rank(folder: Path) -> None:
    with set_current_vllm_config(VllmConfig()):
        store = (folder / "store").as_uri()
        distributed.init_distributed_environment(1, 0, store, local_rank=0, backend="gloo")
        distributed.initialize_model_parallel()


class Race:
    """It begins with moegemm as its only contender."""

    def __init__(self, case: Case, tokens: Sequence[int], fp8_inputs: bool) -> None:
        init_workspace_manager(torch.device("cuda", torch.cuda.current_device()))
        self._case, self._tokens = case, sorted(tokens, reverse=True)  # The workspace grows once.
        self._layers: dict[str, Layer] = {}
        self._stopwatch = Stopwatch()
        self.errors: dict[str, float] = {}

        ours = self._build(OURS, quantization_config=FP8_INPUTS if fp8_inputs else None)
        self.recipe, self._checkpoint = ours.recipe, ours.checkpoint()
        torch.manual_seed(0)
        experts, shape = ours.moe.num_experts, (self._tokens[0], self._checkpoint.hidden)
        self._input = torch.randn(shape, device="cuda").bfloat16()
        self._even = torch.randn(CALLS, len(self._input), experts, device="cuda")
        self._bias = torch.randn(experts, device="cuda")
        self._logits = self._even.to(ours.moe.router_logits_dtype or torch.bfloat16, copy=True)

        input = self._input[:CHECKED_TOKENS]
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
            with BACKENDS[name].active():
                graphs[name] = self._stopwatch.capture(functools.partial(self._run, layer, tokens))
        return self._stopwatch.microseconds(graphs)

    def _build(self, name: str, **engine: Any) -> Layer:
        backend = BACKENDS[name]
        with backend.active():
            config = self._case.config(
                moe_backend=backend.moe_backend,
                max_num_batched_tokens=max(self._tokens[0], 1024),
                max_model_len=1024,
                **engine,
            )
            return Layer(config, self._case.arguments)

    def _enter(self, name: str, layer: Layer) -> None:
        with BACKENDS[name].active():
            layer.load(self._checkpoint)
            errors = [self._error(layer, tokens) for tokens in self._tokens]
        for tokens, error in zip(self._tokens, errors, strict=True):
            if not error <= TOLERANCE:
                raise ArithmeticError(f"at {tokens} tokens, {name} is {error:.1%} from FP32")
        self._layers[name], self.errors[name] = layer, errors[0]

    def _error(self, layer: Layer, tokens: int) -> float:
        """Of a graph's replay, since that is what is timed."""
        self._run(layer, tokens, 0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = self._run(layer, tokens, 0)
        output.fill_(torch.nan)
        graph.replay()
        checked = output[:CHECKED_TOKENS, : self._checkpoint.hidden]
        # A backend that pads a rank's share fills it with zeros, or with more of the checkpoint.
        shares = {self.recipe.options.intermediate, layer.moe.intermediate_size_per_partition}
        return min(distance(checked, self._expected(share)[:tokens]) for share in shares)

    def _run(self, layer: Layer, tokens: int, call: int) -> Tensor:
        return layer(self._input[:tokens], self._logits[call, :tokens])
