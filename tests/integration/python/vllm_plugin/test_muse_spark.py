"""Muse Spark's own layer, runner and finalizer, which normalize each expert's output."""

import pytest
import torch
from decoding import FP32_DISTANCE, outputs
from vllm_layers import HIDDEN, SIXTEEN_BITS, Kind, loaded
from vllm_settings import MODELOPT_NVFP4

from moegemm.bench.reference import distance, expected_output


@pytest.fixture
def arguments(vllm_config, device):
    from vllm.models.muse_spark.common.layers import MuseSparkRMSNormWithInputScale
    from vllm.models.muse_spark.nvidia import muse_moe_runner as muse

    norm = MuseSparkRMSNormWithInputScale(HIDDEN, zero_centered_gamma=True, is_post_norm=True)
    norm.to(device, torch.bfloat16).weight.normal_(std=0.3)
    return {
        "routed_experts_cls": muse.MuseSparkRoutedExperts,
        "runner_cls": muse.MuseMoERunner,
        "runner_args": {"post_expert_norm": norm},
        "moe_config_cls": muse.MuseSparkMoEConfig,
    }


@pytest.mark.parametrize("tokens", [1, 37])
def test_each_experts_output_is_normalized_before_the_sum(tokens, arguments):
    layer, checkpoint = loaded(Kind(MODELOPT_NVFP4), **arguments)
    norm = arguments["runner_args"]["post_expert_norm"].forward_native
    for input, ids, shares, output in outputs(layer, tokens):
        exact = sum(
            share * norm(expected_output(layer, checkpoint, SIXTEEN_BITS, input, id, share**0))
            for id, share in zip(ids.split(1, 1), shares.split(1, 1), strict=True)
        )
        assert distance(output, exact) < FP32_DISTANCE


def test_what_it_quantizes_on_line_stays_with_it(arguments, monkeypatch):
    monkeypatch.setenv("MOEGEMM_VLLM", "require")
    with pytest.raises(RuntimeError, match="Muse Spark quantizes FP8 weights per channel"):
        Kind(None, engine={"quantization": "fp8_per_channel"}).layer(**arguments)
