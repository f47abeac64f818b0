"""A layer that routes for itself, and one that quantizes nothing."""

import pytest
import reference
import torch
from reference import assert_rows_close, assert_same_bits, random_experts, random_rows

from moegemm import MoegemmError, ops

TOKENS, EXPERTS, HIDDEN, INTERMEDIATE = 5, 8, 256, 128
UNQUANTIZED = ops.LayerOptions(precision="unquantized")
UNQUANTIZED_TOLERANCE = 6e-3  # Two roundings to BF16. FP8 inputs would make 4e-2.
V3 = ops.Router(3, "sigmoid", True, 2.5, router_groups=4, router_top_groups=2)


@pytest.fixture(params=["quantized", "unquantized"])
def options(request, device):
    if (
        request.param == "unquantized"
        and device.type == "cuda"
        and torch.cuda.get_device_capability() != (9, 0)
    ):
        pytest.skip("one launch needs a Hopper GPU")
    return ops.LayerOptions(precision=request.param)


@pytest.fixture
def operands(device):
    input = random_rows(TOKENS, HIDDEN, device=device)
    logits = torch.randn(TOKENS, EXPERTS + 3).to(device)[:, :EXPERTS]
    return input, logits, random_experts(EXPERTS, HIDDEN, INTERMEDIATE, device)


def deepseek_v3_routing(logits, bias):
    scores = logits.sigmoid()
    groups = (scores + bias).unflatten(1, (4, -1))
    left_out = groups.topk(2).values.sum(-1).topk(2, largest=False).indices
    keys = groups.scatter(1, left_out[..., None].expand(-1, -1, 2), -torch.inf)
    ids = keys.flatten(1).topk(3).indices
    weights = scores.gather(1, ids)
    return ids, 2.5 * weights / weights.sum(-1, keepdim=True)


def test_it_is_the_routed_layer_of_its_choices(operands, options, device):
    input, logits, experts = operands
    bias = (torch.randn(EXPERTS) / 4).to(device)
    expected_ids, expected_weights = deepseek_v3_routing(logits, bias)
    ids, weights = torch.empty_like(expected_ids), torch.empty_like(expected_weights)
    output = ops.scored_layer(
        input,
        logits,
        V3,
        *experts,
        options,
        router_bias=bias,
        chosen_ids=ids,
        chosen_weights=weights,
    )
    assert torch.equal(ids, expected_ids)
    assert_rows_close(weights, expected_weights, 1e-6)
    assert_same_bits(output, ops.routed_layer(input, ids, weights, *experts, options))


def test_unquantized_it_is_near_fp64(operands, options):
    input, logits, (w13, w2) = operands
    weights, ids = logits.cpu().double().topk(2)
    up, down = (reference.dequantize(w.data, w.scales, 128)[ids] for w in (w13, w2))
    gate_up = torch.einsum("tsnk,tk->tsn", up, input.cpu().double())
    products = torch.einsum("tsnk,tsk->tsn", down, reference.activate(gate_up, options))
    expected = (weights.softmax(-1)[..., None] * products).sum(1)
    output = ops.scored_layer(input, logits, ops.Router(2, renormalize=True), w13, w2, options)
    assert_rows_close(output, expected, UNQUANTIZED_TOLERANCE if options == UNQUANTIZED else 0.07)


def test_it_compiles_and_hands_back_its_choices(operands, options):
    input, logits, experts = operands

    def layer(input, logits):
        ids = torch.empty(TOKENS, 3, dtype=torch.int32, device=input.device)
        return ops.scored_layer(input, logits, V3, *experts, options, chosen_ids=ids), ids

    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for actual, expected in zip(compiled(input, logits), layer(input, logits), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"router": (2, "softmax")}, "router"),
        ({"router": ops.Router(2, "tanh")}, "scoring"),
        ({"router": ops.Router(9)}, "router_experts"),
        ({"router_logits": torch.zeros(TOKENS - 1, EXPERTS)}, "router_logits"),
        ({"router_bias": torch.zeros(EXPERTS - 1)}, "router_bias"),
        ({"router_bias": torch.zeros(EXPERTS).bfloat16()}, "router_bias"),
        ({"is_padding": torch.zeros(TOKENS)}, "is_padding"),
        ({"is_padding": torch.zeros(TOKENS - 1).bool()}, "is_padding"),
        ({"chosen_ids": torch.zeros(TOKENS, 2).int()}, "chosen_ids"),
        ({"chosen_weights": torch.zeros(TOKENS, 3).half()}, "router_weight_type"),
        ({"options": ops.LayerOptions(precision="high")}, "precision"),
    ],
)
def test_a_bad_argument_is_named(changes, words):
    w13, w2 = random_experts(EXPERTS, HIDDEN, INTERMEDIATE, "cpu")
    arguments = {"router_logits": torch.zeros(TOKENS, EXPERTS), "router": V3, "w13": w13, "w2": w2}
    with pytest.raises(MoegemmError, match=words):
        ops.scored_layer(random_rows(TOKENS, HIDDEN), **arguments | changes)
