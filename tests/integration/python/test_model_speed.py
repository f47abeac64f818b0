"""The race of the experts' implementations, on a tiny model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "integration/python/model_speed.py"
TINY = "--layers 2 --experts 16 --hidden 128 --intermediate 128 --prefill 8 --decode 2 --window 0"
DISTANCE = 0.02  # Far above that of FP8's roundings.


def run(arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, SCRIPT, *arguments.split()]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}  # Some stock contenders would fetch kernels.
    return subprocess.run(command, env=offline | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def rows() -> list[list[str]]:
    result = run(f"{TINY} --limit 600")
    assert result.returncode == 0, result.stderr
    return [line.split("\t") for line in result.stdout.splitlines()[1:]]


def assert_timed_and_close(rows: list[list[str]], contender: str, launch: str) -> None:
    own = [row for row in rows if (row[0], row[2]) == (contender, launch)]
    assert [row[1] for row in own] == ["prefill 8", "decode 2"]
    for *_, milliseconds, distance in own:
        assert float(milliseconds) > 0
        assert float(distance) < DISTANCE


@pytest.mark.parametrize("contender", ["FP8 moegemm", "BF16 grouped_mm", "BF16 batched_mm"])
def test_a_contender_is_timed_and_agrees_with_moegemm(contender, rows):
    assert_timed_and_close(rows, contender, "eager")


def test_moegemm_is_timed_in_a_graph(cuda, rows):
    assert_timed_and_close(rows, "FP8 moegemm", "graph")


def test_the_race_outlasts_those_that_cannot_run(rows):
    assert (rows[0][0], rows[-1][0]) == ("FP8 moegemm", "BF16 eager")
    assert any(row[-1].startswith("cannot run: ") for row in rows)


def test_the_limit_ends_a_run_and_says_where():
    result = run("--limit 0.2")
    assert result.returncode == 1
    assert "Timeout" in result.stderr
    assert "model_speed.py" in result.stderr


@pytest.mark.parametrize(
    "stall",
    ["while True: (lambda: None)()", "import ctypes; ctypes.PyDLL(None).sleep(600)"],
    ids=["in Python", "in C, with the GIL"],
)
def test_the_limit_names_the_file_that_stalls(stall, tmp_path):
    stalling = tmp_path / "torch.py"
    stalling.write_text(stall)
    result = run("--limit 3", PYTHONPATH=str(tmp_path))
    assert result.returncode == 1
    assert f'File "{stalling}", line 1' in result.stderr


@pytest.mark.parametrize("limit", ["0", "-1", "nan", "inf"])
def test_a_limit_must_be_a_positive_time(limit):
    result = run(f"--limit={limit}")
    assert result.returncode == 2
    assert f"--limit takes a positive number of seconds, not {limit}" in result.stderr
