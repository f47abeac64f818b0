"""Reads what `moegemm tune --all --format tsv | xz` wrote, from a folder named for its card."""

import csv
import lzma
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from moegemm import abi

FOLDER = Path(__file__).parent / "timings"
MASKED_CAPACITY = 256  # As the command plans a masked case.
_TIMED = ("winner", "finalist", "screened")
_WEIGHTS = {"fp8": abi.Type.E4M3, "int8": abi.Type.INT8, "mxfp4": abi.Type.MXFP4}

Desc = abi.GemmDesc | abi.LayerDesc
_Row = Mapping[str, str]


class Case(NamedTuple):
    card: str
    candidates: list[Desc]  # Each pins all choices.
    us: list[float]

    @property
    def is_layer(self) -> bool:
        return isinstance(self.candidates[0], abi.LayerDesc)


def _format(row: _Row) -> dict[str, int]:
    fields = {"weight_type": _WEIGHTS[row["weights"]], "input_group": int(row["input_group"])}
    if row["weights"] != "mxfp4":
        block = (
            (1, abi.WHOLE) if row["weight_block"] == "channel" else row["weight_block"].split("x")
        )
        fields["weight_block_n"], fields["weight_block_k"] = (int(size) for size in block)
    return fields


def _gemm(row: _Row) -> abi.GemmDesc:
    masked = row["layout"] == "masked"
    return abi.GemmDesc(
        layout=abi.Layout.MASKED if masked else abi.Layout.OFFSETS,
        max_rows=MASKED_CAPACITY if masked else int(row["m"]),
        expected_rows=int(row["m"]),
        config=row["config"].encode(),
        **{size: int(row[size]) for size in ("experts", "n", "k")},
        **_format(row),
    )


def _layer(row: _Row) -> abi.LayerDesc:
    pins = row["config"].split(",")

    def pins_of(prefix: str) -> bytes:
        return ",".join(pin.removeprefix(prefix) for pin in pins if pin.startswith(prefix)).encode()

    return abi.LayerDesc(
        max_tokens=int(row["tokens"]),
        gate_order=abi.GateOrder[row["gate_order"].upper()],
        w13_config=pins_of("w13."),
        w2_config=pins_of("w2."),
        **{
            way: abi.Choice.ON if f"{way}=1" in pins else abi.Choice.OFF
            for way in ("fuse", "gather")
        },
        **{size: int(row[size]) for size in ("experts", "hidden", "intermediate", "top_k")},
        **_format(row),
    )


def read(path: Path) -> list[Case]:
    with lzma.open(path, "rt") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["status"] in _TIMED]
    cases = []
    for _, group in groupby(rows, lambda row: row["name"]):
        timed = list(group)
        candidates = [_layer(row) if "hidden" in row else _gemm(row) for row in timed]
        cases.append(Case(path.parent.name, candidates, [float(row["us"]) for row in timed]))
    return cases


def files(folder: Path = FOLDER) -> list[Path]:
    return sorted(folder.glob("*/*.tsv.xz"))


def is_blind(path: Path) -> bool:
    """Such timings only judge a fit."""
    return path.name.startswith("blind")
