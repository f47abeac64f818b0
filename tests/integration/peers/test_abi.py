"""The ctypes declarations against what a C compiler makes of the header."""

import ctypes
import os
import re
import subprocess
from enum import IntEnum
from pathlib import Path

import pytest

from integration.peers import abi
from integration.peers.__main__ import ROOT

HEADER = ROOT / "plugin/include/moegemm.h"
STRUCTS: dict[str, type[ctypes.Structure]] = {
    "moegemm_error": abi.Error,
    "moegemm_context_desc": abi.ContextDesc,
    "moegemm_context_info": abi.ContextInfo,
    "moegemm_gemm_desc": abi.GemmDesc,
    "moegemm_config_info": abi.ConfigInfo,
    "moegemm_gemm_info": abi.GemmInfo,
    "moegemm_strides": abi.Strides,
    "moegemm_gemm_args": abi.GemmArgs,
    "moegemm_api": abi.Api,
}
ENUMS: dict[str, type[IntEnum]] = {
    "MOEGEMM_": abi.Status,
    "MOEGEMM_BACKEND_": abi.Backend,
    "MOEGEMM_LAYOUT_": abi.Layout,
}


def evaluate(expressions: list[str], folder: Path) -> dict[str, int]:
    prints = "".join(f'printf("%lld\\n", (long long)({e}));\n' for e in expressions)
    source, program = folder / "evaluate.c", folder / "evaluate"
    source.write_text(f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{\n{prints}}}\n')
    subprocess.run([os.environ.get("CC", "cc"), "-std=c99", source, "-o", program], check=True)
    return dict(zip(expressions, map(int, subprocess.check_output([program]).split()), strict=True))


def test_every_struct_of_the_header_is_declared() -> None:
    assert set(re.findall(r"typedef struct (\w+) \{", HEADER.read_text())) == set(STRUCTS)


@pytest.mark.parametrize("name", STRUCTS)
def test_fields_lie_where_c_puts_them(name: str, tmp_path: Path) -> None:
    struct = STRUCTS[name]
    expected = {f"sizeof({name})": ctypes.sizeof(struct)}
    for field, *_ in struct._fields_:
        expected[f"offsetof({name}, {field})"] = getattr(struct, field).offset
        expected[f"sizeof((({name} *)0)->{field})"] = getattr(struct, field).size
    assert evaluate(list(expected), tmp_path) == expected


def test_constants_have_the_values_of_the_header(tmp_path: Path) -> None:
    expected = {prefix + member.name: member.value for prefix, e in ENUMS.items() for member in e}
    expected["MOEGEMM_API_MAJOR"] = abi.API_MAJOR
    assert evaluate(list(expected), tmp_path) == expected


def test_structs_know_their_size() -> None:
    assert abi.GemmDesc(n=16).struct_size == ctypes.sizeof(abi.GemmDesc)


def test_a_misspelt_field_is_refused() -> None:
    with pytest.raises(TypeError, match="expected_row"):
        abi.GemmDesc(expected_row=1)
