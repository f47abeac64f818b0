"""Checkpoints that run with 16-bit inputs, through their producers' packers and vLLM's loader."""

from pathlib import Path

import pytest
import torch
from compressed_tensors.compressors import NVFP4PackedCompressor
from compressed_tensors.quantization import preset_name_to_scheme
from decoding import assert_near_fp32, batch
from safetensors.torch import save_file
from vllm_layers import KINDS_OF_16_BITS, SMALL, STRICT, Kind, loaded
from vllm_settings import asking_for, compressed_integers, gptq

from moegemm.bench.checkpoint import GATE, Checkpoint
from moegemm.bench.vllm.layer import Layer
from moegemm.checkpoints import NVFP4, UNQUANTIZED


@pytest.mark.parametrize("name", KINDS_OF_16_BITS)
def test_each_kind_is_near_fp32(name, device):
    kind = KINDS_OF_16_BITS[name]
    layer, checkpoint = loaded(kind)
    assert layer.recipe.inputs == UNQUANTIZED
    options = kind.options._replace(intermediate=layer.intermediate)
    assert_near_fp32(layer, checkpoint, options, (1, 17, *[700] * (device.type == "cuda")))


def test_seeded_nvfp4_means_what_it_does_to_compressed_tensors():
    checkpoint = Checkpoint(NVFP4, 64, 32, torch.device("cpu"))
    part = checkpoint.projection(1, GATE)
    tensors = {"weight_packed": part.values, "weight_scale": part.scales}
    tensors["weight_global_scale"] = 1 / part.global_scale[None]
    theirs = NVFP4PackedCompressor.decompress(
        tensors, preset_name_to_scheme("NVFP4A16", ["Linear"])
    )
    torch.testing.assert_close(theirs["weight"].bfloat16(), checkpoint.matrix(part).bfloat16())


def test_batch_invariance_keeps_one_router(scored, device, monkeypatch):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    layer, _ = loaded(KINDS_OF_16_BITS["compressed-int4"])
    input, logits = batch(layer, 20)
    assert torch.equal(layer(input[:1], logits[:1]).clone(), layer(input, logits)[:1])
    assert not scored.called


INT4, FP8_INPUTS = "compressed-int4", asking_for("fp8_per_block_dynamic")


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        (INT4, {"engine": FP8_INPUTS}, "INT4 weights in groups of 32 by FP8 inputs"),
        ("compressed-nvfp4", {"engine": FP8_INPUTS}, "NVFP4 weights by FP8 inputs"),
        ("modelopt-nvfp4", {"variables": STRICT}, "NVFP4 weights by FP4 inputs"),
        (INT4, {"quantization": compressed_integers(8, 32, symmetric=False)}, "INT8 with zero"),
        (INT4, {"quantization": compressed_integers(4, 16)}, "weight_block_k is 16"),
    ],
)
def test_what_moegemm_lacks_is_declined_by_name(name, changes, reason, monkeypatch):
    kind = KINDS_OF_16_BITS[name]._replace(**changes)
    for variable, value in (kind.variables | {"MOEGEMM_VLLM": "require"}).items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(RuntimeError, match=reason):
        kind.layer()


@pytest.mark.parametrize(
    ("quantization", "reason"),
    [
        (gptq(4, 128) | {"desc_act": True}, "desc_act=True"),
        (compressed_integers(4, 32, actorder="group"), "actorder='group'"),
    ],
)
def test_groups_that_are_reordered_never_reach_the_plugin(quantization, reason):
    """It would run them in the wrong order."""
    with pytest.raises(ValueError, match=reason):
        Kind(quantization).config()


def test_scales_are_not_rounded_to_the_models_type(monkeypatch):
    monkeypatch.setenv("MOEGEMM_VLLM", "require")

    def layer(dtype):
        config = Kind(compressed_integers(4, 32), engine={"dtype": dtype}).config()
        tensors = {"weight_packed": torch.ones(1).int(), "weight_scale": torch.ones(1).half()}
        tensors = {f"mlp.experts.0.up_proj.{leaf}": tensor for leaf, tensor in tensors.items()}
        save_file(tensors, Path(config.model_config.model) / "model.safetensors")
        return Layer(config, SMALL | {"prefix": "model.layers.0.mlp.experts"})

    assert layer("float16").recipe.options.weight_scale_type == "fp16"
    with pytest.raises(RuntimeError, match="are float16, which --dtype bfloat16 would round"):
        layer("bfloat16")
