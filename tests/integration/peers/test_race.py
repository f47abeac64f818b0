"""Who is timed and who is reported, with moegemm's CPU backend in place of a GPU."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from integration.peers import race
from integration.peers.__main__ import DEFAULT_LIBRARY
from integration.peers.casefile import WEIGHTS, Case
from integration.peers.contenders import Contender, Variant
from integration.peers.contenders.moegemm import Moegemm
from integration.peers.problem import Problem, make_problem
from integration.peers.results import Report
from moegemm import abi
from moegemm.binding import load_api

CASE = Case("s", "small", "contiguous", 192, 288, (3, 0, 9), "mxfp4")
Variants = Callable[[Problem], Iterator[Variant]]


class EagerStopwatch:
    """A graph is the call itself, and its time is its place in the line."""

    def capture(self, launch: Callable[[], object]) -> SimpleNamespace:
        return SimpleNamespace(replay=launch)

    def microseconds(self, graphs: Sequence[object]) -> list[float]:
        return [place + 1.0 for place in range(len(graphs))]


@pytest.fixture(autouse=True)
def _no_gpu_to_wait_for(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)


@pytest.fixture
def ours() -> Moegemm:
    api = load_api(Path(os.environ.get("MOEGEMM_LIBRARY", DEFAULT_LIBRARY)))
    return Moegemm(api, backend=abi.Backend.CPU)


def run(case: Case, *contenders: Contender) -> tuple[list[str], str]:
    """Who was timed, and what was reported."""
    notes = StringIO()
    problem = make_problem(case, torch.device("cpu"))
    timings = race.race_problem(problem, contenders, EagerStopwatch(), Report([notes]))
    return list(timings), notes.getvalue()


@pytest.mark.parametrize("layout", ["contiguous", "masked"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_moegemm_agrees_with_the_reference(ours: Moegemm, layout: str, weights: str) -> None:
    assert run(replace(CASE, layout=layout, weights=weights), ours) == (["moegemm"], "")


def refusing(variants: Variants, problem: Problem) -> Iterator[Variant]:
    raise ValueError("no such tile")


def failing_to_launch(variants: Variants, problem: Problem) -> Iterator[Variant]:
    def launch() -> None:
        raise RuntimeError("no compiler")

    return (replace(variant, launch=launch) for variant in variants(problem))


def writing_nothing(variants: Variants, problem: Problem) -> Iterator[Variant]:
    for variant in variants(problem):
        variant.launch()  # The right answer, left from an earlier call, must not pass.
        yield replace(variant, launch=lambda: None)


def swapping_nibbles(variants: Variants, problem: Problem) -> Iterator[Variant]:
    return variants(replace(problem, weights=problem.weights << 4 | problem.weights >> 4))


def taking_the_next_scale(variants: Variants, problem: Problem) -> Iterator[Variant]:
    return variants(replace(problem, weight_scales=problem.weight_scales.roll(1, dims=2)))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (refusing, "ValueError: no such tile"),
        (failing_to_launch, "RuntimeError: no compiler"),
        (writing_nothing, "12 of 12 rows are wrong; the largest relative error is nan"),
        (swapping_nibbles, "12 of 12 rows are wrong"),
        (taking_the_next_scale, "12 of 12 rows are wrong"),
    ],
)
def test_a_failing_peer_is_reported_and_the_next_is_timed(
    ours: Moegemm, fault: Callable[[Variants, Problem], Iterator[Variant]], cause: str
) -> None:
    peer = SimpleNamespace(name="peer", variants=lambda problem: fault(ours.variants, problem))
    timed, notes = run(CASE, peer, ours)
    assert timed == ["moegemm"]
    assert notes.startswith("# peer failed on small")
    assert cause in notes


@pytest.mark.parametrize("us", [0.0, -3.0, float("nan")])
def test_an_impossible_time_is_reported(
    ours: Moegemm, monkeypatch: pytest.MonkeyPatch, us: float
) -> None:
    monkeypatch.setattr(EagerStopwatch, "microseconds", lambda self, graphs: [us])
    timed, notes = run(CASE, ours)
    assert timed == []
    assert "no longer than the flushes alone" in notes


def test_a_peer_that_cannot_be_imported_is_reported(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "humming", None)
    notes = StringIO()
    assert race.load_peers(["humming"], [CASE], Report([notes])) == []
    assert notes.getvalue().startswith("# humming is absent: ModuleNotFoundError")


def test_a_peer_runs_only_the_weights_that_it_has(monkeypatch: pytest.MonkeyPatch) -> None:
    peer = SimpleNamespace(weights=("fp8",))
    monkeypatch.setitem(race.PEER_LOADERS, "peer", lambda: peer)
    notes = StringIO()
    assert race.load_peers(["peer"], [replace(CASE, weights="fp8")], Report([notes])) == [peer]
    assert race.load_peers(["peer"], [CASE], Report([notes])) == []
    assert notes.getvalue().endswith("it has no Hopper kernel for mxfp4 weights\n")
