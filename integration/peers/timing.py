"""How figures are taken.

A CUDA graph holds 10 times (read 128 MB to flush L2, then the call). A figure is its time less that
of a graph of the flushes alone, over 10. Graphs take turns, and the median of 7 rounds counts.
"""

import statistics
from collections.abc import Callable, Sequence

import torch

FLUSH_BYTES = 128 << 20
FLUSH_ROWS = 8192  # Enough sums that PyTorch takes them in one kernel, with no memset before it.
CALLS_PER_GRAPH = 10
ROUNDS = 7
METHOD = (
    f"CUDA graphs of {CALLS_PER_GRAPH} calls, each after {FLUSH_BYTES >> 20} MB are read to flush"
    f" L2, less the flushes alone; contenders take turns; median of {ROUNDS} rounds"
)


class Stopwatch:
    """Works on PyTorch's current stream, which must not be the default one."""

    def __init__(self, device: torch.device) -> None:
        self._flushed = torch.zeros(FLUSH_BYTES // 4, device=device).view(FLUSH_ROWS, -1)
        self._sums = torch.empty(FLUSH_ROWS, device=device)
        self._flush()
        self._flushes_alone = self.capture(lambda: None)
        self._flushes_alone.replay()

    def _flush(self) -> None:
        torch.sum(self._flushed, dim=1, out=self._sums)

    def capture(self, launch: Callable[[], object]) -> torch.cuda.CUDAGraph:
        launch()  # Whatever compiles or loads on first use cannot do so in a capture.
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            for _ in range(CALLS_PER_GRAPH):
                self._flush()
                launch()
        finally:
            graph.capture_end()
        return graph

    def microseconds(self, graphs: Sequence[torch.cuda.CUDAGraph]) -> list[float]:
        """The time of one call in each of `graphs`."""
        rounds = [[_replay(g) for g in (self._flushes_alone, *graphs)] for _ in range(ROUNDS)]
        torch.cuda.synchronize()
        flushes_ms, *graphs_ms = (
            [start.elapsed_time(end) for start, end in turns] for turns in zip(*rounds, strict=True)
        )
        return [
            statistics.median(
                whole - flushes for whole, flushes in zip(ms, flushes_ms, strict=True)
            )
            * (1000 / CALLS_PER_GRAPH)
            for ms in graphs_ms
        ]


def _replay(graph: torch.cuda.CUDAGraph) -> tuple[torch.cuda.Event, torch.cuda.Event]:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    graph.replay()
    end.record()
    return start, end
