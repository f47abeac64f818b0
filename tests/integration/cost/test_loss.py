"""Replays the committed timings through the library as it is built."""

import functools

import pytest

from integration.cost import ROOT, timings
from integration.cost.model import Model
from integration.peers.casefile import read_cases
from integration.peers.make_cases import CASE_FOLDER

H100 = timings.FOLDER / "h100"
GOAL = 0.02
SHORT_OF_GOAL = {"fitting-mxfp4": 0.022, "blind-mxfp4": 0.027}  # As docs/tuning.md admits.
NAMES = [path.name.removesuffix(".tsv.xz") for path in timings.files() if path.parent == H100]

read = functools.cache(lambda name: timings.read(H100 / f"{name}.tsv.xz"))


@pytest.fixture(scope="module")
def score():
    model = Model(ROOT / "build/libmoegemm.so")
    return functools.cache(lambda name: model.score(read(name)))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "fitting-decode"])
def test_choices_are_within_2_percent_of_the_tuners(name, score, request):
    if name in SHORT_OF_GOAL:
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))
    assert score(name).loss <= GOAL


@pytest.mark.parametrize("name", SHORT_OF_GOAL)
def test_choices_that_are_not_get_no_worse(name, score):
    assert score(name).loss <= SHORT_OF_GOAL[name]


@pytest.mark.parametrize("name", NAMES)
def test_predicted_times_are_near_the_measured_ones(name, score):
    assert score(name).error <= (0.15 if len(read(name)) < 10 else 0.08)


def test_small_layers_are_predicted_well_enough_to_compare_strategies(score):
    assert abs(score("fitting-decode").bias) <= 0.01
    assert score("fitting-decode").error <= 0.03


@pytest.mark.parametrize("suite", ["blind", "fitting"])
@pytest.mark.parametrize("weights", ["fp8", "mxfp4"])
def test_the_gemms_that_were_timed_are_those_of_the_case_files(suite, weights):
    timed = {case.name: case.candidates[0] for case in read(f"{suite}-{weights}")}
    listed = read_cases(CASE_FOLDER / f"{suite}.tsv")
    assert {name: (d.experts, d.expected_rows, d.n, d.k) for name, d in timed.items()} == {
        case.name: (case.experts, case.rows, case.n, case.k) for case in listed
    }


def test_the_layers_that_were_timed_are_those_of_the_case_file():
    rows = (CASE_FOLDER / "fitting-layers.tsv").read_text().splitlines()[1:]
    timed = {case.name: case.candidates[0] for case in read("fitting-layers-fp8")}
    assert set(rows) == {
        f"{name}\t{d.hidden}\t{d.intermediate}\t{d.experts}\t{d.top_k}\t{d.max_tokens}"
        for name, d in timed.items()
    }
