"""Prints a results file as Markdown, one table for each suite of cases."""

import argparse
import re
import statistics
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from .results import MISSING, OURS, PEERS, read_results

MEAN_LABEL = "geometric mean"
SHAPE_COLUMNS = ("experts", "rows", "n", "k")


def _microseconds(cell: str) -> str:
    if cell == MISSING:
        return cell
    us = float(cell)
    return f"{us:.1f}" if us < 1000 else f"{us:.0f}"


def _speedup(cell: str) -> str:
    return cell if cell == MISSING else f"{float(cell):.2f}"


def _as_text(text: str) -> str:
    """Escapes what Markdown would take for markup, or for the end of a cell."""
    return re.sub(r"[\\|`*_~<>\[\]&$]", r"\\\g<0>", text)


def title(row: Mapping[str, str]) -> str:
    return f"{row['suite']}, {row['weights'].upper()} weights"


def render_table(rows: Sequence[Mapping[str, str]]) -> str:
    timed = {OURS: OURS} | {column: name for column, name in PEERS.items() if column in rows[0]}
    numbers = [*SHAPE_COLUMNS, *(f"{name} (us)" for name in timed.values()), "speedup"]
    lines = [["case", "layout", *numbers], ["---", "---", *["--:"] * len(numbers)]]
    for row in rows:
        shape = [_as_text(row[column]) for column in ("name", "layout", *SHAPE_COLUMNS)]
        times = [_microseconds(row[column]) for column in timed]
        lines.append([*shape, *times, _speedup(row["speedup"])])
    ratios = [float(row["speedup"]) for row in rows if row["speedup"] != MISSING]
    if ratios:
        lines.append([MEAN_LABEL, *[""] * len(numbers), f"{statistics.geometric_mean(ratios):.2f}"])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def render_tables(rows: Sequence[Mapping[str, str]]) -> str:
    suites = groupby(rows, key=title)
    return "\n".join(
        f"### {_as_text(name)}\n\n{render_table(list(group))}" for name, group in suites
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m integration.peers.table", description=__doc__)
    parser.add_argument("results", type=Path, help="what python3 -m integration.peers wrote")
    try:
        print(render_tables(read_results(parser.parse_args().results)), end="")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
