"""The experts behind vLLM's dispatchers, as one rank of several sees them."""

import dataclasses
from unittest import mock

import pytest
import reference
import torch
from decoding import batch
from reference import assert_layer_close
from vllm.model_executor.layers.fused_moe import modular_kernel as mk
from vllm.model_executor.layers.fused_moe.eep_reconfigure import _make_eep_experts
from vllm.model_executor.layers.fused_moe.prepare_finalize.batched import BatchedPrepareAndFinalize
from vllm.model_executor.layers.quantization.utils.fp8_utils import per_token_group_quant_fp8
from vllm.v1.worker.ubatch_utils import SMControlContextManager
from vllm_layers import EVERY_KIND, EXPERTS, TOKENS, TOP_K, loaded, simulated

from moegemm.serving import compute
from moegemm.vllm.experts import BatchedExperts, StandardExperts, experts_class

each_format = pytest.mark.parametrize("name", ["fp8-block", "v4", "compressed-int8", "gptq"])


def spread(layer, backend="allgather_reducescatter"):
    """Makes the layer one of two data-parallel ranks, and returns its quantization config."""
    layer.moe.moe_parallel_config = dataclasses.replace(
        layer.moe.moe_parallel_config, use_ep=True, dp_size=2, all2all_backend=backend
    )
    return layer.experts.quant_method.get_fused_moe_quant_config(layer.experts)


def apply(layer, dispatcher, experts, input, ids, shares, expert_map=None):
    weights = (layer.experts.w13_weight, layer.experts.w2_weight)
    return mk.FusedMoEKernel(dispatcher, experts).apply(
        input, *weights, shares, ids, layer.moe.activation, 2 * EXPERTS, expert_map, False
    )


def as_dispatched(input, quantization):
    """What vLLM's quantizer makes of it. Triton's interpreter misrounds some values to E4M3."""
    if not quantization.is_quantized:
        return input
    return reference.dequantize(*per_token_group_quant_fp8(input, 128))


@each_format
def test_one_rank_skips_the_experts_of_others(name, device):
    layer, checkpoint = loaded(EVERY_KIND[name])
    quantization = spread(layer)
    dispatcher = layer.experts.quant_method.moe_kernel.prepare_finalize
    input, (ids, shares) = batch(layer)[0], reference.random_routing(TOKENS, 8, TOP_K, device)
    input[:, ::128] = 7  # 448 / 64, so its scale is the same whether vLLM rounds it up or not.
    expert_map = torch.tensor([-1, 0, -1, 1, -1, 2, -1, 3], dtype=torch.int32, device=device)
    experts = StandardExperts(layer.moe, quantization)
    output = apply(layer, dispatcher, experts, input, ids, shares, expert_map)
    inputs = (as_dispatched(input, quantization), expert_map[ids], shares)
    assert_layer_close(output, simulated(layer, checkpoint, EVERY_KIND[name].options, *inputs))


@pytest.mark.parametrize("rank", [0, 1])
@each_format
def test_batched_experts_serve_vllms_dispatcher(name, rank, device):
    layer, checkpoint = loaded(EVERY_KIND[name])
    quantization = layer.experts.quant_method.moe_quant_config
    dispatcher = BatchedPrepareAndFinalize(16, EXPERTS, num_dispatchers=1, rank=rank)
    experts = BatchedExperts(layer.moe, quantization, 16, num_dispatchers=1)
    input, (ids, shares) = batch(layer)[0], reference.random_routing(TOKENS, 8, TOP_K, device)
    output = apply(layer, dispatcher, experts, input, ids, shares)
    inputs = (input, ids - rank * EXPERTS, shares)
    expected = simulated(layer, checkpoint, EVERY_KIND[name].options, *inputs)
    reference.assert_rows_close(output, expected, reference.LAYER_TOLERANCE)  # It sums in BF16.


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
    layer, _ = loaded(EVERY_KIND["fp8-block"])
    spread(layer, backend)
    experts = experts_class(layer.moe)
    is_supported = experts._supports_parallel_config(layer.moe.moe_parallel_config)
    assert (experts if is_supported else None) is supported


@pytest.mark.parametrize(
    ("name", "backend", "vllm_rounds", "sent"),
    [
        ("fp8-block", "deepep_high_throughput", False, "exact"),
        ("fp8-block", "deepep_low_latency", False, "exact"),
        ("fp8-block-i192", "deepep_high_throughput", False, "16 bits"),
        ("fp8-block-ue8m0", "deepep_high_throughput", False, "16 bits"),
        ("fp8-block-ue8m0", "deepep_high_throughput", True, "rounded"),
        ("fp8-block-ue8m0", "deepep_low_latency", False, "rounded"),
    ],
)
def test_tokens_cross_ranks_with_the_checkpoints_rounding(name, backend, vllm_rounds, sent):
    layer, _ = loaded(EVERY_KIND[name], hidden_size=512)
    with mock.patch("moegemm.vllm.experts.is_deep_gemm_e8m0_used", return_value=vllm_rounds):
        quantization = spread(layer, backend)
    sizes = (16, 2) if layer.moe.activation_format.is_batched else ()
    experts = experts_class(layer.moe)(layer.moe, quantization, *sizes)
    assert quantization.is_quantized == (sent != "16 bits")
    assert experts.supports_packed_ue8m0_act_scales() == (sent == "rounded")


def test_elastic_expert_parallelism_can_make_the_experts_anew(device):
    layer, checkpoint = loaded(EVERY_KIND["v4"])
    method = layer.experts.quant_method
    dispatcher, experts = method.moe_kernel.prepare_finalize, method.moe_kernel.fused_experts
    experts = _make_eep_experts(method, experts, dispatcher, layer.moe)
    input, logits = batch(layer, 17)
    inputs = (input, *layer.route(input, logits))
    expected = simulated(layer, checkpoint, EVERY_KIND["v4"].options, *inputs)
    assert_layer_close(apply(layer, dispatcher, experts, *inputs), expected)


def test_overlapping_batches_leave_the_reserved_sms_alone(device):
    layer, _ = loaded(EVERY_KIND["fp8-block"])
    control = mock.Mock(spec_set=None, compute_sms=100)
    with mock.patch.object(compute, "routed_layer", wraps=compute.routed_layer) as call:
        SMControlContextManager.__enter__(control)
        layer(*batch(layer, 17))
        SMControlContextManager.__exit__(control, None, None, None)
        layer(*batch(layer, 17))
    assert [args[-1].sm_limit for args, _ in call.call_args_list] == [100, 0]
    assert control.set_compute_sms.call_count == 2
