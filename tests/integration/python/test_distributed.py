"""Two ranks each run their shard of a layer, and an all-reduce gives the whole."""

from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing
from reference import assert_rows_close, random_experts, random_routing, random_rows

from moegemm import ops
from moegemm.ops import Weights

RANKS = 2
TOKENS, EXPERTS, TOP_K, HIDDEN, INTERMEDIATE = 17, 6, 3, 256, 256
# Shards end at whole groups, so they quantize as the whole does. A few BF16 roundings differ.
TOLERANCE = 8e-3


def expert_parallel(rank, *layer):
    *batch, w13, w2 = layer
    local = [Weights(w.data.chunk(RANKS)[rank], w.scales.chunk(RANKS)[rank]) for w in (w13, w2)]
    return ops.routed_layer(*batch, *local, first_expert=rank * EXPERTS // RANKS)


def round_robin(rank, *layer):
    *batch, w13, w2 = layer
    local = [Weights(w.data[rank::RANKS].contiguous(), w.scales[rank::RANKS]) for w in (w13, w2)]
    ids = torch.arange(EXPERTS, dtype=torch.int32)
    return ops.routed_layer(
        *batch, *local, expert_map=(ids // RANKS).where(ids % RANKS == rank, -1)
    )


def tensor_parallel(rank, *layer):
    *batch, w13, w2 = layer
    rows = [t.unflatten(1, (2, RANKS, -1))[:, :, rank].flatten(1, 2) for t in w13[:2]]
    columns = [t.chunk(RANKS, dim=2)[rank].contiguous() for t in w2[:2]]
    return ops.routed_layer(*batch, Weights(*rows), Weights(*columns))


SHARDINGS = (expert_parallel, round_robin, tensor_parallel)


def make_layer() -> tuple:
    torch.manual_seed(1)
    batch = (random_rows(TOKENS, HIDDEN), *random_routing(TOKENS, EXPERTS, TOP_K))
    return *batch, *random_experts(EXPERTS, HIDDEN, INTERMEDIATE, "cpu")


def run_rank(rank: int, folder: Path) -> None:
    store = dist.FileStore(str(folder / "store"), RANKS)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=RANKS, timeout=timedelta(minutes=2)
    )
    for sharding in SHARDINGS:
        part = sharding(rank, *make_layer()).float()
        total = part.clone()
        dist.all_reduce(total)
        torch.save((part, total), folder / f"{sharding.__name__}-{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def results(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("ranks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(run_rank, (folder,), nprocs=RANKS)
    return folder


@pytest.mark.parametrize("sharding", SHARDINGS)
@pytest.mark.parametrize("rank", range(RANKS))
def test_shards_add_up_to_the_whole(sharding, rank, results):
    whole = ops.routed_layer(*make_layer()).float()
    part, total = torch.load(results / f"{sharding.__name__}-{rank}.pt")
    assert_rows_close(total, whole, TOLERANCE)
    assert (part - whole).norm() > 0.3 * whole.norm()
