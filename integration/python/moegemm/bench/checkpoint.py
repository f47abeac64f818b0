"""Seeded experts that fill their format's range, and whose outputs are about their inputs' size."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..checkpoints import BY_TENSOR, MXFP4, MXFP8, NVFP4, WeightFormat
from ..ops.packing import MXFP4_GROUP, NVFP4_GROUP

GATE, DOWN, UP = "w1", "w2", "w3"  # As vLLM's loaders name them.
STATIC_INPUT_SCALE = 0.5  # Which leaves room for a squared ReLU of up to 224.
_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_E2M1_DEVIATION = 2.9
_E8M0_BIAS = 127
_FP4_GROUPS = {MXFP4: MXFP4_GROUP, NVFP4: NVFP4_GROUP}
_USUAL_NVFP4_SCALE = 32
_INT4_DEVIATION = 4.6
_DEVIATIONS_IN_RANGE = 4


class Projection(NamedTuple):
    values: Tensor  # FP4 has two in a byte. INT4 and its zero points are from -8 to 7, in INT8.
    scales: Tensor | None
    bias: Tensor
    global_scale: Tensor | None = None
    zero_points: Tensor | None = None


class Checkpoint(NamedTuple):
    weights: WeightFormat | None  # None for 16 bits.
    hidden: int
    intermediate: int
    device: torch.device
    seed: int = 0
    scale_dtype: torch.dtype = torch.float32  # Where the format leaves it open.
    up_factor: float = 1  # Of up's global scale over gate's. vLLM's own kernels read only gate's.

    def projection(self, expert: int, shard: str) -> Projection:
        n, k = (self.intermediate, self.hidden)[:: -1 if shard == DOWN else 1]
        random = torch.Generator(self.device).manual_seed(hash((self.seed, expert, int(shard[1]))))

        def normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=random, device=self.device)

        def uniform(low: int, high: int, *shape: int) -> Tensor:
            return torch.randint(low, high, shape, generator=random, device=self.device)

        def factors() -> Tensor:
            """One near 1 for each scale."""
            sizes = zip((n, k), self._block, strict=True)
            return (normal(*(-(-a // b) if b > 0 else 1 for a, b in sizes)) / 2).exp2()

        bias, size = (normal(n) / 4).bfloat16(), k**-0.5
        if self.weights is None:
            return Projection((normal(n, k) * size).bfloat16(), None, bias)
        if self.weights == MXFP4:
            values = uniform(0, 256, n, k // 2).byte()
            return Projection(values, _e8m0(factors() * size / _E2M1_DEVIATION), bias)
        if self.weights == NVFP4:
            values = uniform(0, 256, n, k // 2).byte()
            usual = _USUAL_NVFP4_SCALE / (1 + expert % 3) / (self.up_factor if shard == UP else 1)
            global_scale = torch.tensor(size / _E2M1_DEVIATION / usual, device=self.device)
            return Projection(
                values, (factors() * usual).to(torch.float8_e4m3fn), bias, global_scale
            )
        if self.weights.is_int4:
            values = uniform(-8, 8, n, k).char()
            scales = (factors() * size / _INT4_DEVIATION).to(self.scale_dtype)
            zeros = uniform(-3, 3, *scales.shape).char() if self.weights.type == "UINT4" else None
            return Projection(values, scales, bias, zero_points=zeros)
        dtype, top = (
            (torch.int8, 127) if self.weights.type == "INT8" else (torch.float8_e4m3fn, 448)
        )
        deviation = top / _DEVIATIONS_IN_RANGE
        values = (normal(n, k) * deviation).clamp(-top, top).to(dtype)
        scales = factors() * size / deviation
        scales = _e8m0(scales) if self.weights == MXFP8 else scales.to(self.scale_dtype)
        return Projection(values, scales.squeeze() if self._block == BY_TENSOR else scales, bias)

    def alternating(self, expert: int, *shards: str) -> list[Tensor]:
        """The values, scales and bias of these shards, whose rows take turns."""
        fields = zip(*(self.projection(expert, shard)[:3] for shard in shards), strict=True)
        return [torch.stack(tensors, 1).flatten(0, 1) for tensors in fields]

    def matrix(self, projection: Projection) -> Tensor:
        """In FP32."""
        values, scales, _, global_scale, zero_points = projection
        if self.weights is None or scales is None:
            return values.float()
        if self.weights.is_fp4:
            table = torch.tensor([*_E2M1, *(-value for value in _E2M1)], device=self.device)
            values = table[torch.stack([values % 16, values // 16], -1).flatten(1).int()]
        if zero_points is not None:
            values = values - self._spread(zero_points, values.shape)
        is_e8m0 = scales.dtype is torch.uint8
        scales = (scales.float() - _E8M0_BIAS).exp2() if is_e8m0 else scales.float()
        if global_scale is not None:
            scales = scales * global_scale
        return values.float() * self._spread(scales, values.shape)

    @property
    def _block(self) -> tuple[int, int]:
        assert self.weights
        return (1, _FP4_GROUPS[self.weights]) if self.weights.is_fp4 else self.weights.block

    def _spread(self, scales: Tensor, shape: torch.Size) -> Tensor:
        for axis, size in enumerate(self._block):
            if size > 1:
                scales = scales.repeat_interleave(size, axis).narrow(axis, 0, shape[axis])
        return scales


def _e8m0(scales: Tensor) -> Tensor:
    return (scales.log2().round() + _E8M0_BIAS).byte()
