"""Weights are held once and unpadded, and vLLM can move and reload them."""

import pytest
import torch
from decoding import batch
from reference import assert_layer_close
from vllm.config import set_current_vllm_config
from vllm.model_executor.model_loader.reload import direct, layerwise
from vllm_layers import EVERY_KIND, EXPERTS, HIDDEN, loaded, simulated

each_layout = pytest.mark.parametrize(
    "name",
    [
        *("fp8-block", "fp8-block-i192", "fp8-tensor", "modelopt-strict"),
        *("compressed-int8", "compressed-mxfp4", "v4", "v4-i96"),
        *("modelopt-nvfp4", "compressed-nvfp4", "compressed-uint4", "gptq", "gptq-int8"),
    ],
)


@pytest.fixture
def kind(name, monkeypatch):
    for variable, value in EVERY_KIND[name].variables.items():
        monkeypatch.setenv(variable, value)
    return EVERY_KIND[name]


@each_layout
def test_the_load_balancer_can_move_experts(kind, device):
    layer, checkpoint = loaded(kind)
    for rows in layer.experts.get_expert_weights():
        rows.copy_(rows.view(torch.uint8).flip(0).view(rows.dtype))
    input, logits = batch(layer)
    ids, shares = layer.route(input, logits)
    expected = simulated(layer, checkpoint, kind.options, input, EXPERTS - 1 - ids, shares)
    assert_layer_close(layer(input, logits), expected)


@pytest.mark.parametrize(
    ("name", "bits"),
    [("fp8-block-i192", 8.01), ("v4", 4.4), ("modelopt-nvfp4", 4.53), ("awq", 4.34)],
)
def test_weights_are_held_once_and_unpadded(kind, bits, device):
    layer, checkpoint = loaded(kind)
    storages = {(s := p.untyped_storage()).data_ptr(): s for p in layer.experts.parameters()}
    held = sum(storage.nbytes() for storage in storages.values())
    assert 8 * held <= bits * EXPERTS * 3 * HIDDEN * checkpoint.intermediate


@pytest.mark.parametrize("mode", ["direct", "layerwise"])
@each_layout
def test_reloaded_weights_run_from_the_same_addresses(kind, mode, device):
    layer = kind.layer()
    model, config = layer.experts, layer.config.model_config
    record, begin, finish = {
        "direct": (
            direct.record_checkpoint_layout,
            direct.begin_direct_reload,
            lambda: direct.finish_direct_reload(model, config, device),
        ),
        "layerwise": (
            layerwise.record_metadata_for_reloading,
            layerwise.initialize_layerwise_reload,
            lambda: layerwise.finalize_layerwise_reload(model, config),
        ),
    }[mode]

    def addresses():
        quantization = model.quant_method.moe_kernel.fused_experts.quant_config
        tensors = (model.w13_weight, model.w2_weight, quantization.w1_scale, quantization.w2_scale)
        return [
            t.data_ptr() for t in (*tensors, *(quantization.static_scales or ())) if t is not None
        ]

    record(model)
    layer.load(layer.checkpoint())
    before, (input, logits) = addresses(), batch(layer)
    for seed in (1, 2):
        checkpoint = layer.checkpoint()._replace(seed=seed)
        with set_current_vllm_config(layer.config):
            begin(model)
            layer.load_tensors(checkpoint)
            finish()
        assert addresses() == before  # Which captured graphs hold.
        expected = simulated(layer, checkpoint, kind.options, input, *layer.route(input, logits))
        assert_layer_close(layer(input, logits), expected)
