"""Two processes, through vLLM's own parallel code on the CPU, give what one gives."""

import os
import subprocess
import sys

import pytest
import torch
from decoding import batch
from reference import assert_rows_close
from vllm import distributed
from vllm.config import set_current_vllm_config
from vllm.distributed.device_communicators.cpu_communicator import CpuCommunicator
from vllm.plugins import load_general_plugins
from vllm.v1.worker.workspace import init_workspace_manager
from vllm_layers import EVERY_KIND, TOKENS, loaded

MODES = {
    "tensor": {"tensor_parallel_size": 2},
    "expert": {"tensor_parallel_size": 2, "enable_expert_parallel": True},
    "data": {"data_parallel_size": 2},
    "data and expert": {"data_parallel_size": 2, "enable_expert_parallel": True},
}
# Each is a kind and an intermediate size. Those from the fourth on do not halve into whole
# groups, or into multiples of 32.
LAYERS = [
    ("fp8-block-ue8m0", 256),
    ("fp8-block-ue8m0", 384),
    ("v4", 256),
    ("v4", 96),
    ("gpt-oss", 160),
    ("modelopt-nvfp4", 96),
    ("compressed-uint4", 192),
    ("gptq", 384),
]
# Scales that are powers of two give the same values in any grouping, so only BF16 sums differ.
# gpt-oss's are exact, and a rank's groups begin elsewhere.
TOLERANCES = {"fp8-block-ue8m0": 0.01, "v4": 0.01, "gpt-oss": 0.06}
TOLERANCES |= dict.fromkeys(("modelopt-nvfp4", "compressed-uint4", "gptq"), 0.01)


def run_layers(engine, rows=slice(None)):
    outputs = []
    for name, size in LAYERS:
        layer, _ = loaded(
            EVERY_KIND[name]._replace(engine=EVERY_KIND[name].engine | engine),
            intermediate_size=size,
        )
        torch.manual_seed(0)
        outputs.append(layer(*(tensor[rows] for tensor in batch(layer))))
    return outputs


def rows_of(mode, rank):
    """Data-parallel ranks have tokens of their own, and not equally many."""
    return (slice(4), slice(4, TOKENS))[rank] if "data" in mode else slice(None)


def all_gatherv(self, tensors, dim=0, sizes=None):
    parts = [None] * self.world_size
    torch.distributed.all_gather_object(parts, tensors, self.cpu_group)
    return [torch.cat(pieces, dim) for pieces in zip(*parts, strict=True)]


def reduce_scatterv(self, tensor, dim=0, sizes=None):
    return self.all_reduce(tensor).split(list(sizes), dim)[self.rank_in_group]


def run_rank(world, rank, folder):
    # vLLM has these two collectives only for GPUs.
    CpuCommunicator.all_gatherv, CpuCommunicator.reduce_scatterv = all_gatherv, reduce_scatterv
    load_general_plugins()
    init_workspace_manager(torch.device("cpu"))
    torch.compiler.set_stance("force_eager")
    results = {}
    for mode, engine in (MODES if world > 1 else {"one": {}}).items():
        if "data" in mode:
            engine = engine | {"data_parallel_rank": rank}
        store = f"file://{folder}/{mode.replace(' ', '-')}"
        torch.distributed.init_process_group("gloo", store, world_size=world, rank=rank)
        with set_current_vllm_config(EVERY_KIND["fp8-block"]._replace(engine=engine).config()):
            shards = engine.get("tensor_parallel_size", 1)
            distributed.init_distributed_environment(shards, rank % shards, store, rank, "gloo")
            distributed.initialize_model_parallel(shards)
        results[mode] = run_layers(engine, rows_of(mode, rank))
        distributed.destroy_model_parallel()
        distributed.destroy_distributed_environment()
    torch.save(results, f"{folder}/{rank}-of-{world}.pt")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, places = tmp_path_factory.mktemp("ranks"), [(1, 0), (2, 0), (2, 1)]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "VLLM_TARGET_DEVICE": "cpu",
        "CUDA_VISIBLE_DEVICES": "",
    }
    processes = [
        subprocess.Popen([sys.executable, __file__, str(world), str(rank), folder], env=environment)
        for world, rank in places
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}-of-{world}.pt") for world, rank in places]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("index", range(len(LAYERS)), ids=map(str, LAYERS))
def test_two_ranks_equal_one(mode, index, results):
    alone, *ranks = results
    for rank, outputs in enumerate(ranks):
        expected = alone["one"][index][rows_of(mode, rank)]
        assert_rows_close(outputs[mode][index], expected, TOLERANCES[LAYERS[index][0]])


if __name__ == "__main__":
    with torch.no_grad():
        run_rank(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
