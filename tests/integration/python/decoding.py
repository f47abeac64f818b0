"""What the plugins' tests of few tokens share. A layer is as the benchmark has it."""

import torch
from reference import random_rows

from moegemm.bench.reference import distance, expected_output

FEW = (1, 2, 9, 16)
FP32_DISTANCE = 0.007  # A few roundings to BF16. FP8 inputs cost about 0.045.


def ask_for_16_bits(selection, monkeypatch):
    """By default a layer keeps them only where that is faster."""
    monkeypatch.setattr(selection, "precision", lambda is_strict: "unquantized")


def batch(layer, tokens=9):
    """Inputs and router logits."""
    dtype = layer.experts.params_dtype
    input = random_rows(tokens, layer.hidden, device=layer.device)
    return input.to(dtype), torch.randn(tokens, layer.routed_experts).to(layer.device)


def outputs(layer, tokens, size=1):
    """Yields an input, its routing and its output. On a GPU, each is a replay of one graph."""
    input, logits = batch(layer, tokens)
    output, graph = layer(input, logits), None
    if input.is_cuda:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            output = layer(input, logits)
    for _ in range(3 if graph else 1):
        fresh_input, fresh_logits = batch(layer, tokens)
        input.copy_(fresh_input * size)
        logits.copy_(fresh_logits)
        if graph:
            graph.replay()
        yield input, *layer.route(input, logits), output if graph else layer(input, logits)


def assert_near_fp32(layer, checkpoint, options, counts=FEW):
    for tokens in counts:
        for *inputs, output in outputs(layer, tokens):
            exact = expected_output(layer, checkpoint, options, *inputs)
            assert exact.any()
            assert distance(output, exact) < FP32_DISTANCE
