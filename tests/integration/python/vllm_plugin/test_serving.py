"""`vllm serve` with moegemm is as near a 16-bit model as it is with vLLM's own kernels."""

from contextlib import ExitStack
from functools import partial

import pytest
import servers
import torch
from seeded_models import LAYERS, VOCABULARY, write_model
from seeded_muse_spark import write_muse_spark

OPTIONS = {
    "v4": ["--quantization", "deepseek_v4_fp8"],  # Which V4's own model type implies.
    "gpt-oss": [],
    "fp8-channel": [],
    "nvfp4": [],
    "muse-spark": [],
}
OF_ALL_SERVERS = {"muse-spark": ["--language-model-only"]}
OF_STOCK = {"muse-spark": ["--moe-backend", "marlin"]}  # It refuses Humming, which vLLM prefers.
SMALL = "--max-model-len 512 --max-num-seqs 16 --kv-cache-memory-bytes 100000000"
PROMPTS, PROMPT_TOKENS, NEW_TOKENS = 64, 256, 32
NOISE = 1.1  # V4's power-of-two scales add 6 to 7% to Humming's error. The rest is chance.


class Server(servers.Server):
    def __init__(self, stack, model, log, switch, *options):
        words = [
            *("vllm.entrypoints.cli.main", "serve", model, "--skip-tokenizer-init"),
            *("--no-enable-prefix-caching", "--gpu-memory-utilization", "0.02"),
            *SMALL.split(),
            *options,
        ]
        variables = {"MOEGEMM_VLLM": switch}
        super().__init__(stack, log, "Application startup complete", words, variables)

    def complete(self, prompts, new_tokens):
        body = {"prompt": prompts, "max_tokens": new_tokens, "temperature": 0, "ignore_eos": True}
        body |= {"logprobs": 0, "prompt_logprobs": 0}
        body |= {"return_token_ids": True, "return_tokens_as_token_ids": True}
        return self.post("v1/completions", body)["choices"]


def logprobs(prompt, choice):
    entries = zip(prompt[1:], choice["prompt_logprobs"][1:], strict=True)
    given = [entry[str(token)]["logprob"] for token, entry in entries]
    return given + choice["logprobs"]["token_logprobs"]


def distance(server, exact, prompts):
    """The mean, over the prompts' tokens and those that `server` decodes."""
    choices = server.complete(prompts[:1], NEW_TOKENS) + server.complete(prompts[1:], NEW_TOKENS)
    texts = [prompt + choice["token_ids"] for prompt, choice in zip(prompts, choices, strict=True)]
    actual = torch.tensor(list(map(logprobs, prompts, choices)))
    expected = torch.tensor(list(map(logprobs, texts, exact.complete(texts, 1))))[:, :-1]
    return float((actual - expected).abs().mean())


@pytest.mark.parametrize("name", OPTIONS)
def test_logprobs_are_as_near_16_bits_as_stocks(name, cuda, tmp_path):
    quantized, plain = tmp_path / "quantized", tmp_path / "plain"
    write = write_muse_spark if name == "muse-spark" else partial(write_model, name=name)
    write(quantized, is_quantized=True)
    write(plain, is_quantized=False)
    common = OF_ALL_SERVERS.get(name, [])
    options, stock_options = [*common, *OPTIONS[name]], OF_STOCK.get(name, [])
    prompts = torch.randint(2, VOCABULARY, (PROMPTS, PROMPT_TOKENS)).tolist()
    with ExitStack() as stack:
        ours = Server(stack, quantized, tmp_path / "ours.log", "require", *options)
        stock = Server(stack, quantized, tmp_path / "stock.log", "0", *options, *stock_options)
        exact = Server(stack, plain, tmp_path / "exact.log", "0", *common, "--enforce-eager")
        distances = [distance(server, exact, prompts) for server in (ours, stock)]
    print(f"{name}: moegemm is {distances[0]:.4f} from 16 bits, and stock {distances[1]:.4f}")
    assert f"moegemm runs {LAYERS} of {LAYERS} expert layers" in ours.log.read_text()
    assert 0 < distances[0] <= NOISE * distances[1]
