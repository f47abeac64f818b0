"""The benchmark's command line. It is checked before a runtime is imported, which takes a while."""

import argparse
import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from .presets import PRESETS, QUANTIZATIONS
from .runtime import OURS
from .sglang import backends as sglang
from .vllm import backends as vllm

RUNTIMES = {"vllm": vllm, "sglang": sglang}
_PEERS = {name: [b for b in each.BACKENDS if b != OURS] for name, each in RUNTIMES.items()}


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _model(text: str) -> str | Path:
    """A preset's name, or the folder of a config.json."""
    if text.lower() in PRESETS:
        return text.lower()
    config = Path(text) / "config.json" if Path(text).is_dir() else Path(text)
    if config.name != "config.json" or not config.is_file():
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a file named config.json, its folder, nor one of"
            f" {', '.join(PRESETS)}"
        )
    return config.parent


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m moegemm.bench",
        description="Times a runtime's MoE layer from logits to output, on moegemm and on each"
        " backend that runs it.",
    )
    add = parser.add_argument
    add("model", type=_model, help=f"a config.json, or one of {', '.join(PRESETS)}")
    add("--runtime", type=str.lower, choices=RUNTIMES, default="vllm")
    add("--weights", type=str.lower, choices=QUANTIZATIONS, help="in place of a preset's own")
    add("--quantization", metavar="METHOD", help="vLLM's, for a config.json of 16-bit weights")
    add("--fp8-inputs", action="store_true", help="ask moegemm for them in place of 16 bits")
    add("--config", default="", metavar="PINS", help="for moegemm's GEMMs, such as family=mma")
    add("--shared-expert", action="store_true", help="add one, as wide as the others")
    ranks = parser.add_mutually_exclusive_group().add_argument
    ranks("--tp", type=_positive, default=1, help="time one of so many tensor-parallel ranks")
    ranks("--ep", type=_positive, default=1, help="time one of so many expert-parallel ranks")
    add("--tokens", type=_positive, nargs="+", default=[2**power for power in range(14)])
    add("--skew", type=float, default=0, help="the deviation of a bias on each expert's logit")
    peers = "; ".join(f"{name} has {', '.join(names)}" for name, names in _PEERS.items())
    add("--backends", type=str.lower, nargs="+", metavar="NAME", help=peers)
    add("--chart", type=Path, metavar="FILE", help="a .png, .svg or .pdf file; needs matplotlib")
    return parser


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(words)
    is_preset, chart = options.model in PRESETS, options.chart
    peers = _PEERS[options.runtime]
    options.backends = options.backends or peers
    if is_preset:
        options.weights = options.weights or PRESETS[options.model].quantization
    faults = {
        "--weights is for a preset; a config.json says its own": options.weights and not is_preset,
        "--quantization is for a config.json; a preset takes --weights": options.quantization
        and is_preset,
        "--shared-expert is for a preset with fp8-block weights, and without --ep": (
            options.shared_expert and (options.weights != "fp8-block" or options.ep > 1)
        ),
        f"--backends names one that is not among {', '.join(peers)}": (
            not set(options.backends) <= set(peers)
        ),
        "--runtime sglang takes a preset, and no --ep": (
            options.runtime == "sglang" and (not is_preset or options.ep > 1)
        ),
        "--runtime sglang takes no nvfp4, int4 or mxfp8 weights": (
            options.runtime == "sglang" and options.weights in ("nvfp4", "int4", "mxfp8")
        ),
        "--skew is not a finite number": not math.isfinite(options.skew),
        "--chart needs matplotlib, which is not installed": chart and not find_spec("matplotlib"),
        "--chart names no .png, .svg or .pdf file": chart
        and chart.suffix.lower() not in (".png", ".svg", ".pdf"),
        "--chart's folder does not exist": chart and not chart.parent.is_dir(),
        f"{options.runtime} is not installed": not find_spec(options.runtime),
    }
    for fault, is_present in faults.items():
        if is_present:
            parser.error(fault)
    return options
