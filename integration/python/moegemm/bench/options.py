"""The benchmark's command line. It is checked before vLLM is imported, which takes a while."""

import argparse
import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from .backends import BACKENDS, OURS
from .presets import PRESETS, QUANTIZATIONS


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
        description="Times vLLM's MoE layer from logits to output, on moegemm and on each backend"
        " that runs it.",
    )
    add, peers = parser.add_argument, [name for name in BACKENDS if name != OURS]
    add("model", type=_model, help=f"a config.json, or one of {', '.join(PRESETS)}")
    add("--weights", type=str.lower, choices=QUANTIZATIONS, help="in place of a preset's own")
    add("--quantization", metavar="METHOD", help="vLLM's, for a config.json of 16-bit weights")
    add("--fp8-inputs", action="store_true", help="ask moegemm for them, as gpt-oss needs")
    ranks = parser.add_mutually_exclusive_group().add_argument
    ranks("--tp", type=_positive, default=1, help="time one of so many tensor-parallel ranks")
    ranks("--ep", type=_positive, default=1, help="time one of so many expert-parallel ranks")
    add("--tokens", type=_positive, nargs="+", default=[2**power for power in range(14)])
    add("--skew", type=float, default=0, help="the deviation of a bias on each expert's logit")
    add("--backends", type=str.lower, nargs="+", choices=peers, default=peers, metavar="NAME",
        help=f"of {', '.join(peers)}")  # fmt: skip
    add("--chart", type=Path, metavar="FILE", help="a .png, .svg or .pdf file; needs matplotlib")
    return parser


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(words)
    is_preset, chart = options.model in PRESETS, options.chart
    faults = {
        "--weights is for a preset; a config.json says its own": options.weights and not is_preset,
        "--quantization is for a config.json; a preset takes --weights": options.quantization
        and is_preset,
        "--skew is not a finite number": not math.isfinite(options.skew),
        "--chart needs matplotlib, which is not installed": chart and not find_spec("matplotlib"),
        "--chart names no .png, .svg or .pdf file": chart
        and chart.suffix.lower() not in (".png", ".svg", ".pdf"),
        "--chart's folder does not exist": chart and not chart.parent.is_dir(),
        "vLLM is not installed": not find_spec("vllm"),
    }
    for fault, is_present in faults.items():
        if is_present:
            parser.error(fault)
    return options
