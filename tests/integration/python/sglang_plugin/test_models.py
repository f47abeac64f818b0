"""SGLang's runner loads checkpoints from disk into its own models, and updates them."""

import producers
import pytest
import torch
from models import EXPERTS_TOLERANCE, experts_of, make_model
from reference import assert_rows_close, random_routing, random_rows
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.quantization.utils import permute_rows
from sglang_layers import AWQ, DESC_ACT, FP8_INPUTS
from sglang_server import load_model
from sglang_words import in_words
from vllm_settings import gptq

from moegemm.bench.checkpoint import DOWN, Checkpoint
from moegemm.checkpoints import integer_weights

BLOCKS = producers.fp8(activation_scheme="dynamic")


def write_integers(folder, quantization):
    def quantize(weight, shuffle=None):
        hidden, intermediate = weight.shape
        has_zero_points = quantization.get("zero_point", False)
        weights = integer_weights(4, 32, intermediate, has_zero_points=has_zero_points)
        seed = int(torch.randint(1 << 30, ()))
        checkpoint = Checkpoint(weights, hidden, intermediate, weight.device, seed, torch.bfloat16)
        projection = checkpoint.projection(0, DOWN)
        matrix = checkpoint.matrix(projection)
        if shuffle is None:
            return in_words(projection, 4, quantization), matrix
        matrix, values, groups, _ = permute_rows(projection.values.T, matrix.T, 32, shuffle)
        words = in_words(projection._replace(values=values.T), 4, quantization)
        return words | {"g_idx": groups}, matrix.T

    config = quantization | {"group_size": 32, "modules_to_not_convert": ["self_attn", "lm_head"]}
    producer = producers.Producer(config, quantize, reorders=config.get("desc_act", False))
    return producers.write(folder, producer, "qwen3_moe")


WRITERS = {
    "qwen3-fp8": lambda folder: producers.write(folder, BLOCKS, "qwen3_moe"),
    "qwen3-int8": lambda folder: producers.write(
        folder, producers.compressed("int", "channel", "token"), "qwen3_moe"
    ),
    "qwen3-awq": lambda folder: write_integers(folder, AWQ),
    "qwen3-gptq": lambda folder: write_integers(folder, gptq(4, 32)),
    "qwen3-desc-act": lambda folder: write_integers(folder, DESC_ACT),
    "qwen3-actorder": lambda folder: producers.write(
        folder, producers.compressed_reordered_int4(64, symmetric=False), "qwen3_moe"
    ),
    "gpt-oss": producers.write_gpt_oss,
}


def assert_same_experts(runner, stock, device):
    """`stock` is transformers' model, in BF16."""
    for name, expected in experts_of(stock).items():
        input, (ids, weights) = random_rows(9, 256), random_routing(9, 4, 2)
        routing = StandardTopKOutput(weights.to(device), ids.int().to(device), None)
        with runner.model_context():
            output = runner.model.get_submodule(name)(input.to(device), routing)
        assert_rows_close(output, expected(input, ids, weights.bfloat16()), EXPERTS_TOLERANCE)


@pytest.mark.parametrize("name", WRITERS)
def test_a_checkpoint_loads_and_another_replaces_it(name, device, start, log, tmp_path):
    first, second = (WRITERS[name](tmp_path / folder) for folder in ("first", "second"))
    runner = load_model(start(model_path=tmp_path / "first", **FP8_INPUTS))
    (line,) = log()
    assert line.startswith("moegemm runs 2 of 2 expert layers; 2 with ")
    assert_same_experts(runner, first, device)
    done, message = runner.weight_updater.update_weights_from_disk(str(tmp_path / "second"), "auto")
    assert done, message
    assert_same_experts(runner, second, device)


def test_require_allows_unquantized_layers(start, log, tmp_path, monkeypatch):
    monkeypatch.setenv("MOEGEMM_SGLANG", "require")
    producers.write(tmp_path, BLOCKS, "qwen3_moe", targets=r".*layers\.1\.mlp\.experts\..*")
    load_model(start(model_path=tmp_path))
    assert log() == [
        "moegemm runs 1 of 2 expert layers; 1 with FP8 weights in 128x128 blocks and FP8 inputs in"
        " groups of 128; SGLang runs 1, since they are not quantized."
    ]


def test_but_not_only_those(start, tmp_path, monkeypatch):
    monkeypatch.setenv("MOEGEMM_SGLANG", "require")
    make_model("qwen3_moe").save_pretrained(tmp_path)
    with pytest.raises(RuntimeError, match=r"runs 0 of 2 expert layers.*forbids"):
        load_model(start(model_path=tmp_path))
