"""There are no gradients, and none comes out missing or wrong without an error."""

import pytest
import torch
from reference import assert_same_bits, random_experts, random_routing, random_rows
from torch.autograd import forward_ad

from moegemm import ops

TOKENS, EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 3, 2, 2, 128, 128


@pytest.fixture
def tensors() -> dict[str, torch.Tensor]:
    ids, weights = random_routing(TOKENS, EXPERTS, TOP_K)
    w13, w2 = random_experts(EXPERTS, HIDDEN, INTERMEDIATE, "cpu", bias=True)
    rows = {"input": random_rows(TOKENS, HIDDEN), "addend": random_rows(TOKENS, HIDDEN)}
    return rows | {"ids": ids, "weights": weights, "w13": w13, **w2._asdict()}


def layer(input, addend, ids, weights, w13, out=None, **w2) -> torch.Tensor:
    return ops.routed_layer(input, ids, weights, w13, ops.Weights(**w2), addend=addend, out=out)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", ["input", "weights", "addend", "bias", "scales"])
def test_backward_raises_whichever_tensor_needs_a_gradient(name, compiled, tensors):
    def loss(tensors):
        return layer(**tensors).float().sum() + tensors[name].float().sum()

    expected = loss(tensors)
    tensors[name].requires_grad_()
    actual = (torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss)(
        tensors
    )
    assert_same_bits(actual.detach(), expected)
    with pytest.raises(NotImplementedError, match="no gradients"):
        actual.backward()


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.int8])
def test_backward_raises_through_the_quantizer(dtype, compiled):
    def loss(input):
        values, scales = ops.quantize(input, dtype=dtype)
        return (values.float() * scales).sum() + input.sum()

    input = random_rows(TOKENS, HIDDEN).requires_grad_()
    result = (torch.compile(loss, fullgraph=True) if compiled else loss)(input)
    with pytest.raises(NotImplementedError, match="no gradients"):
        result.backward()


def test_a_tangent_raises(tensors):
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no gradients"):
        layer(**tensors | {"input": forward_ad.make_dual(tensors["input"], tensors["addend"])})


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_overwriting_a_saved_tensor_is_noticed(mode, tensors):
    factor = torch.ones(HIDDEN, requires_grad=True)
    product = tensors["input"] * factor
    with mode():
        layer(**tensors, out=tensors["input"])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_a_leaf_that_needs_a_gradient_is_not_overwritten(tensors):
    before = tensors["input"].clone()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        layer(**tensors, out=tensors["input"].requires_grad_())
    assert_same_bits(tensors["input"].detach(), before)
