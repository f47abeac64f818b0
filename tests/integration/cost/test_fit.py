import csv
import io
import lzma
import shutil
import subprocess

import pytest

from integration.cost import ROOT, timings
from integration.cost.fit import fit, worths
from integration.cost.model import SOURCES, Model, build_adjustable, read_constants, write_constants
from moegemm import abi

CASES = ROOT / "integration/peers/cases"


def run(*words):
    words = (ROOT / "build/moegemm", *words, "--all", "--format", "tsv")
    text = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))


def stored(rows, folder):
    (path := folder / "h100/fitting.tsv.xz").parent.mkdir(exist_ok=True)
    with lzma.open(path, "wt") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    assert timings.files(folder) == [path]
    return timings.read(path)


def as_predicted(folder, *options):
    """Timings of a card that takes just what `explain` predicts."""
    rows = [
        row for row in run("explain", "--device", "h100", *options) if row["predicted_us"] != "-"
    ]
    for row in rows:
        row.update(us=row["predicted_us"], status="winner" if row["rank"] == "0" else "screened")
    return stored(rows, folder)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_adjustable(tmp_path_factory.mktemp("adjustable"))


@pytest.fixture
def model(library):
    model = Model(library)
    model.adjust(read_constants())
    return model


@pytest.mark.parametrize(
    "options",
    [
        ("--cases", CASES / "blind.tsv"),
        ("--cases", CASES / "blind.tsv", "--weights", "mxfp4"),
        ("--cases", CASES / "blind.tsv", "--input-group", "64", "--weight-block", "64x64"),
        ("--cases", CASES / "fitting-layers.tsv", "--only", "drawn-?"),
        ("--model", "nemotron", "--tokens", "1,512"),
        ("--model", "qwen30b", "--weights", "int4", "--tokens", "1,512"),
        ("--model", "qwen30b", "--weights", "mxfp8", "--tokens", "1,512"),
    ],
)
def test_a_replay_predicts_what_the_command_did(options, model, tmp_path):
    for case in as_predicted(tmp_path, *options):
        assert model.predict(case) == pytest.approx(case.us, abs=0.051, rel=1e-3)


@pytest.mark.parametrize("options", [("--only", "v4pro-w2"), ("--model", "qwen30b", "--tokens=2")])
def test_the_tuners_own_output_is_read(options, tmp_path):
    rows = run("tune", "--backend", "cpu", "--cache", tmp_path / "cache", *options)
    (case,) = stored(rows, tmp_path)
    times = [float(row["us"]) for row in rows]  # On the CPU each race has one candidate.
    assert case.us == [pytest.approx(sum(times) / len(times))]
    assert case.tuned_us == times[-1]
    assert isinstance(case.candidates[0], abi.LayerDesc) == ("--model" in options)


def test_a_fit_finds_the_constants_that_made_the_timings(model, tmp_path):
    cases = as_predicted(tmp_path, "--cases", CASES / "blind.tsv")
    right = {
        name: read_constants()[name] for name in ("job_cycles", "tensor_stretch", "counters_us")
    }
    wrong = {name: 2 * value for name, value in right.items()}
    model.adjust(wrong)
    assert model.score(cases).loss > 0.005
    assert fit(model, cases, wrong) == pytest.approx(right, rel=0.15)
    assert model.score(cases).loss < 0.001


def test_a_term_that_changes_no_prediction_is_worth_nothing(model, tmp_path):
    cases = as_predicted(tmp_path, "--cases", CASES / "blind.tsv")
    before = model.score(cases)
    terms = {name: read_constants()[name] for name in ("swapped_row_cycles", "decoder_cycles")}
    worth = worths(model, [cases], terms)
    assert worth["swapped_row_cycles"] > 0.005
    assert worth["decoder_cycles"] == 0
    assert model.score(cases) == before


def test_constants_go_back_into_the_sources(tmp_path):
    for source in SOURCES:
        (tmp_path / source).parent.mkdir(parents=True)
        shutil.copy(ROOT / source, tmp_path / source)
    write_constants(read_constants(), tmp_path)
    assert all((tmp_path / name).read_text() == (ROOT / name).read_text() for name in SOURCES)
    changed = read_constants() | {"job_cycles": 1230, "crowding": 0.0000125, "pass_us": 2}
    write_constants(changed | {"job_cycles": 1234.5}, tmp_path)
    assert read_constants(tmp_path) == changed
