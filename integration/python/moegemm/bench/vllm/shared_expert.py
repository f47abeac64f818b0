"""A rank's share of a shared expert in block FP8, which vLLM runs on a second stream."""

from typing import Any

import torch
from vllm.model_executor.models.qwen3_moe import Qwen3MoeMLP

from ...ops.quantizer import GROUP
from ..checkpoint import DOWN, GATE, UP, Checkpoint


def build(quant_config: Any, hidden: int, share: int) -> Any:
    if share % GROUP:
        raise ValueError(f"a rank's share of the shared expert, {share}, is not whole blocks")
    return Qwen3MoeMLP(hidden, share, "silu", quant_config, reduce_results=False)


def load(mlp: Any, checkpoint: Checkpoint, expert: int) -> None:
    parts: list[Any] = [checkpoint.projection(expert, shard)[:2] for shard in (GATE, UP, DOWN)]
    for name, gate, up, down in zip(("weight", "weight_scale_inv"), *parts, strict=True):
        w13, w2 = getattr(mlp.gate_up_proj, name).data, getattr(mlp.down_proj, name).data
        share = w2.shape[1]
        w13.copy_(torch.cat([gate[:share], up[:share]]))
        w2.copy_(down[:, :share])
    for linear in (mlp.gate_up_proj, mlp.down_proj):
        linear.quant_method.process_weights_after_loading(linear)
