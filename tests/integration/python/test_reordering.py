"""INT4 whose `g_idx` scatters its groups: sorted by `checkpoints`, and run by the ops."""

from itertools import accumulate

import pytest
import torch
from reference import (
    activate,
    assert_same_bits,
    assert_same_bytes,
    nibbles,
    random_routing,
    random_rows,
)

from moegemm import MoegemmError, ops
from moegemm.checkpoints import DeclinedError, Order, sorting_orders

EXPERTS, HIDDEN, INTERMEDIATE, GROUP, TOKENS = 3, 256, 160, 64, 20  # w2's last group is short.
FP32_DISTANCE = 0.007
OPTIONS = ops.LayerOptions(
    intermediate=INTERMEDIATE,
    precision="fastest",
    weight_type="uint4",
    weight_scale_type="bf16",
    weight_block_k=GROUP,
)


def random_groups(k):
    return torch.stack([torch.randperm(k, dtype=torch.int32) // GROUP for _ in range(EXPERTS)])


def random_matrices(n, groups):
    """Returns the tensors of `pack_int4`, and what they stand for with these groups."""
    k, count = groups.shape[1], int(groups.max()) + 1
    values, zero_points = (
        torch.randint(256, (EXPERTS, *shape), dtype=torch.uint8)
        for shape in ((n, k // 2), (n // 2, count))
    )
    scales = ((0.5 + torch.rand(EXPERTS, n, count)) / (5 * k**0.5)).bfloat16()
    index = groups.long()[:, None].expand(-1, n, -1)
    levels = nibbles(values) - nibbles(zero_points.mT).mT.gather(2, index)
    return (values, scales, zero_points), levels.double() * scales.double().gather(2, index)


def random_layer(device, gate_order="stacked"):
    """Returns the weights and options of a layer, and a function for one expert in FP64."""
    options = OPTIONS._replace(gate_order=gate_order)
    groups13, groups2 = random_groups(HIDDEN), random_groups(INTERMEDIATE)
    parts13, w13 = random_matrices(options.w13_parts * INTERMEDIATE, groups13)
    parts2, w2 = random_matrices(HIDDEN, groups2)
    orders = sorting_orders(groups13[:, None].to(device), groups2.to(device), GROUP, gate_order)
    packed13, packed2 = (
        order.pack(*(part.to(device) for part in parts), group=GROUP)
        for order, parts in zip(orders, (parts13, parts2), strict=True)
    )

    def expert(index, rows):
        return activate(rows.cpu().double() @ w13[index].T, options) @ w2[index].T

    weights = ops.Weights(packed13, input_order=orders[0].cols), ops.Weights(packed2)
    return (*weights, options), expert


def assert_near(output, expected):
    assert (output.cpu() - expected).norm() < FP32_DISTANCE * expected.norm()


@pytest.mark.parametrize("gate_order", ["stacked", "alternating", "none"])
def test_each_form_of_layer_is_near_fp64(gate_order, device):
    layer, expert = random_layer(device, gate_order)
    input = random_rows(TOKENS, HIDDEN, device=device)

    def summed(rows, ids, shares):
        return sum((shares * (ids == e)).sum(1, True) * expert(e, rows) for e in range(EXPERTS))

    ids, shares = random_routing(TOKENS, EXPERTS, 2)
    output = ops.routed_layer(input, ids.to(device), shares.to(device), *layer)
    assert_near(output, summed(input, ids, shares))

    for tokens in (1, TOKENS):  # Dispatch routes the first itself.
        logits = torch.randn(tokens, EXPERTS)
        output = ops.scored_layer(input[:tokens], logits.to(device), ops.Router(2), *layer)
        shares, ids = logits.softmax(1).topk(2)
        assert_near(output, summed(input[:tokens], ids, shares))

    counts = torch.tensor([3, 0, TOKENS], dtype=torch.int32, device=device)
    output = ops.masked_layer(input.repeat(EXPERTS, 1, 1), counts, *layer)
    assert_near(output[2], expert(2, input))


def test_a_compiled_call_equals_an_eager_one(device):
    layer, _ = random_layer(device)
    inputs = random_rows(TOKENS, HIDDEN, device=device), *random_routing(TOKENS, EXPERTS, 2, device)

    def run(*inputs):
        return ops.routed_layer(*inputs, *layer)

    assert_same_bits(torch.compile(run, fullgraph=True, backend="aot_eager")(*inputs), run(*inputs))


def random_w13(device):
    groups = random_groups(HIDDEN)
    order, _ = sorting_orders(groups[:, None], random_groups(INTERMEDIATE), GROUP)
    parts, _ = random_matrices(2 * INTERMEDIATE, groups)
    return order, [part.to(device) for part in parts]


def test_undoing_the_order_gives_back_the_checkpoint(device):
    order, stored = random_w13(device)
    packed = order.pack(*stored, group=GROUP)
    parts = ops.unpack_int4(packed, 2 * INTERMEDIATE, HIDDEN, group=GROUP, has_zero_points=True)
    assert not any(map(torch.equal, parts, stored))
    order.undo(*parts)
    for pair in zip(parts, stored, strict=True):
        assert_same_bytes(*pair)


def test_sorting_needs_room_for_one_expert_twice():
    order, stored = random_w13("cpu")
    order = Order(*(places.repeat(8, 1) for places in order))
    stored = [part.repeat(8, 1, 1) for part in stored]
    with torch.profiler.profile(profile_memory=True) as profile:
        packed = order.pack(*stored, group=GROUP)
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    peak = max(accumulate(event.self_cpu_memory_usage for event in events))
    assert packed.nbytes <= peak <= packed.nbytes + 2 * packed[0].nbytes


def test_an_order_refuses_weights_of_another_shape():
    order, (values, scales, _) = random_w13("cpu")
    with pytest.raises(MoegemmError, match=r"\[3, 160, 128\]; this order is for \[3, 320, 128\]"):
        order.pack(values[:, :INTERMEDIATE], scales, group=GROUP)


def test_groups_that_cannot_be_sorted_are_declined():
    gate, up, down = random_groups(HIDDEN), random_groups(HIDDEN), random_groups(HIDDEN)
    with pytest.raises(DeclinedError, match="gate and up have different g_idx"):
        sorting_orders(torch.stack([gate, up], 1), down, GROUP)
    with pytest.raises(DeclinedError, match="does not give each group 64 columns"):
        sorting_orders(gate[:, None], down[:, : HIDDEN // 2], GROUP)  # As one of two ranks has it.


def test_a_mistake_in_the_order_is_named():
    (w13, w2, options), _ = random_layer("cpu")
    inputs, order = (random_rows(TOKENS, HIDDEN), *random_routing(TOKENS, EXPERTS, 2)), w13[-1]
    mistakes = {
        "w13.input_order has type torch.int64": (w13._replace(input_order=order.long()), w2),
        r"has shape \[256\]; expected: \[3, 256\]": (w13._replace(input_order=order[0]), w2),
        "w2 has an input_order": (w13, w2._replace(input_order=order)),
    }
    for message, weights in mistakes.items():
        with pytest.raises(MoegemmError, match=message):
            ops.routed_layer(*inputs, *weights, options)
