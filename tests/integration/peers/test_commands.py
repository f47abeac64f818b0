"""The three commands, as a user runs them."""

import subprocess
import sys
from pathlib import Path

import pytest

from integration.peers.__main__ import ROOT

RESULTS = (
    "# card: none\n"
    "suite\tname\tweights\tlayout\texperts\trows\tn\tk\tmoegemm\tdeepgemm\tspeedup\tchoices\n"
    "mine\tsmall\tfp8\tmasked\t2\t3\t128\t256\t8.00\t10.00\t1.2500\t\n"
)


def run(module: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", f"integration.peers{module}", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_results_become_a_page_and_always_the_same_chart(tmp_path: Path) -> None:
    results, page = tmp_path / "results.tsv", tmp_path / "page.md"
    results.write_text(RESULTS)
    page.write_text(run(".table", results).stdout)
    assert "Humming" not in page.read_text()
    charts = [tmp_path / "first.svg", tmp_path / "second.svg"]
    assert [run(".chart", results, chart).returncode for chart in charts] == [0, 0]
    assert b">1.25<" in charts[0].read_bytes()
    assert charts[0].read_bytes() == charts[1].read_bytes()


@pytest.mark.parametrize(
    ("module", "arguments", "message"),
    [
        ("", ["--cases", "missing.tsv"], "missing.tsv"),
        ("", ["--only", "missing"], "no case matches 'missing'"),
        ("", ["--library", "missing.so"], "missing.so"),
        ("", ["--weights", "int4"], "invalid choice: 'int4'"),
        (".table", ["LICENSE"], "there is no column"),
        (".chart", ["LICENSE", "unwritten.svg"], "no column"),
    ],
)
def test_a_mistake_gets_a_message(module: str, arguments: list[str], message: str) -> None:
    result = run(module, *arguments)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
