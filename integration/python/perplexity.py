"""Prints a BF16 model's perplexity on a text, before and after `moegemm.quantize_experts`."""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import moegemm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the hub, or a folder")
    parser.add_argument("text", type=Path)
    parser.add_argument(
        "--tokens", type=int, default=2048, help="of the text's start, as one input"
    )
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    ids = tokenizer(options.text.read_text(), return_tensors="pt").input_ids
    ids = ids[:, : options.tokens].to(device)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16).to(device)

    def report(name: str) -> None:
        with torch.no_grad():
            loss = torch.nn.functional.cross_entropy(model(ids).logits[0, :-1].float(), ids[0, 1:])
        print(f"{name}: {loss.exp():.3f} over {ids.numel()} tokens, on {device}", flush=True)

    report("stock BF16")
    moegemm.quantize_experts(model)
    report("moegemm FP8")


if __name__ == "__main__":
    main()
