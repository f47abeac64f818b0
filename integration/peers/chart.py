"""Draws the speedups of a results file as an SVG bar chart."""

import argparse
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from .results import MISSING, read_results
from .table import MEAN_LABEL, title

TITLE = "Speedup of moegemm over the fastest peer: longer to the right is better"

# Lengths are in pixels.
WIDTH = 760
MARGIN = 8
ROW = 17
BAR = 11
NAMES_RIGHT = 170
AXIS_LEFT = 220  # Leaves room beside the longest bars for their figures.
AXIS_RIGHT = WIDTH - 50
MOST_TICKS = 9
TICK_STEPS = (0.05, 0.1, 0.2, 0.25, 0.5, 1.0, 2.0, 5.0)

# Mid tones, which contrast with white and with near black, so the chart needs no background.
INK = "#757d87"
FASTER = "#2f81d8"
SLOWER = "#d1651f"


class Section(NamedTuple):
    title: str
    speedups: list[tuple[str, float | None]]  # By case, with None where there is no figure.


def make_sections(rows: Sequence[Mapping[str, str]]) -> list[Section]:
    """One for each suite, which ends in its mean."""
    sections = []
    for name, suite in groupby(rows, key=title):
        cases = [
            (r["name"], None if r["speedup"] == MISSING else float(r["speedup"])) for r in suite
        ]
        known = [speedup for _, speedup in cases if speedup is not None]
        if not all(0 < speedup < math.inf for speedup in known):
            raise ValueError(f"{name}: a speedup is not a positive number")
        mean = [(MEAN_LABEL, statistics.geometric_mean(known))] if known else []
        sections.append(Section(name, [*cases, *mean]))
    return sections


class Axis:
    """Logarithmic, so that a loss is as long as a win by the same factor."""

    def __init__(self, speedups: Sequence[float]) -> None:
        self._low, self._high = min([0.9, *speedups]), max([1.1, *speedups])

    def x(self, speedup: float) -> float:
        share = math.log(speedup / self._low) / math.log(self._high / self._low)
        return AXIS_LEFT + share * (AXIS_RIGHT - AXIS_LEFT)

    def ticks(self) -> list[float]:
        span = self._high - self._low
        step = next((step for step in TICK_STEPS if span / step < MOST_TICKS), span)
        multiples = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        return sorted({1.0, *(round(multiple * step, 2) for multiple in multiples)})


def _text(x: float, y: float, text: str, anchor: str = "start", *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}"{weight}>{escape(text)}</text>'


def _row(axis: Axis, y: float, name: str, speedup: float | None) -> Iterator[str]:
    bold = name == MEAN_LABEL
    yield _text(NAMES_RIGHT, y, name, "end", bold=bold)
    if speedup is None:
        yield _text(axis.x(1) + 5, y, "not measured")
        return
    left, right = sorted((axis.x(1), axis.x(speedup)))
    colour, x, anchor = (FASTER, right + 5, "start") if speedup >= 1 else (SLOWER, left - 5, "end")
    yield (
        f'<rect x="{left:.1f}" y="{y - BAR / 2:.1f}" width="{right - left:.1f}" height="{BAR}"'
        f' fill="{colour}"/>'
    )
    yield _text(x, y, f"{speedup:.2f}", anchor, bold=bold)


def _section(axis: Axis, top: float, section: Section) -> Iterator[str]:
    """A title at `top`, a row for each case, and a row of tick labels."""
    yield _text(MARGIN, top, section.title, bold=True)
    bottom = top + (len(section.speedups) + 1) * ROW
    for tick in axis.ticks():
        yield (
            f'<path d="M{axis.x(tick):.1f} {top + ROW / 2:.1f}V{bottom - ROW / 2:.1f}"'
            f' stroke="{INK}" stroke-opacity="{1 if tick == 1 else 0.2}"/>'
        )
        yield _text(axis.x(tick), bottom, f"{tick:g}\N{MULTIPLICATION SIGN}", "middle")
    for index, (name, speedup) in enumerate(section.speedups, start=1):
        yield from _row(axis, top + index * ROW, name, speedup)


def draw(sections: Sequence[Section]) -> str:
    axis = Axis([s for section in sections for _, s in section.speedups if s is not None])
    shapes = [_text(MARGIN, ROW, TITLE, bold=True)]
    top = 3 * ROW
    for section in sections:
        shapes += _section(axis, top, section)
        top += (len(section.speedups) + 3) * ROW
    height = top - ROW
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img" fill="{INK}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13">'
    )
    return "\n".join([opening, f"<title>{TITLE}</title>", *shapes, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m integration.peers.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="what python3 -m integration.peers wrote")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    try:
        sections = make_sections(read_results(options.results))
        options.chart.write_text(draw(sections), encoding="utf-8")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
