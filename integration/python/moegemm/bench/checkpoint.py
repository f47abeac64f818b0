"""Seeded experts that fill their format's range, and whose outputs are about their inputs' size."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..checkpoints import BY_TENSOR, WeightFormat
from ..ops.packing import MXFP4_GROUP

GATE, DOWN, UP = "w1", "w2", "w3"  # As vLLM's loaders name them.
STATIC_INPUT_SCALE = 0.5  # Which leaves room for a squared ReLU of up to 224.
_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_E2M1_DEVIATION = 2.9
_E8M0_BIAS = 127
_EIGHT_BITS = {"FP8": (torch.float8_e4m3fn, 448), "INT8": (torch.int8, 127)}
_DEVIATIONS_IN_RANGE = 4


class Projection(NamedTuple):
    values: Tensor
    scales: Tensor | None
    bias: Tensor


class Checkpoint(NamedTuple):
    weights: WeightFormat | None  # None for 16 bits.
    hidden: int
    intermediate: int
    device: torch.device
    seed: int = 0

    def projection(self, expert: int, shard: str) -> Projection:
        n, k = (self.intermediate, self.hidden)[:: -1 if shard == DOWN else 1]
        random = torch.Generator(self.device).manual_seed(hash((self.seed, expert, int(shard[1]))))

        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=random, device=self.device)

        bias, size = (normal(n) / 4).bfloat16(), k**-0.5
        if self.weights is None:
            return Projection((normal(n, k) * size).bfloat16(), None, bias)
        if self.weights.is_packed:
            values = torch.randint(256, (n, k // 2), generator=random, device=self.device)
            scales = (normal(n, k // MXFP4_GROUP) / 2).exp2() * size / _E2M1_DEVIATION
            return Projection(values.byte(), (scales.log2().round() + _E8M0_BIAS).byte(), bias)
        dtype, top = _EIGHT_BITS[self.weights.type]
        deviation = top / _DEVIATIONS_IN_RANGE
        values = (normal(n, k) * deviation).clamp(-top, top).to(dtype)
        blocks = [
            -(-a // b) if b > 0 else 1 for a, b in zip((n, k), self.weights.block, strict=True)
        ]
        scales = (normal(*blocks) / 2).exp2() * size / deviation
        return Projection(
            values, scales.squeeze() if self.weights.block == BY_TENSOR else scales, bias
        )

    def alternating(self, expert: int, *shards: str) -> list[Tensor]:
        """The values, scales and bias of these shards, whose rows take turns."""
        fields = zip(*(self.projection(expert, shard) for shard in shards), strict=True)
        return [torch.stack(tensors, 1).flatten(0, 1) for tensors in fields]

    def matrix(self, projection: Projection) -> Tensor:
        """In FP32."""
        values, scales, _ = projection
        if self.weights is None or scales is None:
            return values.float()
        block = self.weights.block
        if self.weights.is_packed:
            table = torch.tensor([*_E2M1, *(-value for value in _E2M1)], device=self.device)
            values = table[torch.stack([values % 16, values // 16], -1).flatten(1).int()]
            scales, block = (scales.float() - _E8M0_BIAS).exp2(), (1, MXFP4_GROUP)
        for axis in (0, 1):
            if block[axis] > 1:
                scales = scales.repeat_interleave(block[axis], axis)
                scales = scales.narrow(axis, 0, values.shape[axis])
        return values.float() * scales
