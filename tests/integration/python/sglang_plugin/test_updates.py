"""Weights change in place: by SGLang's updates, and by its load balancer's moves."""

import pytest
import torch
from reference import assert_layer_close, assert_same_bits
from sglang.srt.eplb.expert_location_updater import update_expert_weights_single_layer
from sglang.srt.model_loader.loader import DefaultModelLoader
from sglang_layers import ALL_KINDS, EXPERTS, Block

from moegemm import MoegemmError

EIGHT_BITS = ["fp8-block", "fp8-block-i192", "fp8-static", "fp8-online", "compressed-int8"]
EIGHT_BITS += ["mxfp8", "int8-alone", "compressed-mxfp8", "gptq-int8-by-rule"]
PACKED = ["v4.1", "kimi-k3", "modelopt-nvfp4", "compressed-nvfp4", "int4", "uint4-fp16-i192"]
PACKED += ["awq-i192", "gptq", "gptq-desc-act", "actorder-i192"]


def addresses(block):
    """Of all that the kernels read."""
    method = block.experts.quant_method
    return [t.data_ptr() for t in (*method.w13.weights, *method.w2.weights) if t is not None]


@pytest.fixture
def block(name, device, start):
    start(**ALL_KINDS[name].server)
    return Block(ALL_KINDS[name]).loaded()


@pytest.mark.parametrize("name", EIGHT_BITS + PACKED)
def test_an_update_keeps_every_address(block):
    before, batch = addresses(block), block.batch()
    block.experts(*batch)
    for seed in (1, 2):
        block.loaded(seed)
        assert addresses(block) == before
        assert_layer_close(block.experts(*batch), block.expected(*batch))


@pytest.mark.parametrize("name", ["fp8-block", "v4.1"])
def test_a_graph_replays_with_new_weights(block, device):
    if device.type == "cpu":
        pytest.skip("the CPU has no graphs")
    batch = block.batch()
    block.experts(*batch)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = block.experts(*batch)
    block.loaded(seed=1)
    graph.replay()
    assert_layer_close(output, block.expected(*batch))


@pytest.mark.parametrize("name", EIGHT_BITS)
def test_eight_bits_need_only_the_models_loader(block):
    block.seed = 1
    block.load_tensors(block.checkpoint())
    batch = block.batch()
    assert_layer_close(block.experts(*batch), block.expected(*batch))


@pytest.mark.parametrize("name", PACKED)
def test_packed_weights_refuse_a_bare_update_and_outlast_one_that_names_none(block, device):
    batch, storage = block.batch(), addresses(block)[0]
    before = block.experts(*batch)
    with pytest.raises(
        MoegemmError, match=r"w13_q?weight(_packed)? is packed.*begin_weight_update"
    ):
        block.load_tensors(block.checkpoint()._replace(seed=1))
    for _ in range(2):  # As when SGLang rolls back.
        DefaultModelLoader.restore_weights_before_loading(block, device)
    assert addresses(block)[0] == storage
    for _ in range(2):
        DefaultModelLoader.postprocess_weights(block, device)
    assert_same_bits(block.experts(*batch), before)


@pytest.mark.parametrize("name", EIGHT_BITS + PACKED)
def test_the_load_balancer_moves_whole_experts(block, device):
    input, routing = block.batch()
    before = block.experts(input, routing._replace())  # By SGLang's ids, as below.
    weights = [parameter.data for parameter in block.experts.parameters()]
    spare, placement = [torch.empty_like(tensor) for tensor in weights], [2, 0, 3, 1]
    update_expert_weights_single_layer(
        weights, spare, list(range(EXPERTS)), placement, EXPERTS, 1, rank=0, world_size=1
    )
    places = torch.tensor(placement, device=device).argsort().to(routing.topk_ids.dtype)
    moved = routing._replace(topk_ids=places[routing.topk_ids])
    assert_same_bits(block.experts(input, moved), before)
