from pathlib import Path

import pytest

from integration.peers.__main__ import DEFAULT_CASES
from integration.peers.casefile import Case, read_cases, select_cases
from integration.peers.make_cases import CASE_FOLDER, SUITES, render

HEADER = "name\tlayout\tn\tk\trouting\trows_per_expert\n"


def write(folder: Path, text: str) -> Path:
    path = folder / "mine.tsv"
    path.write_text(text)
    return path


def test_a_file_is_read(tmp_path: Path) -> None:
    (case,) = read_cases(write(tmp_path, HEADER + "a\tmasked\t128\t256\trandom\t3,0,256\n\n"))
    assert case == Case("mine", "a", "masked", 128, 256, (3, 0, 256))
    assert (case.experts, case.rows) == (3, 259)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a\tpadded\t128\t128\teven\t1", "layout is 'padded'"),
        ("a\tmasked\t0\t128\teven\t1", "n is 0"),
        ("a\tmasked\t128\t128\teven\t257", "257 rows"),
        ("a\tmasked\t128\t128\teven\t0,0", "must be positive"),
        ("a\tmasked\t128\t128\teven\t2,-1", "negative"),
        ("a\tmasked\t128\t128\teven\t1,024", "thousands marks"),
        ("a\tmasked\t128\twide\teven\t1", "'wide'"),
        ("a\tmasked\t128", "''"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path: Path, row: str, message: str) -> None:
    with pytest.raises(ValueError, match=rf"mine\.tsv:2: .*{message}"):
        read_cases(write(tmp_path, HEADER + row))


@pytest.mark.parametrize(("text", "message"), [(HEADER, "no cases"), ("name\na\n", "no column")])
def test_a_file_without_cases_is_refused(tmp_path: Path, text: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        read_cases(write(tmp_path, text))


def test_mxfp4_needs_whole_groups(tmp_path: Path) -> None:
    rows = HEADER + "a\tmasked\t128\t96\teven\t1\n"
    assert [case.weights for case in read_cases(write(tmp_path, rows), "mxfp4")] == ["mxfp4"]
    with pytest.raises(ValueError, match=r"mine\.tsv:3: k is 48; MXFP4 needs a multiple of 32"):
        read_cases(write(tmp_path, rows + "b\tmasked\t128\t48\teven\t1\n"), "mxfp4")


def test_offsets_follow_layout_and_alignment() -> None:
    counts = (65, 0, 64)
    contiguous = Case("s", "a", "contiguous", 128, 128, counts)
    assert contiguous.offsets() == [0, 65, 65, 129]
    assert contiguous.offsets(64) == [0, 128, 128, 192]
    assert Case("s", "a", "masked", 128, 128, counts).offsets() == [0, 256, 512, 768]


def test_patterns_select_cases_in_file_order() -> None:
    cases = [Case("s", name, "masked", 128, 128, (1,)) for name in ("a-w2", "a-w2-few", "b-w2")]
    assert select_cases(cases, []) == cases
    assert select_cases(cases, ["b*", "a-w2"]) == [cases[0], cases[2]]
    with pytest.raises(ValueError, match="'c'"):
        select_cases(cases, ["a-w2", "c"])


@pytest.mark.parametrize("suite", SUITES)
def test_case_files_are_what_their_shapes_give(suite: str) -> None:
    path = CASE_FOLDER / f"{suite}.tsv"
    assert path.read_text() == render(SUITES[suite])
    assert [case.rows for case in read_cases(path)] == [shape.rows for shape in SUITES[suite]]


def test_no_shape_is_in_two_suites() -> None:
    paths = [DEFAULT_CASES, *(CASE_FOLDER / f"{suite}.tsv" for suite in SUITES)]
    shapes = [{(case.experts, case.n, case.k) for case in read_cases(path)} for path in paths]
    assert len(set().union(*shapes)) == sum(map(len, shapes))
