"""`python -m moegemm.bench`."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from seeded_models import write_model

from moegemm.bench import options, report

TIMES = {
    1: {"moegemm": 10.0, "default": 45.0, "marlin": 40.0},
    64: {"moegemm": 100.0, "default": 100.0, "marlin": 120.0},
}


def test_the_speedup_is_over_the_fastest_peer_of_each_row():
    errors = {"moegemm": (0.003, 0.045), "default": (0.044, 0.044), "marlin": (0.003, 0.003)}
    table = report.table(TIMES, {name: {1: few, 64: many} for name, (few, many) in errors.items()})
    assert table.splitlines() == [
        "|      tokens | moegemm | default | marlin | speedup |",
        "| ----------: | ------: | ------: | -----: | ------: |",
        "|           1 |    10.0 |    45.0 |   40.0 |    4.00 |",
        "|          64 |   100.0 |   100.0 |  120.0 |    1.00 |",
        "|  error at 1 |    0.3% |    4.4% |   0.3% |         |",
        "| error at 64 |    4.5% |    4.4% |   0.3% |         |",
        "",
        "Microseconds a call. The speedup is over the fastest other backend: 2.00 as a geometric"
        " mean, and 1.00 at least.",
    ]


def test_the_chart_names_each_backend_and_keeps_its_title_as_text(tmp_path):
    report.draw_chart(TIMES, r"$\frac{my}<model>$", chart := tmp_path / "chart.svg")
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    assert all(name in chart.read_text() for name in (*TIMES[1], r"$\frac{my}"))


def test_a_model_is_a_preset_a_config_or_its_folder(tmp_path):
    (config := tmp_path / "config.json").write_text("{}")
    models = [options.parse([str(text)]).model for text in ("V4Flash", config, tmp_path)]
    assert models == ["v4flash", tmp_path, tmp_path]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("v5", "neither a file named config.json, its folder, nor one of v4pro"),
        ("v3 --tokens 1,128", "'1,128' is not a positive whole number"),
        ("v3 --tp 0", "'0' is not a positive whole number"),
        ("v3 --tp 2 --ep 2", "not allowed with"),
        ("v3 --skew nan", "--skew is not a finite number"),
        ("v3 --quantization fp8", "a preset takes --weights"),
        ("v4flash --shared-expert", "is for a preset with fp8-block weights"),
        ("v3 --backends fastest", "not among default, triton"),
        ("v3 --chart speed.txt", "names no .png, .svg or .pdf file"),
        ("v3 --chart missing/speed.png", "folder does not exist"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_runs(words, message, capsys):
    with pytest.raises(SystemExit):
        options.parse(words.split())
    assert message in capsys.readouterr().err


def test_a_config_is_raced_beside_vllms_backends(cuda, tmp_path):
    write_model(tmp_path, "fp8-channel", is_quantized=True)
    words = f"--tokens 1 300 --tp 2 --backends triton deep_gemm --chart {tmp_path}/speed.png"
    command = [sys.executable, "-m", "moegemm.bench", tmp_path / "config.json", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "deep_gemm is left out" in done.stderr
    rows = [line.replace("|", "").split() for line in done.stdout.splitlines() if "|" in line]
    assert rows[0] == ["tokens", "moegemm", "triton", "speedup"]
    assert [row[0] for row in rows[2:]] == ["1", "300", "error", "error"]
    assert (tmp_path / "speed.png").stat().st_size > 0
