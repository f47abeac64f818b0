"""Runs the benchmark. Results go to stdout, and all else to stderr."""

import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ..checkpoints import DeclinedError
from ..vllm import SWITCH
from . import report
from .options import parse
from .presets import PRESETS, QUANTIZATIONS

if TYPE_CHECKING:
    from .race import Race


def prepare(options: Namespace, folder: Path) -> "Race":
    os.environ[SWITCH] = "1"
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    from vllm.plugins import load_general_plugins

    from .cases import hosted_case, read_case
    from .race import Race, start_one_rank

    load_general_plugins()
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")
    start_one_rank(folder)
    if preset := PRESETS.get(options.model):
        quantization = QUANTIZATIONS[options.weights or preset.quantization]
        case = hosted_case(folder, preset.arguments, quantization)
    else:
        case = read_case(options.model, quantization=options.quantization)
    case.arguments["tp_size"] = options.tp * options.ep
    case.engine["enable_expert_parallel"] = options.ep > 1
    race = Race(case, options.tokens, options.fp8_inputs)
    for name in dict.fromkeys(options.backends):
        try:
            race.add(name)
        except Exception as error:  # Backends refuse in many ways.
            print(f"{name} is left out: {' '.join(str(error).split())[:300]}", file=sys.stderr)
    return race


def measure(race: "Race", options: Namespace) -> None:
    ranks = f", TP {options.tp}" * (options.tp > 1) + f", EP {options.ep}" * (options.ep > 1)
    title = f"{options.model}{ranks}, skew {options.skew:g}, on {torch.cuda.get_device_name()}"
    times = {tokens: race.times(tokens, options.skew) for tokens in sorted(set(options.tokens))}
    print(f"{title}\nmoegemm runs {race.recipe}.\n\n{report.table(times, race.errors)}")
    if options.chart:
        report.draw_chart(times, title, options.chart)


def main() -> None:
    options = parse()
    if not torch.cuda.is_available():
        sys.exit("moegemm.bench: PyTorch finds no CUDA GPU")
    with tempfile.TemporaryDirectory() as folder:
        try:
            race = prepare(options, Path(folder))
        except DeclinedError as error:
            sys.exit(f"moegemm.bench: moegemm does not run these experts, since {error}")
        except (ValueError, OSError, ArithmeticError) as error:
            sys.exit(f"moegemm.bench: {error}")
        if len(race.errors) == 1:
            sys.exit("moegemm.bench: no other backend runs these experts")
        measure(race, options)


if __name__ == "__main__":
    main()
