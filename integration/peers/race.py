"""Runs the contenders on the cases: checks every variant, then times those that are right."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import torch

from moegemm import abi

from .casefile import Case
from .contenders import Contender, Variant
from .contenders.moegemm import Moegemm
from .problem import Problem, make_problem
from .results import OURS, Report, Timing
from .timing import METHOD, Stopwatch


def _deepgemm() -> Contender:
    from .contenders.deepgemm import DeepGemm

    return DeepGemm()


def _humming() -> Contender:
    from .contenders.humming import Humming

    return Humming()


# Peers are imported on demand, since any of them may be missing.
PEER_LOADERS: dict[str, Callable[[], Contender]] = {"deepgemm": _deepgemm, "humming": _humming}


@contextmanager
def _reported(report: Report, subject: str) -> Iterator[None]:
    """Turns whatever a contender raises into a comment, so that the others go on."""
    try:
        yield
    except Exception as error:
        report.comment(f"{subject}: {type(error).__name__}: {error}")
        torch.cuda.synchronize()  # Raises if a kernel faulted: nothing can run after that.


def load_peers(peers: Sequence[str], cases: Sequence[Case], report: Report) -> list[Contender]:
    """Those that can run the cases. The report says what keeps each of the others out."""
    loaded = []
    for peer in peers:
        with _reported(report, f"{peer} is absent"):
            contender = PEER_LOADERS[peer]()
            if lacking := {case.weights for case in cases}.difference(contender.weights):
                raise NotImplementedError(f"it has no Hopper kernel for {min(lacking)} weights")
            loaded.append(contender)
    return loaded


def race_problem(
    problem: Problem, contenders: Sequence[Contender], stopwatch: Stopwatch, report: Report
) -> dict[str, Timing]:
    """The time of each contender's fastest variant, among those that are right."""
    entries: list[tuple[str, Variant]] = []  # A variant keeps the buffers of its graph alive.
    graphs = []
    for contender in contenders:
        failure = f"{contender.name} failed on {problem.case.name}"
        with _reported(report, failure):
            for variant in contender.variants(problem):
                with _reported(report, f"{failure} with {variant.label}"):
                    graph = stopwatch.capture(variant.launch)
                    variant.buffers.poison_output()
                    graph.replay()
                    variant.buffers.check_output()
                    entries.append((contender.name, variant))
                    graphs.append(graph)

    best: dict[str, Timing] = {}
    for (name, variant), us in zip(entries, stopwatch.microseconds(graphs), strict=True):
        if not us > 0:
            report.comment(
                f"{name} failed on {problem.case.name} with {variant.label}: it took no longer than"
                " the flushes alone, so something else may be using the GPU"
            )
        elif name not in best or us < best[name].us:
            best[name] = Timing(us, variant.label)
    return best


def race(
    api: abi.Api,
    cases: Sequence[Case],
    peers: Sequence[str],
    configs: Sequence[str],
    report: Report,
) -> bool:
    """Returns whether moegemm, left to its heuristics, was right on every case."""
    contenders: list[Contender] = [Moegemm(api)]
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    report.comment(f"card: {card.name}, {card.multi_processor_count} SMs")
    report.comment(f"method: {METHOD}")
    contenders += load_peers(peers, cases, report)
    versions = "".join(f"{contender.name} {contender.version}, " for contender in contenders)
    report.comment(f"versions: {versions}PyTorch {torch.__version__}, CUDA {torch.version.cuda}")
    contenders += [Moegemm(api, config) for config in configs]
    report.header([contender.name for contender in contenders])

    all_right = True
    with torch.cuda.stream(torch.cuda.Stream()):
        device = torch.device("cuda")
        stopwatch = Stopwatch(device)
        for _, suite in groupby(cases, key=lambda case: case.suite):
            for case in suite:
                timings = race_problem(make_problem(case, device), contenders, stopwatch, report)
                report.row(case, timings)
                all_right &= OURS in timings
                torch.cuda.empty_cache()
            report.end_suite()
    return all_right
