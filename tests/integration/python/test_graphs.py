"""The ops under torch.compile and other tracers, on streams, and in CUDA graphs."""

import pytest
import reference
import torch
from reference import (
    assert_layer_close,
    assert_same_bits,
    random_experts,
    random_routing,
    random_rows,
)
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx

from moegemm import MoegemmError, ops

EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 4, 2, 256, 128
OPTIONS = ops.LayerOptions("clamped_silu", 1.0)


def batch(tokens: int, device: torch.device | str) -> tuple[torch.Tensor, ...]:
    input = random_rows(tokens, HIDDEN, device=device)
    return input, *random_routing(tokens, EXPERTS, TOP_K, device)


def every_op(device: torch.device | str):
    """Returns a function of a batch that passes it through each op."""
    w13, w2 = random_experts(EXPERTS, HIDDEN, INTERMEDIATE, device)

    def function(input, ids, weights):
        tokens = input.shape[0]
        routed = ops.routed_layer(input * 2, ids, weights, w13, w2, OPTIONS, expected_rows=tokens)
        counts = torch.full((EXPERTS,), tokens, dtype=torch.int32, device=input.device)
        masked = ops.masked_layer(routed.repeat(EXPERTS, 1, 1), counts, w13, w2)
        owners = ids[:, 0].int()
        return ops.grouped_gemm(*ops.quantize(masked[1]), *w13[:2], owners, layout="row_ids") * 2

    return function


def test_one_compiled_graph_serves_any_token_count(device):
    function = every_op(device)
    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    for tokens in (5, 9, 17, 40):
        inputs = batch(tokens, device)
        assert_same_bits(compiled(*inputs), function(*inputs))
    assert backend.frame_count == 2  # For the first count, and then for all.


def test_the_other_formats_compile(device):
    (w13, w2), _ = reference.random_packed_experts(EXPERTS, HIDDEN, INTERMEDIATE, device)
    options = ops.LayerOptions(input_group=64, intermediate=INTERMEDIATE)
    scale = torch.tensor(0.01, device=device)

    def function(input, ids, weights):
        routed = ops.routed_layer(input, ids, weights, w13, w2, options)
        rows = ops.quantize(routed, group=ops.PER_TENSOR, scale=scale)
        settings = {"layout": "row_ids", "n": 2 * INTERMEDIATE, "input_group": ops.PER_TENSOR}
        product = ops.grouped_gemm(*rows, w13.data, None, ids[:, 0].int(), **settings)
        return ops.quantize(product, dtype=torch.int8, group=ops.WHOLE)[0]

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for tokens in (5, 9):
        inputs = batch(tokens, device)
        assert_same_bits(compiled(*inputs), function(*inputs))


def test_a_compiled_layer_raises_the_librarys_message():
    input, ids, weights = batch(5, "cpu")
    compiled = torch.compile(ops.routed_layer, fullgraph=True, backend="aot_eager")
    with pytest.raises(MoegemmError, match="id_type"):
        compiled(input, ids.float(), weights, *random_experts(EXPERTS, HIDDEN, INTERMEDIATE, "cpu"))


def test_a_tracer_of_real_tensors_records_the_ops():
    function = every_op("cpu")
    traced = make_fx(function)(*batch(5, "cpu"))
    inputs = batch(5, "cpu")
    assert_same_bits(traced(*inputs), function(*inputs))


def test_the_ops_run_on_the_current_stream(cuda):
    function = every_op(cuda)
    input, ids, weights = batch(9, cuda)
    expected = function(input, ids, weights)
    late = torch.zeros_like(input)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # On any other stream, the ops would see the zeros.
        output = function(late.copy_(input), ids, weights)
    torch.cuda.synchronize()
    assert_same_bits(output, expected)


def test_a_cuda_graph_of_the_first_call_serves_any_routing(cuda):
    function = every_op(cuda)
    static = batch(33, cuda)
    ops.configure()  # Forgets every context and plan.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = function(*static)
    for _ in range(20):
        for old, new in zip(static, batch(33, cuda), strict=True):
            old.copy_(new)
        graph.replay()
        assert_same_bits(output, function(*static))


def test_the_compilers_cuda_graphs_serve(cuda):
    function = every_op(cuda)
    compiled = torch.compile(function, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        inputs = batch(9, cuda)
        assert_same_bits(compiled(*inputs), function(*inputs))


def test_an_sm_limit_reaches_the_context(cuda, request):
    request.addfinalizer(ops.configure)
    ops.configure(sm_limit=7)
    layer = (*batch(33, cuda), *random_experts(EXPERTS, HIDDEN, INTERMEDIATE, cuda))
    assert_layer_close(ops.routed_layer(*layer), reference.routed_layer(*layer))
    assert ops.devices.context(layer[0].device).describe().usable_sms == 7


def test_pins_reach_every_plan(cuda, request):
    request.addfinalizer(ops.configure)
    layer = (*batch(33, cuda), *random_experts(EXPERTS, HIDDEN, INTERMEDIATE, cuda))
    ops.configure(config="family=mma")
    assert_layer_close(ops.routed_layer(*layer), reference.routed_layer(*layer))
    ops.configure(config="family=wmma")
    with pytest.raises(MoegemmError, match="wmma"):
        ops.routed_layer(*layer)


def test_a_refused_sm_limit_leaves_the_pins(request):
    request.addfinalizer(ops.configure)
    with pytest.raises(MoegemmError, match="sm_limit"):
        ops.configure(sm_limit=-1, config="family=mma")
    assert ops.devices.pins(torch.device("cuda")) is None


def test_a_missing_tuning_cache_is_reported_at_once_and_leaves_the_sm_limit(request, tmp_path):
    request.addfinalizer(ops.configure)
    ops.configure(sm_limit=7)
    with pytest.warns(UserWarning, match=r"missing\.txt"):
        ops.configure(tuning=tmp_path / "missing.txt")
    assert (ops.devices._sm_limit, ops.devices._tuning) == (7, None)


def test_a_damaged_tuning_cache_is_reported_and_the_heuristics_serve(cuda, request, tmp_path):
    request.addfinalizer(ops.configure)
    (tmp_path / "damaged.txt").write_text("moegemm-tuning 1\n")
    ops.configure(tuning=tmp_path / "damaged.txt")
    layer = (*batch(33, cuda), *random_experts(EXPERTS, HIDDEN, INTERMEDIATE, cuda))
    with pytest.warns(UserWarning, match=r"damaged\.txt"):
        assert_layer_close(ops.routed_layer(*layer), reference.routed_layer(*layer))
