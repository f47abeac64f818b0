"""`python -m moegemm.bench --runtime sglang`."""

import re
import subprocess
import sys

import pytest
import torch
from decoding import outputs

from moegemm.bench import options
from moegemm.bench.__main__ import measure, prepare
from moegemm.bench.presets import PRESETS
from moegemm.bench.race import TOLERANCE
from moegemm.bench.reference import distance, expected_output
from moegemm.bench.runtime import OURS
from moegemm.bench.sglang import runtime


@pytest.mark.parametrize(
    "words",
    ["qwen30b", "v3 --tp 2 --shared-expert", "v4flash", "gptoss --fp8-inputs", "nemotron"],
)
def test_a_preset_cut_down_is_its_reference(words, device, start, tmp_path, monkeypatch):
    asked = options.parse([*words.split(), "--runtime", "sglang"])
    small = PRESETS[asked.model]._replace(sizes=(32, 4, 256, 256))
    monkeypatch.setitem(PRESETS, asked.model, small)
    monkeypatch.setattr(runtime, "start_rank", lambda *_, **__: start())
    sglang = runtime.Runtime(asked, tmp_path)
    with sglang.active(OURS):
        layer = sglang.build(OURS)
        layer.load(checkpoint := layer.checkpoint())
        for tokens in (1, 20):
            for *inputs, output in outputs(layer, tokens):
                exact = expected_output(layer, checkpoint, layer.recipe.options, *inputs)
                assert distance(output, exact) < TOLERANCE


@pytest.mark.parametrize("words", ["v3 --ep 2", "config.json"])
def test_it_times_presets_on_tensor_parallel_ranks(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(SystemExit):
        options.parse([*words.split(), "--runtime", "sglang"])
    assert "--runtime sglang takes a preset, and no --ep" in capsys.readouterr().err


def test_a_preset_is_raced_beside_sglangs_default(cuda):
    words = "qwen30b --runtime sglang --tp 2 --tokens 1 300 --backends default"
    command = [sys.executable, "-m", "moegemm.bench", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [line.replace("|", "").split() for line in done.stdout.splitlines() if "|" in line]
    assert rows[0] == ["tokens", "moegemm", "default", "speedup"]
    assert [row[0] for row in rows[2:]] == ["1", "300", "error", "error"]


def synchronize(input):
    input.sum().item()


def fork_a_stream(input):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        input.sum()


def refuse(_):
    raise NotImplementedError("no graphs here")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(synchronize, "is capturing"), (fork_a_stream, "unjoined"), (refuse, "no graphs here")],
)
def test_a_peer_that_fails_in_a_capture_is_left_out(
    fault, reason, cuda, start, tmp_path, monkeypatch, capsys
):
    def build(self, backend, build=runtime.Runtime.build):
        layer = build(self, backend)
        if backend == "triton":
            layer.register_forward_pre_hook(
                lambda _, args: fault(args[0]) if torch.cuda.is_current_stream_capturing() else None
            )
        return layer

    words = "qwen30b --runtime sglang --tokens 4 --backends triton default"
    monkeypatch.setitem(PRESETS, "qwen30b", PRESETS["qwen30b"]._replace(sizes=(32, 4, 256, 256)))
    monkeypatch.setattr(runtime, "start_rank", lambda *_, **__: start())
    monkeypatch.setattr(runtime.Runtime, "build", build)
    asked = options.parse(words.split())
    race = prepare(asked, tmp_path)
    assert list(race.errors) == [OURS, "default"]
    measure(race, asked)
    printed = capsys.readouterr()
    assert re.search(f"triton is left out: .*{reason}", printed.err)
    assert "as a geometric mean" in printed.out
