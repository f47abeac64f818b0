from functools import partial

import pytest
import reference
import torch
from reference import E4M3, GROUP, assert_same_bits, random_rows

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


@pytest.mark.parametrize("dtype", [E4M3, torch.int8])
@pytest.mark.parametrize("group", [32, 64, 128, ops.WHOLE])
def test_each_type_and_group_gets_the_bits_of_the_reference(dtype, group, device):
    input = random_rows(5, 336, device=device)
    actual = ops.quantize(input, dtype=dtype, group=group)
    for pair in zip(actual, reference.quantize(input, "exact", dtype, group), strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize("dtype", [E4M3, torch.int8])
def test_a_scale_per_tensor_is_given(dtype, device):
    input, scale = random_rows(5, 336, device=device), torch.tensor(2**-8, device=device)
    values, same = ops.quantize(input, dtype=dtype, group=ops.PER_TENSOR, scale=scale)
    assert same is scale
    assert_same_bits(values, reference.round_to(dtype, input.cpu().float() * 2**8))


@pytest.mark.parametrize("dtype", [E4M3, torch.int8])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_what_is_not_finite_spoils_its_group_alone(dtype, bad, device):
    input = random_rows(2, 256, device=device)
    input[1, 7] = bad
    spoilt = reference.dequantize(*ops.quantize(input, dtype=dtype)).isnan()
    assert spoilt[1, :GROUP].all()
    assert spoilt.sum() == GROUP


@pytest.mark.parametrize("block", [(128, 128), (1, ops.WHOLE), (ops.WHOLE, ops.WHOLE), (5, 48)])
def test_int8_weights_come_back_within_half_a_step(block):
    weights = torch.randn(2, 192, 320)
    values, scales = ops.quantize_weights(
        weights, dtype=torch.int8, block_n=block[0], block_k=block[1]
    )
    assert values.abs().max() == 127
    step = reference.dequantize(torch.ones(values.shape), scales, *block)
    assert ((reference.dequantize(values, scales, *block) - weights).abs() <= 0.501 * step).all()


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
        (partial(ops.quantize, group=48), torch.ones(2, 96), "group is 48"),
        (partial(ops.quantize, dtype=torch.half), torch.ones(2, 128), "output_type"),
        (partial(ops.quantize, group=ops.PER_TENSOR), torch.ones(2, 128), "scale must be given"),
        (partial(ops.quantize, scale=torch.ones(2, 1)), torch.ones(2, 128), "and only then"),
        (
            partial(ops.quantize, group=ops.PER_TENSOR, scale=torch.ones(2)),
            torch.ones(2, 128),
            "expected: one element",
        ),
        (partial(ops.quantize_weights, dtype=torch.half), torch.ones(1, 16, 16), "dtype is"),
        (partial(ops.quantize_weights, block_k=-2), torch.ones(1, 16, 16), "block_k is -2"),
        (ops.quantize_weights, torch.ones(128, 128), r"\[experts, n, k\]"),
        (ops.quantize_weights, torch.ones(1, 16, 16).to(torch.float8_e4m3fn), "unquantized"),
    ],
)
def test_a_mistake_is_named(quantize, input, message):
    with pytest.raises(MoegemmError, match=message):
        quantize(input)
