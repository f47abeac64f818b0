"""Times calls from a cold L2 cache, without the host's share."""

import statistics
from collections.abc import Callable, Mapping

import torch

from .graphs import captured

CALLS, ROUNDS = 10, 7
_FLUSH_BYTES = 128 << 20


class Stopwatch:
    def __init__(self) -> None:
        self._flush = torch.ones(_FLUSH_BYTES // 4, device="cuda")

    def capture(self, call: Callable[[int], object]) -> torch.cuda.CUDAGraph:
        """`call` gets its number."""
        with captured() as graph:
            for number in range(CALLS):
                self._flush.sum()
                call(number)
        return graph

    def microseconds(self, graphs: Mapping[str, torch.cuda.CUDAGraph]) -> dict[str, float]:
        """Of one call. The graphs take turns, so that a drift of the clock meets them all."""
        turns = [*graphs.items(), ("", self.capture(lambda _: None))]
        times: dict[str, list[float]] = {name: [] for name, _ in turns}
        for _ in range(ROUNDS + 1):
            turns.append(turns.pop(0))
            for name, graph in turns:
                times[name].append(self._replay(graph))
        medians = {name: statistics.median(rounds[1:]) for name, rounds in times.items()}
        return {name: (medians[name] - medians[""]) / CALLS for name in graphs}

    def _replay(self, graph: torch.cuda.CUDAGraph) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._flush.sum()  # The GPU is busy while the host launches the graph.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3
