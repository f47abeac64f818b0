"""SGLang's server with moegemm is as near a 16-bit model as it is with SGLang's own kernels."""

import secrets
from contextlib import ExitStack

import pytest
import torch
import transformers
from seeded_models import LAYERS, VOCABULARY, write_model
from servers import Server

# These backends and sizes keep its start short.
OPTIONS = (
    "--skip-tokenizer-init --attention-backend triton --sampling-backend pytorch"
    " --disable-radix-cache --context-length 512 --max-total-tokens 16384"
    " --mem-fraction-static 0.8 --max-running-requests 32 --cuda-graph-max-bs-decode 32"
    " --cuda-graph-bs-prefill 128 1024 --random-seed 0"
)
BATCHES = (1, 7, 32)  # The first two decode in one launch, and prefill in a graph.
PROMPT_TOKENS, NEW_TOKENS = 128, 256
ADMIN_KEY = secrets.token_hex()
NOISE = 1.1


def start(stack, model, switch):
    words = ["sglang.launch_server", "--model-path", model, *OPTIONS.split()]
    words += ["--admin-api-key", ADMIN_KEY]
    log = model.parent / f"server-{switch}.log"
    return Server(stack, log, "ready to roll", words, {"MOEGEMM_SGLANG": switch})


def generate(server, prompts, new_tokens):
    """It samples, since a seeded model's likeliest tokens soon repeat."""
    sampling = {"max_new_tokens": new_tokens, "temperature": 1, "ignore_eos": True}
    body = {"input_ids": prompts, "sampling_params": sampling}
    replies = server.post("generate", body | {"return_logprob": True, "logprob_start_len": 0})
    return [reply["meta_info"] for reply in replies]


def assert_reloads(server, model, prompts):
    (before,) = generate(server, prompts, 1)
    body, key = {"model_path": str(model)}, f"Bearer {ADMIN_KEY}"
    assert server.post("update_weights_from_disk", body, Authorization=key)["success"]
    (after,) = generate(server, prompts, 1)
    assert after["input_token_logprobs"] == before["input_token_logprobs"]


def errors(server, exact, prompts):
    """Of the logprobs of the prompts' tokens, and then of those that `server` decodes."""
    infos = generate(server, prompts, NEW_TOKENS)
    rows = [info["input_token_logprobs"] + info["output_token_logprobs"] for info in infos]
    texts = torch.tensor([[entry[1] for entry in row] for row in rows], device=exact.device)
    actual = torch.tensor([[entry[0] for entry in row[1:]] for row in rows])
    with torch.no_grad():
        expected = exact(texts).logits[:, :-1].log_softmax(-1).gather(2, texts[:, 1:, None])
    return (actual - expected[..., 0].cpu()).abs()


@pytest.mark.parametrize("name", ["fp8-block", "gpt-oss"])
def test_logprobs_are_as_near_16_bits_as_stocks(name, cuda, tmp_path):
    write_model(quantized := tmp_path / "quantized", name, is_quantized=True)
    with ExitStack() as stack:
        servers = [start(stack, quantized, switch) for switch in ("require", "0")]
        write_model(plain := tmp_path / "plain", name, is_quantized=False)
        exact = transformers.AutoModelForCausalLM.from_pretrained(
            plain, dtype=torch.float32, experts_implementation="eager"
        ).to(cuda)
        batches = [torch.randint(2, VOCABULARY, (n, PROMPT_TOKENS)).tolist() for n in BATCHES]
        ours, stock = (torch.cat([errors(s, exact, batch) for batch in batches]) for s in servers)
        parts = {"prefill": slice(PROMPT_TOKENS), "decode": slice(PROMPT_TOKENS, None)}
        means = {key: (ours[:, part].mean(), stock[:, part].mean()) for key, part in parts.items()}
        for key, (our_mean, stock_mean) in means.items():
            print(f"{name}, {key}: moegemm is {our_mean:.4f} from exact, stock {stock_mean:.4f}")
        assert_reloads(servers[0], quantized, batches[0])
    assert f"moegemm runs {LAYERS} of {LAYERS} expert layers" in servers[0].log.read_text()
    assert "moegemm runs" not in servers[1].log.read_text()
    assert all(0 < our_mean <= NOISE * stock_mean for our_mean, stock_mean in means.values())
