"""What SGLang's scheduler sets up before it builds a model."""

from pathlib import Path
from typing import Any

from sglang.srt import runtime_context
from sglang.srt.distributed import parallel_state
from sglang.srt.layers.moe import initialize_moe_config
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import ServerArgs


def start_rank(folder: Path, rank: int = 0, model_path: object = "dummy", **arguments: Any) -> Any:
    """The ranks meet in `folder`. Returns their ServerArgs."""
    load_plugins()
    settings = ServerArgs(model_path=str(model_path), **arguments)
    runtime_context.reset_context()
    ranks = runtime_context.SpawnRanks(world_rank=rank, gpu_id=0)
    runtime_context.publish(settings, role="scheduler", ranks=ranks)
    initialize_moe_config()
    store = (folder / "store").as_uri()
    parallel_state.init_distributed_environment(settings.tp_size, rank, store, 0, "gloo")
    parallel_state.initialize_model_parallel()
    return settings
