"""MOEGEMM_SGLANG, and what the plugin says of the layers that it leaves."""

import sys

import pytest
import torch
from sglang.srt import plugins
from sglang.srt.layers.quantization.fp8 import Fp8MoEMethod
from sglang_layers import AWQ, DESC_ACT, FP8_INPUTS, KINDS, Block
from vllm_settings import compressed_fp8, compressed_integers, gptq

from moegemm.sglang import hooks, selection

BLOCKS, V4 = KINDS["fp8-block"], KINDS["v4"]
GPTQ_V2 = gptq(4, 128) | {"sym": False, "checkpoint_format": "gptq_v2"}
STATIC_INT8 = [{"type": "int", "strategy": "tensor"}] * 2


def stored_as(quantization, method=""):
    return BLOCKS._replace(quantization=quantization, method=method)


@pytest.fixture
def load_plugins(monkeypatch):
    """Returns SGLang's loader as a new process has it."""
    monkeypatch.setattr(plugins, "_plugins_loaded", False)
    monkeypatch.delattr("moegemm.sglang.hooks")
    monkeypatch.delitem(sys.modules, "moegemm.sglang.hooks")
    return plugins.load_plugins


def test_the_plugin_does_nothing_unless_it_is_asked_to(load_plugins, monkeypatch):
    monkeypatch.delenv("MOEGEMM_SGLANG")
    load_plugins()
    assert "moegemm.sglang.hooks" not in sys.modules


def test_a_misspelt_switch_stops_sglang(load_plugins, monkeypatch):
    monkeypatch.setenv("MOEGEMM_SGLANG", "required")
    with pytest.raises(SystemExit, match="'required'; allowed: 0, 1, require"):
        load_plugins()


def test_a_name_that_has_moved_gets_the_supported_version(load_plugins, monkeypatch, log):
    monkeypatch.delattr(hooks.ModelRunner, "load_model")
    load_plugins()
    (line,) = log()
    assert line.startswith("moegemm runs no expert layer, since it supports SGLang 1.0")
    assert "load_model" in line


def test_and_stops_sglang_if_moegemm_is_required(load_plugins, monkeypatch):
    monkeypatch.setenv("MOEGEMM_SGLANG", "require")
    monkeypatch.delattr(hooks.ModelRunner, "load_model")
    with pytest.raises(SystemExit, match=r"it supports SGLang 1\.0.*forbids"):
        load_plugins()


def test_a_layer_with_an_attribute_that_has_moved_stays_with_sglang(start, monkeypatch):
    start()
    monkeypatch.setattr(selection, "read_scheme", lambda layer, _: layer.block_size_of_old)
    experts = Block(BLOCKS).experts
    assert type(experts.quant_method) is Fp8MoEMethod
    assert "it supports SGLang 1.0" in str(experts.moegemm_verdict)
    assert "block_size_of_old" in str(experts.moegemm_verdict)


@pytest.mark.parametrize("method", ["awq", "awq_marlin", "moe_wna16"])
def test_awq_may_leave_a_layer_unquantized(method, start, monkeypatch):
    monkeypatch.setenv("MOEGEMM_SGLANG", "require")
    start()
    experts = Block(stored_as(AWQ | {"modules_to_not_convert": ["layers.0."]}, method)).experts
    assert str(experts.moegemm_verdict) == "they are not quantized"
    assert experts.w13_weight.dtype is torch.bfloat16


@pytest.mark.parametrize(
    ("kind", "arguments", "server", "reason"),
    [
        (stored_as(compressed_integers(8, 32, symmetric=False)), {}, {}, "INT8 with zero points"),
        (stored_as(compressed_integers(2, 32)), {}, {}, "INT2"),
        (stored_as(compressed_integers(4, 128)), {"hidden_size": 192}, {}, "whole groups of 128"),
        (stored_as(compressed_fp8(*STATIC_INT8)), {}, {}, "INT8 inputs per tensor with static"),
        (stored_as(DESC_ACT | {"bits": 8}, "gptq_marlin"), {}, {}, "INT8 in reordered groups"),
        (stored_as(gptq(8, 128) | {"sym": False}, "moe_wna16"), {}, {}, "INT8 with zero points"),
        (stored_as(GPTQ_V2, "moe_wna16"), {}, {}, "gptq_v2 with zero points"),
        (stored_as(AWQ | {"zero_point": False}, "awq"), {}, {}, "AWQ without zero points"),
        (BLOCKS, {"hidden_size": 200}, {}, "the library refuses them"),
        (BLOCKS, {"intermediate_size": 16}, {}, "16, is no multiple of 32"),
        (V4, {"intermediate_size": 48}, {}, "48, is no multiple of 32"),
        (BLOCKS, {"activation": "silu_rounded"}, {}, "lacks their activation, silu_rounded"),
        (BLOCKS, {"activation": "relu2", "gemm1_clamp_limit": 3.0}, {}, "relu2 with these"),
        (BLOCKS, {"no_combine": True}, {}, "sums the experts itself"),
        (BLOCKS, {"with_bias": True}, {}, "they have biases"),
        (BLOCKS, {"use_weight_loader_fused": True}, {}, "lays out their weights itself"),
        (BLOCKS, {"apply_router_weight_on_input": True}, {}, "inputs of several experts"),
        (KINDS["compressed-mxfp4"], {"serves_fused_mxfp4": False}, FP8_INPUTS, "SGLang's own"),
        (BLOCKS, {}, {"moe_a2a_backend": "mooncake"}, "--moe-a2a-backend is mooncake"),
        (
            V4,
            {},
            {"moe_a2a_backend": "deepep", "deepep_dispatcher_output_dtype": "fp8"},
            "dtype is fp8, and they need .* power-of-two",
        ),
        (BLOCKS, {}, {"load_format": "sharded_state"}, "--load-format is sharded_state"),
        (BLOCKS, {}, {"enable_lora": True}, "LoRA is on"),
        (BLOCKS, {}, {"enable_two_batch_overlap": True}, "batch overlap is on"),
        (BLOCKS, {}, {"cpu_offload_gb": 1}, "offloaded"),
        (BLOCKS, {}, {"enable_nvidia_megakernel": True}, "the megakernel is on"),
        (BLOCKS, {}, {"weight_cache_mode": "daemon"}, "the weight cache is on"),
        (BLOCKS, {}, {"elastic_ep_backend": "mooncake"}, "elastic expert parallelism is on"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_require_stops_before_a_declined_layer_loads(
    kind, arguments, server, reason, start, monkeypatch
):
    monkeypatch.setenv("MOEGEMM_SGLANG", "require")
    start(**server)
    with pytest.raises(RuntimeError, match=rf"layers\.0\.mlp\.experts, since .*{reason}.*forbids"):
        Block(kind, **arguments)
