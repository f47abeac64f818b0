"""Random problems, and what moegemm.h says they give, in plain PyTorch on the CPU."""

import torch
from torch import Tensor

from moegemm import ops
from moegemm.ops import LayerOptions, Weights

GROUP = 128
DEFAULTS = LayerOptions()
# Of a row's error, relative to its norm. A GEMM rounds its output to BF16: at most 2^-8.
GEMM_TOLERANCE = 5e-3
# A last bit of gate or up can move a value that is then quantized by a whole E4M3 step, up to 2^-3
# of it. That befalls few values of a row. A wrong activation or expert gives 0.2 and more.
LAYER_TOLERANCE = 4e-2


def assert_rows_close(actual: Tensor, expected: Tensor, tolerance: float) -> None:
    assert actual.shape == expected.shape
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    errors, norms = (actual - expected).norm(dim=-1), expected.norm(dim=-1)
    assert norms.max() > 0
    assert (errors <= tolerance * norms).all(), f"{(errors / norms).max()=}"  # NaN compares false.


def assert_same_bits(actual: Tensor, expected: Tensor) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert not expected.float().isnan().any()
    assert torch.equal(actual.float().cpu(), expected.float().cpu())


def dequantize(values: Tensor, scales: Tensor, block_rows: int = 1) -> Tensor:
    spread = scales.cpu().double().repeat_interleave(block_rows, -2).repeat_interleave(GROUP, -1)
    return values.cpu().double() * spread[..., : values.shape[-2], : values.shape[-1]]


def quantize(input: Tensor, scale_rounding: str = "exact") -> tuple[Tensor, Tensor]:
    groups = input.cpu().float().split(GROUP, dim=-1)
    scales = torch.stack([group.abs().amax(dim=-1) for group in groups], -1).clamp_min(1e-4) / 448
    if scale_rounding == "power_of_two":
        scales = scales.double().log2().ceil().exp2().float()
    values = torch.cat([group / scales[..., [i]] for i, group in enumerate(groups)], dim=-1)
    return values.to(torch.float8_e4m3fn), scales


def random_rows(*shape: int, device: torch.device | str = "cpu") -> Tensor:
    """BF16, with rows of different sizes so that a misplaced scale shows."""
    return (torch.randn(shape) * (0.5 + torch.rand(*shape[:-1], 1))).bfloat16().to(device)


def random_weights(
    experts: int, n: int, k: int, device: torch.device | str = "cpu", bias: bool = False
) -> Weights:
    values, scales = ops.quantize_weights(torch.randn(experts, n, k) / k**0.5)
    scales *= 0.5 + 2 * torch.rand(scales.shape)
    biases = random_rows(experts, n, device=device) if bias else None
    return Weights(values.to(device), scales.to(device), biases)


def random_experts(
    experts: int, hidden: int, intermediate: int, device: torch.device | str, bias: bool = False
) -> tuple[Weights, Weights]:
    w13 = random_weights(experts, 2 * intermediate, hidden, device, bias)
    return w13, random_weights(experts, hidden, intermediate, device, bias)


def random_routing(
    tokens: int, experts: int, top_k: int, device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor]:
    weights, ids = torch.randn(tokens, experts).softmax(dim=-1).topk(top_k)
    return ids.to(device), weights.to(device)


def _activate(gate_up: Tensor, options: LayerOptions) -> Tensor:
    stacked = options.gate_order == "stacked"
    gate, up = gate_up.chunk(2, dim=-1) if stacked else (gate_up[:, 0::2], gate_up[:, 1::2])
    if options.activation != "silu":
        limit = options.activation_limit or {"clamped_silu": 10, "gpt_oss": 7}[options.activation]
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    if options.activation == "gpt_oss":
        return gate * torch.sigmoid((options.activation_alpha or 1.702) * gate) * (up + 1)
    return gate * torch.sigmoid(gate) * up


def expert(
    rows: Tensor, index: int, w13: Weights, w2: Weights, options: LayerOptions = DEFAULTS
) -> Tensor:
    """Where the router weight is applied changes only roundings, so it is left to the caller."""

    def linear(input: Tensor, weights: Weights) -> Tensor:
        matrix = dequantize(weights.data[index], weights.scales[index], GROUP)
        product = dequantize(*quantize(input, options.scale_rounding)) @ matrix.T
        return product.bfloat16().float() + (
            0 if weights.bias is None else weights.bias[index].cpu()
        )

    return linear(_activate(linear(rows, w13), options), w2)


def routed_layer(
    input: Tensor,
    ids: Tensor,
    weights: Tensor,
    w13: Weights,
    w2: Weights,
    options: LayerOptions = DEFAULTS,
) -> Tensor:
    output = torch.zeros(input.shape)
    for index in range(len(w13.data)):
        share = (weights.float() * (ids == index)).sum(dim=1, keepdim=True).cpu()
        output += share * expert(input, index, w13, w2, options)
    return output
