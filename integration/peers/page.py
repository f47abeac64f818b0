"""Reads the speedups back from a Markdown page that holds tables in the form of table.py."""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from .results import MISSING
from .table import CASE_HEADING, SPEEDUP_HEADING


class Section(NamedTuple):
    title: str  # The nearest heading above the table.
    speedups: list[tuple[str, float | None]]  # By case, with None where there is no figure.


def _plain(markdown: str) -> str:
    return re.sub(r"\\(.)|[*`]", r"\1", markdown).strip()


def _cells(line: str) -> list[str]:
    return [_plain(cell) for cell in re.split(r"(?<!\\)\|", line.strip().strip("|"))]


def _speedup(header: Sequence[str], cells: Sequence[str]) -> tuple[str, float | None]:
    if len(cells) != len(header):
        raise ValueError(f"row {cells[0]!r} has {len(cells)} cells; its table has {len(header)}")
    name, cell = cells[header.index(CASE_HEADING)], cells[header.index(SPEEDUP_HEADING)]
    if cell == MISSING:
        return name, None
    if not 0 < float(cell) < math.inf:
        raise ValueError(f"the speedup of {name!r} is {cell}; it must be a positive number")
    return name, float(cell)


def read_sections(page: str) -> list[Section]:
    """One section for each table that has both a case and a speedup column."""
    sections = []
    title = ""
    prose = "".join(page.split("```")[::2])
    for is_table, lines in groupby(prose.splitlines(), key=lambda line: line.startswith("|")):
        if is_table:
            header, *rows = map(_cells, lines)
            if CASE_HEADING in header and SPEEDUP_HEADING in header:
                sections.append(Section(_plain(title), [_speedup(header, row) for row in rows[1:]]))
        else:
            title = [title, *(line.lstrip("# ") for line in lines if line.startswith("#"))][-1]
    if not sections:
        raise ValueError(f"no table has the columns {CASE_HEADING!r} and {SPEEDUP_HEADING!r}")
    return sections
