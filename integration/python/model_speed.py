"""Prints eager tokens per second of a few random layers of Qwen3-30B-A3B in transformers.

The stock implementations run the BF16 experts, and moegemm runs them quantized.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel, Qwen3MoeConfig

import moegemm

STOCK = ("eager", "grouped_mm", "batched_mm")
VOCABULARY = 1024  # Small, so that the layers are what is timed.
NEW_TOKENS = 32
ROUNDS = 5


def seconds(call: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        call().sum().item()  # Waits for the GPU.
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def prefill(model: PreTrainedModel, tokens: int) -> float:
    ids = torch.randint(VOCABULARY, (1, tokens), device=model.device)
    return tokens / seconds(lambda: model(ids, logits_to_keep=1).logits)


def decode(model: PreTrainedModel, batch: int) -> float:
    """A plain loop, since `generate` may switch the implementation for its decode steps."""

    def steps() -> torch.Tensor:
        ids, cache = torch.randint(VOCABULARY, (batch, 1), device=model.device), None
        for _ in range(NEW_TOKENS):
            output = model(ids, past_key_values=cache)
            ids, cache = output.logits.argmax(dim=-1), output.past_key_values
        return ids

    return batch * NEW_TOKENS / seconds(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--experts", type=int, default=128)
    parser.add_argument("--prefill", type=int, nargs="*", default=[4096], metavar="TOKENS")
    parser.add_argument("--decode", type=int, nargs="*", default=[1, 64], metavar="BATCH")
    options = parser.parse_args()

    config = Qwen3MoeConfig(
        vocab_size=VOCABULARY,
        num_hidden_layers=options.layers,
        hidden_size=2048,
        num_attention_heads=32,
        num_key_value_heads=4,
        head_dim=128,
        moe_intermediate_size=768,
        num_experts=options.experts,
        num_experts_per_tok=min(8, options.experts),
        norm_topk_prob=True,
    )
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    runs: list[tuple[Callable[[PreTrainedModel, int], float], int]] = [
        *((prefill, tokens) for tokens in options.prefill),
        *((decode, batch) for batch in options.decode),
    ]
    for name in (*STOCK, "moegemm"):
        if name == "moegemm":
            moegemm.quantize_experts(model)
        model.set_experts_implementation(name)
        for measure, size in runs:
            try:
                result = f"{measure(model, size):.0f} tokens/s"
            except torch.OutOfMemoryError:  # batched_mm copies an expert for each token and slot.
                result = "out of memory"
            print(f"{name}\t{measure.__name__} {size}\t{result}", flush=True)


if __name__ == "__main__":
    main()
