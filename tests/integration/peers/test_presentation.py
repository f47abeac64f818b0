"""From timings to a results file, to Markdown, to a chart."""

import csv
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import pytest

from integration.peers.casefile import Case
from integration.peers.chart import FASTER, SLOWER, WIDTH, Section, draw, make_sections
from integration.peers.results import Report, Timing, read_results
from integration.peers.table import render_tables

FORCED = "moegemm[cluster=2]"
TIMES = {
    "first": {
        "win": {"moegemm": 500.0, "deepgemm": 2400.0, "humming": 2000.0, FORCED: 1.0},
        "loss": {"moegemm": 20.0, "deepgemm": 10.0},
        "failed": {"deepgemm": 10.0},
    },
    "second": {"alone": {"moegemm": 5.0}},
}
WEIGHTS = {"first": "fp8", "second": "mxfp4"}
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def results(tmp_path: Path) -> Path:
    path = tmp_path / "results.tsv"
    with path.open("w") as file:
        report = Report([file])
        report.comment("an error\nof two\tlines")
        report.header(["moegemm", "deepgemm", "humming", FORCED])
        for suite, cases in TIMES.items():
            for name, times in cases.items():
                timings = {contender: Timing(us, "x=1") for contender, us in times.items()}
                report.row(Case(suite, name, "masked", 128, 256, (1, 2), WEIGHTS[suite]), timings)
            report.end_suite()
    return path


def test_speedups_are_over_the_best_peer_that_ran(results: Path) -> None:
    rows = read_results(results)
    assert [row["speedup"] for row in rows] == ["4.0000", "0.5000", "-", "-"]
    assert [row[FORCED] for row in rows] == ["1.00", "-", "-", "-"]


def test_each_suite_is_summed_up_in_comments(results: Path) -> None:
    assert [line for line in results.read_text().splitlines() if line.startswith("#")] == [
        "# an error of two lines",
        "# speedup over the best peer: geometric mean 1.414 on 2 of 3 cases, lowest 0.500 on loss",
        "# speedup over deepgemm: geometric mean 1.549 on 2 of 3 cases, lowest 0.500 on loss",
        "# speedup over humming: geometric mean 4.000 on 1 of 3 cases, lowest 4.000 on win",
    ]


def test_lines_reach_every_file_at_once(tmp_path: Path) -> None:
    path, copy = tmp_path / "results.tsv", StringIO()
    with path.open("w") as file:
        Report([file, copy]).comment("card")
        assert path.read_text() == copy.getvalue() == "# card\n"


@pytest.mark.parametrize(
    ("name", "cell", "markdown"),
    [
        ("=1+1", "'=1+1", "=1+1"),
        ("@SUM(A1)", "'@SUM(A1)", "@SUM(A1)"),
        ('"x', '"x', '"x'),
        ("#1", "'#1", "#1"),
        ("'a", "''a", "'a"),
        ("*a|<b>\\", "*a|<b>\\", r"\*a\|\<b\>\\"),
    ],
)
def test_a_name_stays_text_in_every_table(
    name: str, cell: str, markdown: str, tmp_path: Path
) -> None:
    path = tmp_path / "results.tsv"
    with path.open("w") as file:
        report = Report([file])
        report.header(["moegemm"])
        for _ in range(2):
            report.row(Case(name, name, "masked", 128, 256, (1,)), {})
    _, *rows = csv.reader(path.read_text().splitlines(), delimiter="\t")
    assert [row[:2] for row in rows] == [[cell, cell]] * 2
    page = render_tables(read_results(path))
    assert f"| {markdown} | masked |" in page
    assert make_sections(read_results(path))[0].speedups == [(name, None)] * 2


def test_damaged_results_are_refused(results: Path) -> None:
    results.write_text(results.read_text() + "third\tcut\tmasked")
    with pytest.raises(ValueError, match="cut short"):
        read_results(results)
    results.write_text("name\tlayout\n")
    with pytest.raises(ValueError, match="no column 'suite'"):
        read_results(results)


def test_a_table_holds_times_and_speedups(results: Path) -> None:
    assert render_tables(read_results(results)).splitlines()[:8] == [
        "### first, FP8 weights",
        "",
        "| case | layout | experts | rows | n | k"
        " | moegemm (us) | DeepGEMM (us) | Humming (us) | speedup |",
        "| --- | --- |" + " --: |" * 8,
        "| win | masked | 2 | 3 | 128 | 256 | 500.0 | 2400 | 2000 | 4.00 |",
        "| loss | masked | 2 | 3 | 128 | 256 | 20.0 | 10.0 | - | 0.50 |",
        "| failed | masked | 2 | 3 | 128 | 256 | - | 10.0 | - | - |",
        "| geometric mean |" + "  |" * 8 + " 1.41 |",
    ]


def test_a_chart_has_a_section_for_each_suite(results: Path) -> None:
    mean = ("geometric mean", pytest.approx(2**0.5))
    assert make_sections(read_results(results)) == [
        Section("first, FP8 weights", [("win", 4), ("loss", 0.5), ("failed", None), mean]),
        Section("second, MXFP4 weights", [("alone", None)]),
    ]


@pytest.mark.parametrize("speedup", ["nan", "0", "inf"])
def test_a_speedup_that_cannot_be_is_refused(speedup: str) -> None:
    with pytest.raises(ValueError, match="not a positive number"):
        make_sections([{"suite": "s", "weights": "fp8", "name": "a", "speedup": speedup}])


def test_a_loss_is_drawn_as_long_as_a_win() -> None:
    chart = ElementTree.fromstring(draw([Section("a & b", [("up", 2), ("<down>", 0.5)])]))
    win, loss = (bar.attrib for bar in chart.iter(f"{SVG}rect"))
    assert (win["fill"], loss["fill"]) == (FASTER, SLOWER)
    assert win["width"] == loss["width"]
    assert float(loss["x"]) + float(loss["width"]) == pytest.approx(float(win["x"]))
    assert {"a & b", "<down>", "2.00", "0.50"} <= {text.text for text in chart.iter(f"{SVG}text")}


@pytest.mark.parametrize("speedup", [None, 0.02, 1.0, 1.04, 80.0])
def test_everything_lies_inside_the_chart(speedup: float | None) -> None:
    chart = ElementTree.fromstring(draw([Section("title", [("case", speedup)])] * 2))
    texts = [text.attrib for text in chart.iter(f"{SVG}text")]
    assert len(texts) > 6
    assert all(0 < float(text["x"]) < WIDTH for text in texts)
    assert all(0 < float(text["y"]) < float(chart.attrib["height"]) for text in texts)
