"""The results file: tab-separated microseconds, with notes in lines that start with '#'.

After the columns that describe a case come one for each contender; `speedup`, which is the best
peer's time over moegemm's; and `choices`, which names each contender's fastest variant.
"""

import csv
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from .casefile import Case

OURS = "moegemm"
PEERS = {"deepgemm": "DeepGEMM", "humming": "Humming"}  # Column, and name in print.
CASE_COLUMNS = ("suite", "name", "weights", "layout", "experts", "rows", "n", "k")
MISSING = "-"
TEXT_MARK = "'"  # Before a cell, it keeps a spreadsheet from computing it.


class Timing(NamedTuple):
    us: float
    choice: str


def speedup(timings: Mapping[str, Timing], peers: Sequence[str]) -> float | None:
    """The time of the best of `peers` over moegemm's, if there are both."""
    times = [timings[peer].us for peer in peers if peer in timings]
    return min(times) / timings[OURS].us if times and OURS in timings else None


def _as_text(text: str) -> str:
    """A cell on one line that is neither a formula nor a note."""
    line = " ".join(text.split())
    return TEXT_MARK + line if line.startswith(("=", "+", "-", "@", "#", TEXT_MARK)) else line


class Report:
    """Writes results to `files` line by line, so that an interrupted run keeps what it had."""

    def __init__(self, files: Sequence[TextIO]) -> None:
        self._files = files
        self._contenders: Sequence[str] = ()
        self._suite: list[tuple[str, Mapping[str, Timing]]] = []

    def _line(self, *cells: str) -> None:
        for file in self._files:
            csv.writer(file, delimiter="\t", lineterminator="\n").writerow(cells)
            file.flush()

    def comment(self, text: str) -> None:
        for file in self._files:
            print("#", *text.split(), file=file, flush=True)

    def header(self, contenders: Sequence[str]) -> None:
        self._contenders = contenders
        self._line(*CASE_COLUMNS, *contenders, "speedup", "choices")

    def row(self, case: Case, timings: Mapping[str, Timing]) -> None:
        self._suite.append((case.name, timings))
        ratio = speedup(timings, list(PEERS))
        self._line(
            *(_as_text(str(getattr(case, column))) for column in CASE_COLUMNS),
            *(f"{timings[c].us:.2f}" if c in timings else MISSING for c in self._contenders),
            MISSING if ratio is None else f"{ratio:.4f}",
            "; ".join(f"{c}: {timings[c].choice}" for c in (OURS, *PEERS) if c in timings),
        )

    def end_suite(self) -> None:
        """Sums up the rows since the last call."""
        rivals = {"the best peer": list(PEERS)} | {peer: [peer] for peer in PEERS}
        for rival, peers in rivals.items():
            ratios = [
                (ratio, name)
                for name, timings in self._suite
                if (ratio := speedup(timings, peers)) is not None
            ]
            if ratios:
                mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
                lowest, name = min(ratios)
                self.comment(
                    f"speedup over {rival}: geometric mean {mean:.3f} on {len(ratios)} of"
                    f" {len(self._suite)} cases, lowest {lowest:.3f} on {name}"
                )
        self._suite = []


def read_results(path: Path) -> list[dict[str, str]]:
    """The rows of a results file, by column. Raises ValueError for any other file."""
    lines = path.read_text(encoding="utf-8").splitlines()
    reader = csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    for column in (*CASE_COLUMNS, OURS, "speedup"):
        if column not in (reader.fieldnames or ()):
            raise ValueError(f"{path}: there is no column {column!r}")
    rows = list(reader)
    if any(None in row.values() for row in rows):
        raise ValueError(f"{path}: a row is cut short")
    return [row | {c: row[c].removeprefix(TEXT_MARK) for c in CASE_COLUMNS} for row in rows]
