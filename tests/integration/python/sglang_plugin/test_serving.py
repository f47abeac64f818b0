"""SGLang's server with moegemm is as near a 16-bit model as it is with SGLang's own kernels."""

from contextlib import ExitStack

import torch
import transformers
from seeded_models import LAYERS, VOCABULARY, write_model
from servers import Server

# These backends and sizes keep its start short.
OPTIONS = (
    "--skip-tokenizer-init --attention-backend triton --sampling-backend pytorch"
    " --disable-radix-cache --context-length 512 --max-total-tokens 16384"
    " --mem-fraction-static 0.8 --max-running-requests 32 --cuda-graph-max-bs-decode 32"
    " --disable-prefill-cuda-graph"
)
BATCHES = (1, 7, 32)  # The first two decode in one launch, and the last in stages.
PROMPT_TOKENS, NEW_TOKENS = 128, 48
NOISE = 1.1


def start(stack, model, switch):
    words = ["sglang.launch_server", "--model-path", model, *OPTIONS.split()]
    log = model.parent / f"server-{switch}.log"
    return Server(stack, log, "ready to roll", words, {"MOEGEMM_SGLANG": switch})


def errors(server, exact, prompts):
    """Of the logprobs of the prompts' tokens, and then of those that `server` decodes."""
    sampling = {"max_new_tokens": NEW_TOKENS, "temperature": 0, "ignore_eos": True}
    body = {"input_ids": prompts, "sampling_params": sampling}
    replies = server.post("generate", body | {"return_logprob": True, "logprob_start_len": 0})
    infos = [reply["meta_info"] for reply in replies]
    rows = [info["input_token_logprobs"] + info["output_token_logprobs"] for info in infos]
    texts = torch.tensor([[entry[1] for entry in row] for row in rows], device=exact.device)
    actual = torch.tensor([[entry[0] for entry in row[1:]] for row in rows])
    with torch.no_grad():
        expected = exact(texts).logits[:, :-1].log_softmax(-1).gather(2, texts[:, 1:, None])
    return (actual - expected[..., 0].cpu()).abs()


def test_logprobs_are_as_near_16_bits_as_stocks(cuda, tmp_path):
    write_model(quantized := tmp_path / "quantized", "fp8-block", is_quantized=True)
    with ExitStack() as stack:
        servers = [start(stack, quantized, switch) for switch in ("require", "0")]
        write_model(plain := tmp_path / "plain", "fp8-block", is_quantized=False)
        exact = transformers.AutoModelForCausalLM.from_pretrained(
            plain, dtype=torch.float32, experts_implementation="eager"
        ).to(cuda)
        batches = [torch.randint(2, VOCABULARY, (n, PROMPT_TOKENS)).tolist() for n in BATCHES]
        ours, stock = (torch.cat([errors(s, exact, batch) for batch in batches]) for s in servers)
    assert f"moegemm runs {LAYERS} of {LAYERS} expert layers" in servers[0].log.read_text()
    assert "moegemm runs" not in servers[1].log.read_text()
    parts = {"prefill": slice(PROMPT_TOKENS), "decode": slice(PROMPT_TOKENS, None)}
    means = {name: (ours[:, part].mean(), stock[:, part].mean()) for name, part in parts.items()}
    for name, (our_mean, stock_mean) in means.items():
        print(f"{name}: moegemm is {our_mean:.4f} from 16 bits, and stock {stock_mean:.4f}")
    assert all(0 < our_mean <= NOISE * stock_mean for our_mean, stock_mean in means.values())
