"""The binding on the library's CPU backend."""

import ctypes
import random
import struct
from array import array
from pathlib import Path

import pytest

from moegemm import abi
from moegemm.binding import Context, MoegemmError, load_api

N, K = 16, 256
GROUP = 128
COUNTS = (3, 0, 2)
CAPACITY = 4
E4M3 = {-2: 0xC0, -1: 0xB8, 0: 0x00, 1: 0x38, 2: 0x40}
UNTOUCHED = 0x7FC1  # A BF16 NaN.


@pytest.fixture
def context() -> Context:
    return Context(abi.ContextDesc(backend=abi.Backend.CPU))


class Memory:
    """Aligned host buffers that live as long as this object."""

    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._buffers: list[object] = []

    def put(self, data: bytes) -> int:
        buffer = ctypes.create_string_buffer(len(data) + self._alignment)
        self._buffers.append(buffer)
        address = ctypes.addressof(buffer) + -ctypes.addressof(buffer) % self._alignment
        ctypes.memmove(address, data, len(data))
        return address


def bf16(value: float) -> int:
    bits: int = struct.unpack("<I", struct.pack("<f", value))[0]
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


@pytest.mark.parametrize(
    ("layout", "rows", "index", "owners"),
    [
        (abi.Layout.OFFSETS, 6, (0, 3, 3, 5), (0, 0, 0, 2, 2, None)),
        (abi.Layout.MASKED, CAPACITY, COUNTS, (0, 0, 0, *[None] * 5, 2, 2, None, None)),
    ],
)
def test_a_gemm_gives_exact_results(
    context: Context,
    layout: abi.Layout,
    rows: int,
    index: tuple[int, ...],
    owners: tuple[int | None, ...],
) -> None:
    generator = random.Random(0)
    groups = K // GROUP
    inputs = generator.choices(list(E4M3), k=len(owners) * K)
    weights = generator.choices(list(E4M3), k=len(COUNTS) * N * K)
    input_scales = generator.choices((0.5, 1.0, 4.0), k=len(owners) * groups)
    weight_scales = generator.choices((0.25, 1.0, 2.0), k=len(COUNTS) * groups)

    def element(row: int, expert: int, column: int) -> float:
        return sum(
            inputs[row * K + i]
            * input_scales[row * groups + i // GROUP]
            * weights[(expert * N + column) * K + i]
            * weight_scales[expert * groups + i // GROUP]
            for i in range(K)
        )

    desc = abi.GemmDesc(experts=len(COUNTS), n=N, k=K, max_rows=rows, layout=layout)
    info = context.query_gemm(desc)
    assert info.index_length == len(index)
    memory = Memory(info.alignment_bytes)
    blank = array("H", [UNTOUCHED] * (len(owners) * N)).tobytes()
    args = abi.GemmArgs(
        rows=rows,
        expert_index=memory.put(array("i", index).tobytes()),
        input=memory.put(bytes(E4M3[value] for value in inputs)),
        input_scales=memory.put(array("f", input_scales).tobytes()),
        weights=memory.put(bytes(E4M3[value] for value in weights)),
        weight_scales=memory.put(array("f", weight_scales).tobytes()),
        output=memory.put(blank),
        workspace=memory.put(bytes(info.workspace_bytes)),
        workspace_bytes=info.workspace_bytes,
    )
    context.plan_gemm(desc).run(args)

    assert array("H", ctypes.string_at(args.output, len(blank))).tolist() == [
        UNTOUCHED if expert is None else bf16(element(row, expert, column))
        for row, expert in enumerate(owners)
        for column in range(N)
    ]


def test_a_context_describes_itself(context: Context) -> None:
    info = context.describe()
    assert (info.backend, info.profile) == (abi.Backend.CPU, b"cpu")


def test_the_first_config_is_the_one_that_the_query_names(context: Context) -> None:
    desc = abi.GemmDesc(experts=2, n=N, k=K, max_rows=8)
    config = context.gemm_configs(desc)[0]
    assert config.legal == 1
    assert config.kernel == context.query_gemm(desc).kernel != b""


def test_a_failure_raises_the_status_and_message_of_the_library(context: Context) -> None:
    with pytest.raises(MoegemmError, match="-48") as raised:
        context.plan_gemm(abi.GemmDesc(experts=2, n=-48, k=K, max_rows=8))
    assert raised.value.status == abi.Status.INVALID


def test_a_stored_tuning_is_followed_once_loaded(tmp_path: Path) -> None:
    context = Context(abi.ContextDesc(modelled_device=b"h100"))
    desc = abi.GemmDesc(experts=8, n=1024, k=1024, max_rows=512)
    first, second, *_ = context.gemm_configs(desc)
    pinned = abi.GemmDesc.from_buffer_copy(desc)
    pinned.config = second.config
    context.store_tuning(tmp_path / "cache.txt", pinned, 10.0)
    assert context.gemm_configs(desc)[0].config == first.config != second.config
    context.load_tuning(tmp_path / "cache.txt")
    assert context.gemm_configs(desc)[0].config == second.config


def test_a_missing_library_is_named(tmp_path: Path) -> None:
    with pytest.raises(OSError, match=r"libother\.so"):
        load_api(tmp_path / "libother.so")
