"""Reads the command's `--format tsv` output, packed by xz, from a folder named for its card."""

import csv
import lzma
import statistics
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from moegemm import abi

from ..peers.casefile import MASKED_CAPACITY

FOLDER = Path(__file__).parent / "timings"
_WON = ("winner", "ok")  # `bench` times only the plan.
_TIMED = (*_WON, "finalist", "screened")
_E4M3 = ("fp8", "mxfp8")
_BLOCKS = {"channel": (1, abi.WHOLE), "expert": (abi.WHOLE, abi.WHOLE)}

Desc = abi.GemmDesc | abi.LayerDesc
_Row = Mapping[str, str]


class Case(NamedTuple):
    card: str
    name: str
    candidates: list[Desc]  # Each pins all choices.
    us: list[float]
    tuned_us: float  # Of the tuner's winner. A candidate that it only screened may seem faster.


def _format(row: _Row) -> dict[str, int]:
    weights = abi.Type.E4M3 if row["weights"] in _E4M3 else abi.Type[row["weights"].upper()]
    fields: dict[str, int] = {"weight_type": weights}
    if row["input_group"] == "-":
        fields["precision"] = abi.Precision.UNQUANTIZED
    else:
        fields["input_group"] = int(row["input_group"])
    if weights in (abi.Type.E4M3, abi.Type.INT8):
        block = _BLOCKS.get(row["weight_block"]) or map(int, row["weight_block"].split("x"))
        fields["weight_block_n"], fields["weight_block_k"] = block
        fields["weight_scale_type"] = abi.Type[row["weight_scales"].upper()]
    return fields


def _gemm(row: _Row, config: str) -> abi.GemmDesc:
    masked = row["layout"] == "masked"
    return abi.GemmDesc(
        layout=abi.Layout.MASKED if masked else abi.Layout.OFFSETS,
        max_rows=MASKED_CAPACITY if masked else int(row["m"]),
        expected_rows=int(row["m"]),
        config=config.encode(),
        **{size: int(row[size]) for size in ("experts", "n", "k")},
        **_format(row),
    )


def _layer(row: _Row, config: str) -> abi.LayerDesc:
    pins = config.split(",")

    def pins_of(prefix: str) -> bytes:
        return ",".join(pin.removeprefix(prefix) for pin in pins if pin.startswith(prefix)).encode()

    router = {"scoring": abi.Scoring.SOFTMAX, "router_experts": int(row["experts"])}
    ways = {
        way: abi.Choice.ON if f"{way}=1" in pins else abi.Choice.OFF for way in ("fuse", "gather")
    }
    return abi.LayerDesc(
        max_tokens=int(row["tokens"]),
        gate_order=abi.GateOrder[row["gate_order"].upper()],
        w13_config=pins_of("w13."),
        w2_config=pins_of("w2."),
        **({"strategy": b"one_launch"} if "strategy=one_launch" in pins else ways),
        **{size: int(row[size]) for size in ("experts", "hidden", "intermediate", "top_k")},
        **(router if "route" in row.get("stages", "") else {}),
        **_format(row),
    )


def _case(card: str, rows: list[_Row]) -> Case:
    times = defaultdict(list)  # A layer's two races share some candidates.
    for row in rows:
        times[row.get("full_config", row["config"])].append(float(row["us"]))
    describe = _layer if "hidden" in rows[0] else _gemm
    return Case(
        card,
        rows[0]["name"],
        [describe(rows[0], config) for config in times],
        [statistics.fmean(us) for us in times.values()],
        next(float(row["us"]) for row in reversed(rows) if row["status"] in _WON),
    )


def read(path: Path) -> list[Case]:
    with lzma.open(path, "rt") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["status"] in _TIMED]
    groups = groupby(rows, lambda row: row["name"])
    return [_case(path.parent.name, list(group)) for _, group in groups]


def files(folder: Path = FOLDER) -> list[Path]:
    return sorted(folder.glob("*/*.tsv.xz"))


def is_blind(path: Path) -> bool:
    """Such timings only judge a fit."""
    return path.name.startswith("blind")
