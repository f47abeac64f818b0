"""What a layer should give, in FP32 and without quantizing its inputs."""

import torch
from torch import Tensor

from ..activations import activate
from ..ops import LayerOptions
from .checkpoint import DOWN, GATE, UP, Checkpoint
from .runtime import Layer


def expected_output(
    layer: Layer,
    checkpoint: Checkpoint,
    options: LayerOptions,
    input: Tensor,
    ids: Tensor,
    weights: Tensor,
) -> Tensor:
    """Of the first rank, whose share is `options.intermediate` wide."""
    output, share = (
        torch.zeros(input.shape, device=input.device),
        slice(options.intermediate or None),
    )

    def project(rows: Tensor, expert: int, shard: str) -> Tensor:
        projection = checkpoint.projection(expert, shard)
        matrix, bias = checkpoint.matrix(projection), projection.bias * layer.has_bias
        return (
            rows @ matrix[:, share].T + bias
            if shard == DOWN
            else rows @ matrix[share].T + bias[share]
        )

    for expert in set(layer.local_experts) & set(ids.flatten().tolist()):
        tokens, slots = (ids == expert).nonzero(as_tuple=True)
        gate, up = (project(input[tokens].float(), expert, shard) for shard in (GATE, UP))
        product = project(activate(gate, up, options), expert, DOWN)
        output[tokens] += weights[tokens, slots, None] * product
    return output


def distance(actual: Tensor, expected: Tensor) -> float:
    """Relative, in L2. A rank that got no row is at none from zeros."""
    return float((actual.float() - expected).norm() / expected.norm().clamp_min(1e-30))
