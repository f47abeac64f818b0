"""Two processes, through SGLang's own parallel code on the CPU, give what the whole layer does."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import producers
import pytest
import torch
from models import EXPERTS_TOLERANCE, experts_of
from reference import LAYER_TOLERANCE, assert_rows_close, random_routing, random_rows
from sglang.srt.distributed import tensor_model_parallel_all_reduce
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang_layers import ALL_KINDS, EXPERTS, FP8_INPUTS, KINDS, TOP_K, Block
from sglang_server import load_model, server

from moegemm.ops import LayerOptions

MODES = {"tensor": {}, "expert": {"ep_size": 2}}
SHARED = {"num_experts": EXPERTS + 1, "top_k": TOP_K + 1, "num_fused_shared_experts": 1}
# Only BF16 sums differ from one rank's, but for INT8: each rank has its own scale per token.
TOLERANCES = {
    **dict.fromkeys(["fp8-block", "fp8-tensor", "fp8-online", "modelopt", "refined"], 0.01),
    **dict.fromkeys(["compressed-channel", "v4", "kimi-k3", "shared"], 0.01),
    **dict.fromkeys(["compressed-nvfp4", "mxfp8", "int4-channel", "uint4-fp16-i192"], 0.01),
    **dict.fromkeys(["awq-i192", "gptq", "gptq-channel", "gptq-zero-points"], 0.01),
    "compressed-int8": LAYER_TOLERANCE,
}


def run_layer(name, mode):
    """Returns its output, and what that should be."""
    torch.manual_seed(0)
    kind, arguments = ALL_KINDS.get(name, KINDS["fp8-block"]), {"intermediate_size": 256}
    if name in ("refined", "uint4-fp16-i192", "awq-i192", "gptq"):  # Half of it is no whole blocks.
        arguments = {"intermediate_size": 384}
    if name == "refined":
        kind = kind._replace(options=LayerOptions(input_group=64 if mode == "tensor" else 128))
    block = Block(kind, reduce_results=True, **arguments | (SHARED if name == "shared" else {}))
    input, routing = block.loaded().batch()
    if name != "shared":
        return block.experts(input, routing), block.expected(input, routing)
    routing.topk_ids[:, -1] = EXPERTS
    expected = block.expected(input, routing)
    routing.topk_weights[:, -1] /= block.experts.moe_ep_size  # Each of those ranks has a copy.
    return block.experts(input, routing), expected


def run_gpt_oss(runner, stock):
    """Its 96 columns are three MXFP4 groups, and its loader cuts them itself."""
    torch.manual_seed(0)
    name, experts = next(iter(experts_of(stock).items()))
    input, (ids, weights) = random_rows(9, 256), random_routing(9, EXPERTS, TOP_K)
    with runner.model_context():
        output = runner.model.get_submodule(name)(input, StandardTopKOutput(weights, ids, None))
    return tensor_model_parallel_all_reduce(output), experts(input, ids, weights.bfloat16())


def run_reordered(mode):
    """Returns why it is declined, where ranks cut w2."""
    if mode == "expert":
        return run_layer("gptq-desc-act", mode)
    with mock.patch.dict(os.environ, MOEGEMM_SGLANG="require"), pytest.raises(RuntimeError) as stop:
        Block(ALL_KINDS["gptq-desc-act"])
    return str(stop.value)


def run_rank(rank, folder):
    torch.manual_seed(0)
    stock, results = producers.write_gpt_oss(model := folder / f"gpt-oss-{rank}"), {}
    for mode, arguments in MODES.items():
        with server(folder / mode, rank, model, tp_size=2, **arguments, **FP8_INPUTS) as settings:
            results[mode] = {name: run_layer(name, mode) for name in TOLERANCES}
            results[mode]["reordered"] = run_reordered(mode)
            results[mode]["gpt-oss"] = run_gpt_oss(load_model(settings), stock)
    torch.save(results, folder / f"{rank}.pt")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for mode in MODES:
        (folder / mode).mkdir()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
    ranks = [subprocess.Popen([sys.executable, __file__, r, folder], env=environment) for r in "01"]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*TOLERANCES, "gpt-oss"])
def test_two_ranks_give_the_whole_layer(name, mode, results):
    for rank in results:
        assert_rows_close(*rank[mode][name], TOLERANCES.get(name, EXPERTS_TOLERANCE))


def test_ranks_may_share_out_reordered_experts_but_not_cut_them(results):
    for rank in results:
        assert_rows_close(*rank["expert"]["reordered"], 0.01)
        assert "share of w2 has groups of unequal size" in rank["tensor"]["reordered"]


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), Path(sys.argv[2]))
