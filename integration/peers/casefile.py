"""Case files: tab-separated shapes and row counts, as the moegemm command reads them."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path

MASKED_CAPACITY = 256  # Rows that each expert of a masked case has room for.
WEIGHTS = ("fp8", "mxfp4")  # As the moegemm command names them.
MXFP4_GROUP = 32


@dataclass(frozen=True)
class Case:
    suite: str  # The stem of the file that it came from.
    name: str
    layout: str
    n: int
    k: int
    counts: tuple[int, ...]  # Rows of each expert.
    weights: str = "fp8"

    def __post_init__(self) -> None:
        if self.layout not in ("contiguous", "masked"):
            raise ValueError(f"layout is {self.layout!r}; it must be contiguous or masked")
        if self.n <= 0 or self.k <= 0:
            raise ValueError(f"n is {self.n} and k is {self.k}; both must be positive")
        if self.weights == "mxfp4" and self.k % MXFP4_GROUP:
            raise ValueError(f"k is {self.k}; MXFP4 needs a multiple of {MXFP4_GROUP}")
        if self.rows <= 0 or min(self.counts) < 0:
            raise ValueError("row counts must not be negative, and one must be positive")
        if self.masked and max(self.counts) > MASKED_CAPACITY:
            raise ValueError(
                f"an expert has {max(self.counts)} rows; masked cases hold {MASKED_CAPACITY}"
            )

    @property
    def masked(self) -> bool:
        return self.layout == "masked"

    @property
    def experts(self) -> int:
        return len(self.counts)

    @property
    def rows(self) -> int:
        return sum(self.counts)

    def offsets(self, alignment: int = 1) -> list[int]:
        """Each expert's first row in a buffer of this case's layout, then the buffer's height."""
        if self.masked:
            return [expert * MASKED_CAPACITY for expert in range(self.experts + 1)]
        return [0, *accumulate(count + -count % alignment for count in self.counts)]


def _count(text: str) -> int:
    if re.match(r"\s*0\d", text):  # "1,024" would pass for two counts.
        raise ValueError(f"a count is {text!r}; write it without leading zeros or thousands marks")
    return int(text)


def read_cases(path: Path, weights: str = "fp8") -> list[Case]:
    """Raises ValueError, with file and line, for a row that is not a case."""
    cases = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, delimiter="\t", restval="")
        for row in reader:
            try:
                counts = tuple(map(_count, row["rows_per_expert"].split(",")))
                n, k = int(row["n"]), int(row["k"])
                cases.append(Case(path.stem, row["name"], row["layout"], n, k, counts, weights))
            except KeyError as error:
                raise ValueError(f"{path}: there is no column {error}") from None
            except ValueError as error:
                raise ValueError(f"{path}:{reader.line_num}: {error}") from None
    if not cases:
        raise ValueError(f"{path}: there are no cases")
    return cases


def select_cases(cases: Sequence[Case], patterns: Sequence[str]) -> list[Case]:
    """The cases whose name matches a shell-style pattern; all of them if there is none."""
    for pattern in patterns:
        if not any(fnmatchcase(case.name, pattern) for case in cases):
            raise ValueError(f"no case matches {pattern!r}")
    return [c for c in cases if any(fnmatchcase(c.name, p) for p in patterns or ["*"])]
