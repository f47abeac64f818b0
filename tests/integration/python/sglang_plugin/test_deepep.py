"""SGLang's DeepEP layer and dispatcher, on a stand-in for DeepEP's buffer that has one rank."""

from unittest import mock

import pytest
import reference
import torch
from reference import assert_layer_close
from sglang.srt.layers import deep_gemm_wrapper
from sglang.srt.layers.moe.ep_moe.layer import DeepEPMoE
from sglang.srt.layers.moe.token_dispatcher import deepep
from sglang_layers import EXPERTS, KINDS, TOKENS, Block

WIRE_TYPES = {
    "fp8-block": reference.E4M3,
    "compressed-channel": reference.E4M3,
    "kimi-k3": reference.E4M3,
    "fp8-block-64": torch.bfloat16,
    "compressed-int8": torch.bfloat16,
    "v4": torch.bfloat16,  # DeepEP's scales on Hopper are no powers of two.
}


def quantize(rows, *_, **__):
    return tuple(part.to(rows.device) for part in reference.quantize(rows))


class Buffer:
    group_size = 1
    event = mock.Mock()

    def get_dispatch_layout(self, *_, **__):
        return None, None, None, None, None

    def dispatch(self, rows, topk_idx, topk_weights, expert_alignment, **_):
        self.wire_type = (rows[0] if isinstance(rows, tuple) else rows).dtype
        counts = [int((topk_idx == expert).sum()) for expert in range(EXPERTS)]
        aligned = [count + -count % expert_alignment for count in counts]
        return rows, topk_idx, topk_weights, aligned, None, self.event

    def combine(self, rows, *_, **__):
        return rows, None, self.event

    def low_latency_dispatch(self, rows, ids, *_, use_fp8, round_scale=False, **__):
        assert not round_scale
        slabs = rows.new_full((EXPERTS, TOKENS, rows.shape[1]), torch.nan)
        places = [(ids == expert).nonzero(as_tuple=True) for expert in range(EXPERTS)]
        for slab, (tokens, _) in zip(slabs, places, strict=True):
            slab[: len(tokens)] = rows[tokens]
        counts = torch.tensor([len(tokens) for tokens, _ in places], device=rows.device).int()
        self.wire_type = reference.E4M3 if use_fp8 else slabs.dtype
        if use_fp8:
            values, scales = quantize(slabs)
            slabs = values, scales.mT.contiguous().mT
        return slabs, counts, places, self.event, lambda: None

    def low_latency_combine(self, x, topk_weights, handle, **_):
        output = torch.zeros(len(topk_weights), x.shape[2], device=x.device)
        for slab, (tokens, slots) in zip(x, handle, strict=True):
            output[tokens] += topk_weights[tokens, slots, None] * slab[: len(tokens)]
        return output.bfloat16(), self.event, lambda: None


@pytest.fixture
def buffer(monkeypatch):
    made = Buffer()
    monkeypatch.setattr(deep_gemm_wrapper, "ENABLE_JIT_DEEPGEMM", True)
    monkeypatch.setattr(deepep.DeepEPBuffer, "get_deepep_buffer", lambda *_, **__: made)
    absent = {
        "use_deepep": True,
        "Buffer": mock.Mock(),
        "DeepEPConfig": mock.Mock(),
        "sglang_per_token_group_quant_fp8": quantize,
    }
    for name, value in absent.items():
        monkeypatch.setattr(deepep, name, value, raising=False)
    return made


@pytest.mark.parametrize("mode", ["normal", "low_latency"])
@pytest.mark.parametrize("name", WIRE_TYPES)
def test_both_buffers_give_the_layer_and_leave_scaling_to_the_model(
    name, mode, buffer, device, start
):
    start(moe_a2a_backend="deepep", deepep_mode=mode, **KINDS[name].server)
    block = Block(KINDS[name], routed_scaling_factor=2.5).loaded()
    assert isinstance(block.experts, DeepEPMoE)
    input, routing = block.batch()
    routing.topk_ids[::3, 0] = -1  # As for another rank's experts.
    assert_layer_close(block.experts(input, routing), block.expected(input, routing))
    assert buffer.wire_type is WIRE_TYPES[name]


@pytest.mark.parametrize("mode", ["normal", "low_latency"])
def test_a_rank_may_receive_nothing(mode, buffer, device, start):
    start(moe_a2a_backend="deepep", deepep_mode=mode)
    block = Block(KINDS["fp8-block"]).loaded()
    input, _ = block.batch()
    assert block.experts(input[:0], block.topk.empty_topk_output(device)).shape == input[:0].shape
