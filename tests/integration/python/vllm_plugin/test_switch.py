"""MOEGEMM_VLLM, and what the plugin says of the layers that it runs and leaves."""

import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from vllm import envs
from vllm.config import set_current_vllm_config
from vllm.model_executor.model_loader.utils import process_weights_after_loading
from vllm_layers import FP8, KINDS, Kind
from vllm_settings import asking_for

import moegemm.vllm
from moegemm.serving.summary import verdict_on
from moegemm.vllm import selection

BLOCKS = "FP8 weights in 128x128 blocks and FP8 inputs in groups of 128"
PLAIN = Kind(FP8 | {"modules_to_not_convert": ["model.layers.0.mlp.experts"]})
DECLINED = Kind(FP8, engine=asking_for("mxfp4"))


def finish_loading(*kinds):
    """The last step of vLLM's loaders. Only moegemm's layers need no kernel of vLLM's for it."""
    layers = [kind.layer() for kind in kinds]
    for layer in layers:
        if isinstance(verdict_on(layer.experts), Exception):
            layer.experts.quant_method.process_weights_after_loading = lambda _: None
    model, config = nn.ModuleList(layer.experts for layer in layers), layers[0].config
    with set_current_vllm_config(config):
        process_weights_after_loading(model, config.model_config, layers[0].device)


def test_the_plugin_does_nothing_unless_it_is_asked_to():
    script = (
        "import sys, vllm.plugins; vllm.plugins.load_general_plugins();"
        "assert 'moegemm.vllm' in sys.modules and 'moegemm.vllm.hooks' not in sys.modules"
    )
    environment = {name: value for name, value in os.environ.items() if name != "MOEGEMM_VLLM"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_a_misspelt_switch_is_refused(monkeypatch):
    monkeypatch.setenv("MOEGEMM_VLLM", "required")
    with pytest.raises(ValueError, match="'required'; allowed: 0, 1, require"):
        moegemm.vllm.register()


def test_one_line_counts_the_layers_however_often_the_plugin_is_registered(log):
    moegemm.vllm.register()
    finish_loading(Kind(FP8), KINDS["v4.1"], Kind(FP8), PLAIN, DECLINED)
    assert log() == [
        f"moegemm runs 3 of 5 expert layers; 2 with {BLOCKS}; 1 with MXFP4 weights and FP8 inputs"
        " in groups of 128 with power-of-two scales; vLLM runs 1, since they are not quantized;"
        " vLLM runs 1, since moegemm does not multiply FP8 weights in 128x128 blocks by FP4 inputs"
        " in groups of 32 with power-of-two scales."
    ]


def test_require_stops_before_a_declined_layer_loads(monkeypatch):
    monkeypatch.setenv("MOEGEMM_VLLM", " Require")
    with pytest.raises(RuntimeError, match=r"layers\.0\.mlp\.experts, since .*FP4 inputs.*forbids"):
        DECLINED.layer()


def test_require_allows_unquantized_layers_but_not_only_those(monkeypatch, log):
    monkeypatch.setenv("MOEGEMM_VLLM", "require")
    finish_loading(Kind(FP8), PLAIN)
    assert log()[0].startswith("moegemm runs 1 of 2")
    with pytest.raises(RuntimeError, match="runs 0 of 1 expert layers"):
        finish_loading(PLAIN)


def test_a_name_that_has_moved_gets_the_supported_versions(monkeypatch, log):
    monkeypatch.delattr("moegemm.vllm.hooks")
    monkeypatch.delitem(sys.modules, "moegemm.vllm.hooks")
    monkeypatch.delattr("vllm.v1.worker.ubatch_utils.SMControlContextManager")
    moegemm.vllm.register()
    (line,) = log()
    assert "it supports vLLM 0.36" in line
    assert "SMControlContextManager" in line
    monkeypatch.setenv("MOEGEMM_VLLM", "require")
    with pytest.raises(RuntimeError, match=r"it supports vLLM 0\.36"):
        moegemm.vllm.register()


def test_so_does_an_attribute_that_has_moved(monkeypatch):
    monkeypatch.setattr(selection, "read_scheme", lambda method: method.block_size_of_old)
    verdict = str(verdict_on(Kind(FP8).layer().experts))
    assert "it supports vLLM 0.36" in verdict
    assert "block_size_of_old" in verdict


@pytest.mark.parametrize(
    ("arguments", "engine", "reason"),
    [
        ({"hidden_size": 200}, {}, "the library refuses them"),
        ({}, {"enable_lora": True}, "they have LoRA adapters"),
        ({"intermediate_size": 256, "tp_size": 16}, {}, "16, is no multiple of 32"),
    ],
)
def test_a_declined_layer_has_a_reason_in_plain_words(arguments, engine, reason, monkeypatch):
    monkeypatch.setenv("MOEGEMM_VLLM", "require")
    with pytest.raises(RuntimeError, match=reason):
        Kind(FP8, arguments=arguments, engine=engine).layer()


@pytest.mark.parametrize("variable", ["MOEGEMM_VLLM", "MOEGEMM_PRECISION", "MOEGEMM_TUNING"])
def test_the_variables_key_vllms_compile_cache(variable, monkeypatch):
    before = envs.compile_factors()
    monkeypatch.setenv(variable, "require")
    assert envs.compile_factors() != before


def test_batch_invariance_reaches_the_plan(monkeypatch):
    assert not Kind(FP8).layer().recipe.options.batch_invariant
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    assert Kind(FP8).layer().recipe.options.batch_invariant


def test_a_16_bit_model_in_float16_runs():
    layer = Kind(FP8, engine={"dtype": "float16"}).layer()
    assert (layer.moe.in_dtype, str(layer.recipe)) == (torch.float16, BLOCKS)
