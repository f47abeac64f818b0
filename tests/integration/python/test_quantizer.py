import pytest
import reference
import torch
from reference import GROUP, assert_same_bits, random_rows

from moegemm import MoegemmError, ops


@pytest.mark.parametrize("scale_rounding", ["exact", "power_of_two"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("shape", [(5, 320), (2, 3, 128), (0, 128)])
def test_activations_get_the_bits_of_the_reference(shape, dtype, scale_rounding, device):
    input = random_rows(*shape[:-1], 512, device=device).to(dtype)[..., : shape[-1]]
    values, scales = ops.quantize(input, scale_rounding=scale_rounding)
    expected_values, expected_scales = reference.quantize(input, scale_rounding)
    assert_same_bits(values, expected_values)
    assert_same_bits(scales, expected_scales)


def test_weights_come_back_within_half_a_step(device):
    weights = torch.randn(2, 192, 320, device=device).mT
    weights[0, :GROUP, :GROUP] = 0
    weights[1, GROUP:] *= 1e-6
    values, scales = ops.quantize_weights(weights)
    assert values.is_contiguous()
    assert scales.shape == (2, 3, 2)
    error = (reference.dequantize(values, scales, GROUP) - weights.cpu()).abs()
    subnormal_step = reference.dequantize(torch.full(values.shape, 2**-9), scales, GROUP)
    assert (error <= weights.cpu().abs() / 16 + subnormal_step / 2).all()


@pytest.mark.parametrize(
    ("quantize", "input", "message"),
    [
        (ops.quantize, torch.ones(2, 24), "cols is 24"),
        (ops.quantize, torch.ones(128), r"expected: \[rows, cols\]"),
        (ops.quantize, torch.ones(2, 128, dtype=torch.int32), "input_type"),
        (ops.quantize_weights, torch.ones(128, 128), r"\[experts, n, k\]"),
        (ops.quantize_weights, torch.ones(1, 16, 16).to(torch.float8_e4m3fn), "unquantized"),
    ],
)
def test_a_mistake_is_named(quantize, input, message):
    with pytest.raises(MoegemmError, match=message):
        quantize(input)
