"""The numbers of a case: quantized operands that all contenders share, and the right answer."""

from dataclasses import dataclass
from itertools import accumulate

import torch

from .casefile import Case

SCALE_BLOCK = 128
E4M3_MAX = 448.0
MIN_AMAX = 1e-4
SEED = 0


@dataclass(frozen=True)
class Problem:
    """The rows of input, input_scales and reference follow each other without padding."""

    case: Case
    input: torch.Tensor  # E4M3 [rows, k]
    input_scales: torch.Tensor  # FP32 [rows, k / 128]
    weights: torch.Tensor  # E4M3 [experts, n, k]
    weight_scales: torch.Tensor  # FP32 [experts, n / 128, k / 128]
    reference: torch.Tensor  # FP32 [rows, n]


def _blocks(values: torch.Tensor, block_rows: int) -> torch.Tensor:
    """[rows, cols] as [row blocks, block_rows, col blocks, 128]. Zeros fill short blocks."""
    rows, cols = values.shape
    padding = (0, -cols % SCALE_BLOCK, 0, -rows % block_rows)
    if any(padding):
        values = torch.nn.functional.pad(values, padding)
    return values.unflatten(1, (-1, SCALE_BLOCK)).unflatten(0, (-1, block_rows))


def _matrix(blocks: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    return blocks.flatten(2).flatten(0, 1)[: shape[0], : shape[1]].contiguous()


def quantize(values: torch.Tensor, block_rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    """E4M3 values, and a scale for each block of `block_rows` by 128."""
    blocks = _blocks(values, block_rows)
    scales = blocks.abs().amax(dim=3).amax(dim=1).clamp_min(MIN_AMAX) / E4M3_MAX
    scaled = _matrix(blocks / scales[:, None, :, None], values.shape)
    return scaled.to(torch.float8_e4m3fn), scales


def dequantize(values: torch.Tensor, scales: torch.Tensor, block_rows: int) -> torch.Tensor:
    return _matrix(_blocks(values.float(), block_rows) * scales[:, None, :, None], values.shape)


def make_problem(case: Case, device: torch.device) -> Problem:
    generator = torch.Generator(device).manual_seed(SEED)

    def gaussian(rows: int) -> torch.Tensor:
        return torch.randn((rows, case.k), generator=generator, device=device)

    inputs, input_scales = quantize(gaussian(case.rows), 1)
    exact_inputs = dequantize(inputs, input_scales, 1)
    weights = torch.empty((case.experts, case.n, case.k), dtype=inputs.dtype, device=device)
    reference = torch.empty((case.rows, case.n), device=device)
    weight_scales = []
    # Expert by expert, so that only one is ever held in FP32.
    for expert, (count, end) in enumerate(zip(case.counts, accumulate(case.counts), strict=True)):
        values, scales = quantize(gaussian(case.n), SCALE_BLOCK)
        weights[expert].copy_(values)
        weight_scales.append(scales)
        if count > 0:
            rows = slice(end - count, end)
            exact_weights = dequantize(values, scales, SCALE_BLOCK)
            torch.mm(exact_inputs[rows], exact_weights.T, out=reference[rows])
    return Problem(case, inputs, input_scales, weights, torch.stack(weight_scales), reference)
