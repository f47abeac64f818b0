"""Prints a model's perplexity on a text with moegemm's experts, beside a reference.

A BF16 model is quantized by `moegemm.quantize_experts`, and the reference is the model before that.
With --scheme, llm-compressor quantizes and saves it, and the reference is its own simulation.
A quantized checkpoint runs as it is, and has no reference.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

import moegemm

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ALLOWED_GAP = 0.005  # From llm-compressor's simulation.


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the hub, or a folder")
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, default=2048, help="in each input")
    parser.add_argument("--inputs", type=int, default=1, help="cut from the text's start")
    parser.add_argument(
        "--scheme", choices=["FP8_BLOCK", "FP8_DYNAMIC", "W8A8", "W4A16", "NVFP4A16"]
    )
    options = parser.parse_args()
    if options.tokens < 2 or options.inputs < 1:
        parser.error("--tokens must be at least 2, and --inputs at least 1")
    if not options.text.is_file():
        parser.error(f"{options.text} is no file")
    return options


def load(name: str, **settings: str) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.bfloat16, device_map=DEVICE, **settings
    )


def report(name: str, model: PreTrainedModel, inputs: list[Tensor]) -> float:
    with torch.no_grad():
        losses = [
            torch.nn.functional.cross_entropy(
                model(ids[None]).logits[0, :-1].float(), ids[1:], reduction="none"
            )
            for ids in inputs
        ]
    perplexity = math.exp(torch.cat(losses).mean())
    print(f"{name}: {perplexity:.3f} over {sum(map(len, inputs))} tokens, on {DEVICE}", flush=True)
    return perplexity


def scale_by_token(model: PreTrainedModel) -> None:
    """compressed-tensors 0.20 gives all rows of a 2-D input one scale, and experts' are 2-D."""
    for name, module in model.named_modules():
        if ".experts." in name and isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, inputs: inputs[0][None])
            module.register_forward_hook(lambda _, __, output: output[0])


def simulate(name: str, tokenizer: Any, scheme: str, inputs: list[Tensor], folder: str) -> float:
    """Saves llm-compressor's checkpoint in `folder`, and returns its perplexity."""
    from llmcompressor import oneshot
    from llmcompressor.modifiers import quantization

    model = load(name)
    left_alone = ["lm_head", "re:.*router.*", r"re:.*\.gate$"]
    recipe = quantization.QuantizationModifier(targets="Linear", scheme=scheme, ignore=left_alone)
    oneshot(model=model, processor=tokenizer, recipe=recipe)
    scale_by_token(model)
    perplexity = report(f"llm-compressor {scheme}", model, inputs)
    model.save_pretrained(folder)
    return perplexity


def main() -> None:
    options = parse_options()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    ids = tokenizer(options.text.read_text(), return_tensors="pt").input_ids[0].to(DEVICE)
    if len(ids) < 2:
        sys.exit(f"{options.text} has fewer than 2 tokens")
    inputs = list(ids.split(options.tokens)[: options.inputs])
    moegemm.register()

    if options.scheme:
        with tempfile.TemporaryDirectory() as folder:
            theirs = simulate(options.model, tokenizer, options.scheme, inputs, folder)
            ours = report("moegemm", load(folder, experts_implementation="moegemm"), inputs)
        if not abs(ours / theirs - 1) <= ALLOWED_GAP:
            sys.exit(f"they are {ours / theirs - 1:+.2%} apart, and {ALLOWED_GAP:.1%} is allowed")
    elif getattr(AutoConfig.from_pretrained(options.model), "quantization_config", None):
        report("moegemm", load(options.model, experts_implementation="moegemm"), inputs)
    else:
        model = load(options.model)
        report("stock BF16", model, inputs)
        moegemm.quantize_experts(model)
        report("moegemm FP8", model, inputs)


if __name__ == "__main__":
    main()
