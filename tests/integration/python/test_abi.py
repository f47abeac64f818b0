"""The ctypes declarations against what a C compiler makes of the header."""

import ctypes
import os
import re
import subprocess
from enum import IntEnum
from pathlib import Path

import pytest

from moegemm import abi

HEADER = Path(__file__).parents[3] / "plugin/include/moegemm.h"
CODE = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
STRUCTS = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", CODE, flags=re.DOTALL))
ENUMS: dict[str, type[IntEnum]] = {
    "": abi.Status,
    "BACKEND_": abi.Backend,
    "LAYOUT_": abi.Layout,
    "TYPE_": abi.Type,
    "WEIGHTS_": abi.WeightLayout,
    "SCALES_": abi.ScaleRounding,
    "LAYER_": abi.LayerForm,
    "ACTIVATION_": abi.Activation,
    "GATE_": abi.GateOrder,
    "WEIGHT_": abi.Weighting,
    "PRECISION_": abi.Precision,
    "SCORING_": abi.Scoring,
}


def declared(name: str) -> type[ctypes.Structure]:
    """moegemm_gemm_desc is abi.GemmDesc."""
    return getattr(abi, name.removeprefix("moegemm_").title().replace("_", ""))


def evaluate(expressions: list[str], folder: Path) -> dict[str, int]:
    prints = "".join(f'printf("%lld\\n", (long long)({e}));\n' for e in expressions)
    source, program = folder / "evaluate.c", folder / "evaluate"
    source.write_text(f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{\n{prints}}}\n')
    subprocess.run([os.environ.get("CC", "cc"), "-std=c11", source, "-o", program], check=True)
    return dict(zip(expressions, map(int, subprocess.check_output([program]).split()), strict=True))


@pytest.mark.parametrize("name", STRUCTS)
def test_fields_lie_where_c_puts_them(name: str, tmp_path: Path) -> None:
    struct = declared(name)
    assert len(struct._fields_) == STRUCTS[name].count(";")
    expected = {f"sizeof({name})": ctypes.sizeof(struct)}
    for field, kind in struct._fields_:
        member = f"(({name} *)0)->{field}"
        expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
        expected[f"sizeof({member})"] = getattr(struct, field).size
        is_real = kind in (ctypes.c_float, ctypes.c_double)
        expected[f"_Generic({member}, float: 1, double: 1, default: 0)"] = is_real
    assert evaluate(list(expected), tmp_path) == expected


def test_calls_take_as_many_arguments_as_in_c() -> None:
    calls = re.findall(r"\(\*(\w+)\)\((.*?)\)", STRUCTS["moegemm_api"], flags=re.DOTALL)
    slots = {name: kind for name, kind in abi.Api._fields_ if hasattr(kind, "_argtypes_")}
    assert {name: len(kind._argtypes_) for name, kind in slots.items()} == {
        name: parameters.count(",") + 1 for name, parameters in calls
    }


def test_every_constant_has_the_value_of_the_header(tmp_path: Path) -> None:
    ours = {name: value for name, value in vars(abi).items() if type(value) is int}
    for prefix, members in [*ENUMS.items(), ("", abi.Choice)]:
        ours |= {prefix + member.name: member.value for member in members}
    theirs = evaluate(re.findall(r"(MOEGEMM_\w+) (?:= )?-?\d", CODE), tmp_path)
    assert {f"MOEGEMM_{name}": value for name, value in ours.items()} == theirs


def test_structs_know_their_size() -> None:
    assert abi.GemmDesc(n=16).struct_size == ctypes.sizeof(abi.GemmDesc)


def test_a_misspelt_field_is_refused() -> None:
    with pytest.raises(TypeError, match="expected_row"):
        abi.GemmDesc(expected_row=1)
