"""Random problems, and what moegemm.h says they give, in plain PyTorch on the CPU."""

import torch
from torch import Tensor

from moegemm import ops
from moegemm.activations import activate as activate_pair
from moegemm.ops import LayerOptions, Weights

GROUP = 128
E4M3, E8M0 = torch.float8_e4m3fn, torch.float8_e8m0fnu
TOPS = {E4M3: 448, torch.int8: 127}
DEFAULTS = LayerOptions()
# Of a row's error, relative to its norm. A GEMM rounds its output to BF16: at most 2^-8.
GEMM_TOLERANCE = 5e-3
# A last bit of gate or up can move a value that is then quantized by a whole E4M3 step, up to 2^-3
# of it. That befalls few values of a row. A wrong activation or expert gives 0.2 and more.
LAYER_TOLERANCE = 4e-2
# The tensor cores' short sums move some activations by a step of E4M3. Among thousands of rows
# that befalls one's largest, which must be a small part of it.
WIDENING = 15 * 128


def assert_rows_close(actual: Tensor, expected: Tensor, tolerance: float) -> None:
    assert actual.shape == expected.shape
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    errors, norms = (actual - expected).norm(dim=-1), expected.norm(dim=-1)
    assert norms.max() > 0
    assert (errors <= tolerance * norms).all(), f"{(errors / norms).max()=}"  # NaN compares false.


def assert_layer_close(actual: Tensor, expected: Tensor) -> None:
    """The CPU backend's sums are exact, so each of its values is a few BF16 roundings away."""
    assert_rows_close(actual, expected, LAYER_TOLERANCE)
    if actual.is_cpu:
        expected = expected.detach().double()
        allowed = 2**-7 * (expected.abs() + expected.square().mean(-1, keepdim=True).sqrt())
        errors = (actual.detach().double() - expected).abs()
        assert (errors <= allowed).all(), f"{(errors / allowed).nan_to_num().max()=}"


def assert_same_bits(actual: Tensor, expected: Tensor) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert not expected.float().isnan().any()
    assert torch.equal(actual.float().cpu(), expected.float().cpu())


def assert_same_bytes(actual: Tensor, expected: Tensor) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert torch.equal(*(t.cpu().flatten().view(torch.uint8) for t in (actual, expected)))


def dequantize(values: Tensor, scales: Tensor, block_rows: int = 1, group: int = GROUP) -> Tensor:
    spread = scales.cpu().double()
    for axis, block in ((-2, block_rows), (-1, group)):
        size = values.shape[axis]
        spread = spread.repeat_interleave(size if block < 0 else block, axis).narrow(axis, 0, size)
    return values.cpu().double() * spread


def nibbles(values: Tensor) -> Tensor:
    pairs = values.cpu().view(torch.uint8).long()
    return torch.stack([pairs % 16, pairs // 16], dim=-1).flatten(-2)


def e2m1(values: Tensor) -> Tensor:
    codes = nibbles(values)
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8]
    return torch.where(codes < 8, magnitudes, -magnitudes)


def dequantize_mxfp4(values: Tensor, scales: Tensor) -> Tensor:
    return dequantize(e2m1(values), scales, group=32)


def round_to(dtype: torch.dtype, scaled: Tensor) -> Tensor:
    scaled = scaled.clamp(-TOPS[dtype], TOPS[dtype])
    return (scaled.round() if dtype is torch.int8 else scaled).to(dtype)


def quantize(
    input: Tensor, scale_rounding: str = "exact", dtype: torch.dtype = E4M3, group: int = GROUP
) -> tuple[Tensor, Tensor]:
    groups = input.cpu().float().split(input.shape[-1] if group < 0 else group, dim=-1)
    amax = torch.stack([part.abs().amax(dim=-1) for part in groups], -1)
    scales = amax.clamp_min(1e-4) / TOPS[dtype]
    if scale_rounding == "power_of_two":
        scales = scales.double().log2().ceil().exp2().float()
    values = torch.cat([part / scales[..., [i]] for i, part in enumerate(groups)], dim=-1)
    return round_to(dtype, values), scales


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


def random_mxfp4(
    experts: int, n: int, k: int, device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor]:
    """Values and scales as a checkpoint has them. Their products keep about an input's size."""
    values = torch.randint(256, (experts, n, k // 2), dtype=torch.uint8)
    exponents = torch.randint(-3, 0, (experts, n, k // 32)) - k.bit_length() // 2
    return values.to(device), exponents.float().exp2().to(E8M0).to(device)


def random_experts(
    experts: int,
    hidden: int,
    intermediate: int,
    device: torch.device | str,
    bias: bool = False,
    w13_parts: int = 2,
) -> tuple[Weights, Weights]:
    w13 = random_weights(experts, w13_parts * intermediate, hidden, device, bias)
    return w13, random_weights(experts, hidden, intermediate, device, bias)


def random_packed_experts(
    experts: int, hidden: int, intermediate: int, device: torch.device | str
) -> tuple[list[Weights], list[Weights]]:
    """MXFP4 w13 and w2: packed, and dequantized for the reference."""
    shapes = ((2 * intermediate, hidden), (hidden, intermediate))
    pairs = [random_mxfp4(experts, *shape, device) for shape in shapes]
    packed = [Weights(ops.pack_mxfp4(*pair)) for pair in pairs]
    return packed, [Weights(dequantize_mxfp4(*pair)) for pair in pairs]


def random_routing(
    tokens: int, experts: int, top_k: int, device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor]:
    weights, ids = torch.randn(tokens, experts).softmax(dim=-1).topk(top_k)
    return ids.to(device), weights.to(device)


def activate(gate_up: Tensor, options: LayerOptions) -> Tensor:
    gate_up = gate_up.double()
    gate, up = {
        "none": (gate_up, gate_up),
        "stacked": gate_up.tensor_split(2, dim=-1),
        "alternating": (gate_up[:, 0::2], gate_up[:, 1::2]),
    }[options.gate_order]
    return activate_pair(gate, up, options)


def expert(
    rows: Tensor,
    index: int,
    w13: Weights,
    w2: Weights,
    options: LayerOptions = DEFAULTS,
    weight: Tensor | float = 1.0,
    static_scales: tuple = (None, None),
) -> Tensor:
    """Weights with no scales are dequantized ones, and stand for MXFP4."""
    dtype = torch.int8 if w13.data.dtype is torch.int8 else E4M3
    group = options.input_group or GROUP
    block = (options.weight_block_n or GROUP, options.weight_block_k or GROUP)

    def product(input: Tensor, weights: Weights, scale: Tensor | None) -> Tensor:
        matrix = weights.data[index].cpu()
        if weights.scales is not None:
            matrix = dequantize(matrix, weights.scales[index], *block)
        if options.precision == "unquantized":
            input = input.cpu().bfloat16().double()
        elif scale is None:
            input = dequantize(*quantize(input, options.scale_rounding, dtype, group), group=group)
        else:
            input = round_to(dtype, input.cpu().float() / scale.cpu()).double() * scale.cpu()
        return (input @ matrix.double().T).bfloat16().float()

    bias13, bias2 = (0 if w.bias is None else w.bias[index].cpu() for w in (w13, w2))
    activations = activate(product(rows, w13, static_scales[0]) + bias13, options)
    if options.weighting == "before_w2":
        return product(activations * weight, w2, static_scales[1]) + weight * bias2
    return weight * (product(activations, w2, static_scales[1]) + bias2)


def routed_layer(
    input: Tensor,
    ids: Tensor,
    weights: Tensor,
    w13: Weights,
    w2: Weights,
    options: LayerOptions = DEFAULTS,
    static_scales: tuple = (None, None),
) -> Tensor:
    output = torch.zeros(input.shape)
    for index in range(len(w13.data)):
        share = (weights.float() * (ids == index)).sum(dim=1, keepdim=True).cpu()
        output += expert(input, index, w13, w2, options, share, static_scales)
    return output
