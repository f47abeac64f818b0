"""The vLLM adapter's compute path on tensors shaped as vLLM passes them. It needs no vLLM."""

from collections.abc import Callable

import pytest
import reference
import torch
from reference import assert_layer_close, random_routing, random_rows

from moegemm import ops
from moegemm.serving.compute import Layer

TOKENS, EXPERTS, ALL_EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 16, 4, 8, 2, 256, 128
REPLAYS = 5


@pytest.fixture(params=["fp8", "mxfp4"])
def layers(request: pytest.FixtureRequest, device: torch.device) -> tuple[Layer, tuple]:
    """The one to run, and the same for the reference."""
    sizes = (EXPERTS, HIDDEN, INTERMEDIATE, device)
    if request.param == "mxfp4":
        weights, plain = reference.random_packed_experts(*sizes)
    else:
        weights = plain = reference.random_experts(*sizes)
    options = ops.LayerOptions(intermediate=INTERMEDIATE)
    return Layer(*weights, options), (*plain, options)


def output_in_workspace(*shape: int, device: torch.device) -> torch.Tensor:
    """vLLM's output is the start of a larger, dirty buffer, which is also its workspace13."""
    workspace = torch.full((1 << 20,), torch.nan, dtype=torch.bfloat16, device=device)
    return workspace[: torch.Size(shape).numel()].view(shape)


def replayable(run: Callable[[], None], device: torch.device) -> Callable[[], None]:
    if device.type == "cpu":
        return run
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph.replay


def test_the_standard_format(layers, device):
    layer, plain = layers
    input = random_rows(TOKENS, HIDDEN, device=device)
    ids, weights = random_routing(TOKENS, ALL_EXPERTS, TOP_K, device)
    ids = ids.int()
    expert_map = torch.tensor([-1] * 4 + [0, 1, 2, 3], dtype=torch.int32, device=device)
    output = output_in_workspace(TOKENS, HIDDEN, device=device)
    replay = replayable(
        lambda: layer.standard(output, input, None, ids, weights, expert_map, None), device
    )
    for padding in range(REPLAYS):
        ids.copy_(random_routing(TOKENS, ALL_EXPERTS, TOP_K)[0])
        ids[TOKENS - padding :] = -1
        replay()
        expected = reference.routed_layer(input, ids - 4, weights, *plain)
        assert_layer_close(output, expected)


def test_the_batched_format(layers, device):
    layer, plain = layers
    rows = random_rows(EXPERTS, TOKENS, HIDDEN, device=device)
    input, scales = ops.quantize(rows)
    scales = scales.mT.contiguous().mT  # As DeepEP lays them out.
    counts = torch.zeros(EXPERTS, dtype=torch.int32, device=device)
    output = output_in_workspace(EXPERTS, TOKENS, HIDDEN, device=device)
    replay = replayable(lambda: layer.batched(output, input, scales, counts, TOP_K, 8), device)
    expected = torch.stack([reference.expert(rows[e], e, *plain) for e in range(EXPERTS)])
    for _ in range(REPLAYS):
        ids, _ = random_routing(TOKENS, EXPERTS, TOP_K)  # As many rows as can arrive.
        counts.copy_(ids.flatten().bincount(minlength=EXPERTS))
        output.fill_(torch.nan)
        replay()
        live = torch.arange(TOKENS) < counts.cpu()[:, None]
        assert_layer_close(output[live], expected[live])
