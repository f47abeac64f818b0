"""The command and the package agree on presets, and on what a checkpoint's experts run with."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from moegemm.abi import PER_TENSOR, WHOLE
from moegemm.bench.presets import PRESETS, QUANTIZATIONS
from moegemm.checkpoints import (
    BY_CHANNEL,
    BY_TENSOR,
    MXFP4,
    UNQUANTIZED,
    DeclinedError,
    Inputs,
    WeightFormat,
    activation,
    declared_inputs,
    make_recipe,
)

COMMAND = Path(os.environ["MOEGEMM_LIBRARY"]).with_name("moegemm")
STORED = {
    "fp8-block": WeightFormat("FP8"),
    "fp8-channel": WeightFormat("FP8", BY_CHANNEL),
    "fp8-tensor": WeightFormat("FP8", BY_TENSOR),
    "int8": WeightFormat("INT8", BY_CHANNEL),
    "mxfp4": MXFP4,
    "mxfp4-v4": MXFP4,
}


def explain(*arguments: object) -> dict:
    words = (COMMAND, "explain", "--device=h100", "--format=json", "--tokens=1", *arguments)
    (row,) = json.loads(subprocess.check_output([str(word) for word in words]))
    return row


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_the_same_sizes(name: str) -> None:
    row = explain("--model", name)
    assert (row["experts"], row["top_k"], row["hidden"], row["intermediate"]) == PRESETS[name].sizes


@pytest.mark.parametrize("ranks", [1, 8, 16, 32])
@pytest.mark.parametrize("name", STORED)
def test_a_config_gets_the_recipe_of_the_adapters(name: str, ranks: int, tmp_path: Path) -> None:
    config = {"hidden_size": 256, "moe_intermediate_size": 1536, "num_experts": 4}
    config |= {"num_experts_per_tok": 2, "quantization_config": QUANTIZATIONS[name]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    inputs = declared_inputs(QUANTIZATIONS[name])
    inputs = Inputs("FP8") if inputs == UNQUANTIZED else inputs
    model = "--model", tmp_path, "--tp", ranks
    try:
        options = make_recipe(STORED[name], inputs, activation("silu"), 1536 // ranks).options
    except DeclinedError:
        with pytest.raises(subprocess.CalledProcessError, match="exit status 2"):
            explain(*model, "--precision=quantized")
        return
    row = explain(*model, "--precision=quantized")
    block = options.weight_block_n, options.weight_block_k
    blocks = {BY_CHANNEL: "channel", MXFP4.block: "1x32"}
    groups = {WHOLE: "token", PER_TENSOR: "tensor"}
    assert row["weights"] == STORED[name].type.lower()
    assert row["weight_block"] == blocks.get(block, "{}x{}".format(*block))
    assert row["input_group"] == groups.get(options.input_group, str(options.input_group))
    assert (row["intermediate"], row["portable"]) == (options.intermediate, 0)
    assert (explain(*model)["compute"] == "bf16") == (name == "mxfp4")
