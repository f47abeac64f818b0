"""vLLM's own layers, loaders, routers and dispatchers, with moegemm's experts on the CPU."""

import dataclasses
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
import reference
import torch
import transformers
from reference import LAYER_TOLERANCE, assert_rows_close, random_routing, random_rows
from vllm.config import ModelConfig, VllmConfig, set_current_vllm_config
from vllm.config.quantization import QuantizationConfigArgs
from vllm.forward_context import set_forward_context
from vllm.model_executor.layers.fused_moe import modular_kernel as mk
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.layers.fused_moe.prepare_finalize.batched import BatchedPrepareAndFinalize
from vllm.model_executor.layers.quantization.fp8 import Fp8Config
from vllm.model_executor.layers.quantization.utils.fp8_utils import per_token_group_quant_fp8
from vllm.model_executor.layers.quantization.utils.quant_utils import (
    kFp8Dynamic128Sym,
    kFp8Static128BlockSym,
)
from vllm.model_executor.model_loader.reload import direct, layerwise
from vllm.models.deepseek_v4.quant_config import DeepseekV4FP8Config

import moegemm.vllm
from moegemm import ops
from moegemm.ops import LayerOptions, Weights
from moegemm.vllm.experts import BatchedExperts, Experts, StandardExperts

TOKENS, EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 9, 4, 2, 256, 128
PREFIX = "model.layers.0.mlp.experts"


def fp8(block: int | None = 128, **settings: object) -> Fp8Config:
    return Fp8Config(True, weight_block_size=block and [block, block], **settings)


def checkpoint(w13: tuple, w2: tuple, scale_name: str) -> list[tuple[str, torch.Tensor]]:
    """Takes values and scales, and splits and names them as a checkpoint does."""
    return [
        (f"{expert}.{projection}_proj.{name}", tensor)
        for expert in range(EXPERTS)
        for name, first, second in zip(("weight", scale_name), w13, w2, strict=False)
        for projection, tensor in zip(
            ("gate", "up", "down"), (*first[expert].chunk(2), second[expert]), strict=True
        )
    ]


class Layer:
    """One of vLLM's MoE layers, built as its models build it."""

    def __init__(self, config: VllmConfig | None = None, **changes: object) -> None:
        self.config = config or VllmConfig()
        arguments = {
            "num_experts": EXPERTS,
            "top_k": TOP_K,
            "hidden_size": HIDDEN,
            "intermediate_size": INTERMEDIATE,
            "params_dtype": torch.bfloat16,
            "quant_config": fp8(),
            "prefix": PREFIX,
        }
        with set_current_vllm_config(self.config):
            self.runner = FusedMoEFactory(**arguments | changes)
        self.experts = self.runner.routed_experts
        self.method = self.experts.quant_method

    def random_checkpoint(self) -> tuple[list, tuple[Weights, Weights]]:
        """Also returns the weights for the reference."""
        weights = reference.random_experts(EXPERTS, HIDDEN, INTERMEDIATE, "cpu")
        return checkpoint(*weights, "weight_scale_inv"), weights

    def load(self) -> tuple[Weights, Weights]:
        tensors, weights = self.random_checkpoint()
        with set_current_vllm_config(self.config):
            assert len(list(self.experts.load_weights(tensors))) == len(tensors)
            self.method.process_weights_after_loading(self.experts)
        return weights

    def loaded(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.experts.w13_weight, self.experts.w2_weight

    def apply(self, input, ids, weights) -> torch.Tensor:
        return self.method.apply(self.experts, input, weights, ids.int(), None, None)


class Mxfp4Layer(Layer):
    """With DeepSeek-V4's quantization config, whose experts are MXFP4 by default."""

    def __init__(self, config: VllmConfig | None = None, **changes: object) -> None:
        quant_config = DeepseekV4FP8Config(True, weight_block_size=[128, 128])
        super().__init__(config, quant_config=quant_config, **changes)

    def random_checkpoint(self) -> tuple[list, tuple[Weights, Weights]]:
        intermediate = self.method.moe.intermediate_size_per_partition
        shapes = ((2 * intermediate, HIDDEN), (HIDDEN, intermediate))
        pairs = [reference.random_mxfp4(EXPERTS, *shape) for shape in shapes]
        w13, w2 = (Weights(reference.dequantize_mxfp4(*pair)) for pair in pairs)
        return checkpoint(*pairs, "weight_scale"), (w13, w2)


each_format = pytest.mark.parametrize("make_layer", [Layer, Mxfp4Layer])


def model_config(folder: Path) -> VllmConfig:
    quantization = {"quant_method": "fp8", "activation_scheme": "dynamic", "scale_fmt": "ue8m0"}
    transformers.Qwen3MoeConfig(
        architectures=["Qwen3MoeForCausalLM"],
        quantization_config=quantization | {"weight_block_size": [128, 128]},
    ).save_pretrained(folder)
    config = VllmConfig()
    config.model_config = ModelConfig(str(folder), skip_tokenizer_init=True, dtype="bfloat16")
    return config


def batch(tokens: int = TOKENS, experts: int = EXPERTS, top_k: int = TOP_K) -> tuple:
    return random_rows(tokens, HIDDEN), *random_routing(tokens, experts, top_k)


def as_dispatched(input: torch.Tensor) -> torch.Tensor:
    """What vLLM's quantizer makes of it. Triton's interpreter misrounds some values to E4M3."""
    return reference.dequantize(*per_token_group_quant_fp8(input, 128))


@pytest.fixture
def log(caplog, monkeypatch):
    """Returns a function that gives the plugin's lines."""
    monkeypatch.setattr(logging.getLogger("vllm"), "propagate", True)
    return lambda: [record.message for record in caplog.records if record.name == "vllm.moegemm"]


def test_the_plugin_does_nothing_unless_it_is_asked_to():
    script = (
        "import sys, vllm.plugins; vllm.plugins.load_general_plugins();"
        "assert 'moegemm.vllm' in sys.modules and 'moegemm.vllm.selection' not in sys.modules"
    )
    environment = {name: value for name, value in os.environ.items() if name != "MOEGEMM_VLLM"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_it_may_be_registered_twice(log):
    moegemm.vllm.register()
    assert log() == []
    assert issubclass(Layer().method.experts_cls, StandardExperts)


@pytest.mark.parametrize("tokens", [1, TOKENS])
@each_format
def test_a_whole_layer_routes_and_runs(make_layer, tokens):
    layer = make_layer(use_grouped_topk=True, num_expert_group=1, topk_group=1)
    w13, w2 = layer.load()
    input, router_logits = random_rows(tokens, HIDDEN), torch.randn(tokens, EXPERTS)
    chosen, ids = router_logits.topk(TOP_K)
    expected = reference.routed_layer(input, ids, chosen.softmax(dim=-1), w13, w2)
    with set_forward_context(None, layer.config), torch.compiler.set_stance("force_eager"):
        assert_rows_close(layer.runner(input, router_logits), expected, LAYER_TOLERANCE)


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"swiglu_limit": 0.5}, LayerOptions("clamped_silu", 0.5)),
        ({"activation": "swigluoai"}, LayerOptions("gpt_oss", gate_order="alternating")),
        (
            {"activation": "swigluoai_uninterleave"}
            | {"swiglu_limit": 0.5, "swiglu_alpha": 3.0, "swiglu_beta": 1.0},
            LayerOptions("gpt_oss", 0.5, 3.0),
        ),
    ],
)
@each_format
def test_activations_and_biases_reach_the_layer(make_layer, changes, options):
    layer = make_layer(has_bias=True, **changes)
    biases = [bias.normal_() for bias in (layer.experts.w13_bias, layer.experts.w2_bias)]
    weights = [w._replace(bias=bias) for w, bias in zip(layer.load(), biases, strict=True)]
    inputs = batch()
    expected = reference.routed_layer(*inputs, *weights, options)
    assert_rows_close(layer.apply(*inputs), expected, LAYER_TOLERANCE)


def test_a_checkpoint_with_ue8m0_scales_gets_powers_of_two(tmp_path):
    layer = Layer(model_config(tmp_path))
    weights, inputs = layer.load(), batch()
    expected = ops.routed_layer(*inputs, *weights, LayerOptions(scale_rounding="power_of_two"))
    reference.assert_same_bits(layer.apply(*inputs), expected)


def test_router_weights_on_the_input_count_once():
    layer = Layer(top_k=1, apply_router_weight_on_input=True)
    weights = layer.load()
    input, ids, shares = batch(top_k=1)
    expected = reference.routed_layer(input * shares.bfloat16(), ids, shares**0, *weights)
    assert_rows_close(layer.apply(input, ids, shares), expected, LAYER_TOLERANCE)


def test_reloaded_weights_are_the_ones_that_run():
    layer, inputs = Layer(), batch()
    for _ in range(2):
        expected = reference.routed_layer(*inputs, *layer.load())
        assert_rows_close(layer.apply(*inputs), expected, LAYER_TOLERANCE)


@pytest.mark.parametrize("intermediate", [96, 128])
def test_mxfp4_is_held_once_and_unpadded_and_its_experts_can_move(intermediate, tmp_path):
    layer = Mxfp4Layer(model_config(tmp_path), intermediate_size=intermediate, swiglu_limit=1.0)
    weights, inputs = layer.load(), batch()
    movable = layer.experts.get_expert_weights()  # What vLLM's load balancer exchanges.
    storages = {p.untyped_storage().data_ptr() for p in layer.experts.parameters()}
    assert storages == {rows.data_ptr() for rows in movable}
    assert sum(rows.nbytes for rows in movable) * 8 <= 4.4 * EXPERTS * 3 * HIDDEN * INTERMEDIATE
    for rows in movable:
        rows.copy_(rows.flip(0))
    flipped = [Weights(w.data.flip(0)) for w in weights]
    options = LayerOptions("clamped_silu", 1.0, scale_rounding="power_of_two")
    expected = reference.routed_layer(*inputs, *flipped, options)
    assert_rows_close(layer.apply(*inputs), expected, LAYER_TOLERANCE)


@pytest.mark.parametrize("mode", ["direct", "layerwise"])
def test_mxfp4_is_reloaded_at_the_same_addresses(mode, tmp_path):
    layer, inputs = Mxfp4Layer(model_config(tmp_path)), batch()
    model, config = layer.experts, layer.config.model_config
    record, begin, finish = {
        "direct": (
            direct.record_checkpoint_layout,
            direct.begin_direct_reload,
            lambda: direct.finish_direct_reload(model, config, torch.device("cpu")),
        ),
        "layerwise": (
            layerwise.record_metadata_for_reloading,
            layerwise.initialize_layerwise_reload,
            lambda: layerwise.finalize_layerwise_reload(model, config),
        ),
    }[mode]
    record(model)
    layer.load()
    addresses = [weights.data_ptr() for weights in layer.loaded()]
    for _ in range(2):
        tensors, weights = layer.random_checkpoint()
        with set_current_vllm_config(layer.config):
            begin(model)
            list(model.load_weights(tensors))
            finish()
        assert [weights.data_ptr() for weights in layer.loaded()] == addresses
        options = LayerOptions(scale_rounding="power_of_two")
        expected = reference.routed_layer(*inputs, *weights, options)
        assert_rows_close(layer.apply(*inputs), expected, LAYER_TOLERANCE)


@pytest.mark.parametrize("data_parallel", [1, 2])
@each_format
def test_one_rank_skips_the_experts_of_others(make_layer, data_parallel):
    layer = make_layer()
    w13, w2 = layer.load()
    parallel = dataclasses.replace(layer.method.moe.moe_parallel_config, dp_size=data_parallel)
    moe = dataclasses.replace(layer.method.moe, moe_parallel_config=parallel)
    experts = StandardExperts(moe, layer.method.moe_quant_config)
    assert experts.expects_unquantized_inputs == (data_parallel == 1)
    kernel = mk.FusedMoEKernel(layer.method.moe_kernel.prepare_finalize, experts)
    input, ids, shares = batch(experts=8)
    expert_map = torch.tensor([-1, 0, -1, 1, -1, 2, -1, 3], dtype=torch.int32)
    output = kernel.apply(input, *layer.loaded(), shares, ids, moe.activation, 8, expert_map, False)
    input = input if data_parallel == 1 else as_dispatched(input)
    expected = reference.routed_layer(input, expert_map[ids], shares, w13, w2)
    assert_rows_close(output, expected, LAYER_TOLERANCE)


@pytest.mark.parametrize("rank", [0, 1])
@each_format
def test_batched_experts_serve_vllms_dispatcher(make_layer, rank):
    layer = make_layer()
    w13, w2 = layer.load()
    moe = layer.method.moe
    dispatcher = BatchedPrepareAndFinalize(16, EXPERTS, num_dispatchers=1, rank=rank)
    experts = BatchedExperts(moe, layer.method.moe_quant_config, 16, num_dispatchers=1)
    input, ids, shares = batch(experts=2 * EXPERTS)
    output = mk.FusedMoEKernel(dispatcher, experts).apply(
        input, *layer.loaded(), shares, ids, moe.activation, 2 * EXPERTS, None, False
    )
    expected = reference.routed_layer(as_dispatched(input), ids - rank * EXPERTS, shares, w13, w2)
    assert_rows_close(output, expected, LAYER_TOLERANCE)


@pytest.mark.parametrize(
    ("backend", "supported"),
    [
        ("allgather_reducescatter", StandardExperts),
        ("deepep_high_throughput", StandardExperts),
        ("deepep_low_latency", BatchedExperts),
        ("deepep_v2", None),
        ("passthrough", None),
    ],
)
def test_each_dispatcher_gets_its_format(backend, supported):
    moe = Layer().method.moe
    moe.moe_parallel_config = dataclasses.replace(
        moe.moe_parallel_config, use_ep=True, dp_size=2, all2all_backend=backend
    )
    scheme = (kFp8Static128BlockSym, kFp8Dynamic128Sym, moe.activation_format)
    for experts in (StandardExperts, BatchedExperts):
        assert experts.is_supported_config(experts, moe, *scheme)[0] == (experts is supported)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"quant_config": None}, "not quantized"),
        ({"quant_config": fp8(None)}, "weight_block_size is None"),
        ({"quant_config": fp8(64)}, "weight_block_size is [64, 64]"),
        ({"quant_config": fp8(ignored_layers=[PREFIX])}, "UnquantizedFusedMoEMethod"),
        ({"activation": "gelu"}, "GELU activation"),
        ({"activation": "swigluoai_uninterleave"}, "swiglu_beta is None"),
        ({"params_dtype": torch.float32}, "input_type"),
    ],
)
def test_other_experts_stay_with_vllm_and_one_line_says_why(changes, reason, log):
    for _ in range(2):
        chosen = getattr(Layer(**changes).method, "experts_cls", None)
        assert not (chosen and issubclass(chosen, Experts))
    (line,) = log()
    assert reason in line


def test_other_mxfp4_experts_are_left_to_vllms_own_choice(log):
    with pytest.raises(NotImplementedError, match="No MXFP4 MoE backend"):  # On a CPU.
        Mxfp4Layer(activation="gelu_tanh")
    (line,) = log()
    assert "GELU_TANH activation" in line


def asking_for(activation: str | None, folder: Path) -> VllmConfig:
    """What --quantization-config.moe.activation sets."""
    config = model_config(folder)
    config.model_config.quantization_config = QuantizationConfigArgs(moe={"activation": activation})
    return config


@pytest.mark.parametrize(("activation", "name"), [(None, "null"), ("mxfp8", "mxfp8")])
def test_a_request_for_other_inputs_is_left_to_vllm(activation, name, tmp_path, log):
    with pytest.raises(NotImplementedError, match="No MXFP4 MoE backend"):  # On a CPU.
        Mxfp4Layer(asking_for(activation, tmp_path))
    (line,) = log()
    assert line.endswith(f"--quantization-config.moe.activation is {name}")


def test_a_request_for_block_fp8_inputs_is_served(tmp_path):
    layer = Mxfp4Layer(asking_for("fp8_per_block_dynamic", tmp_path))
    assert issubclass(layer.method.experts_cls, StandardExperts)
