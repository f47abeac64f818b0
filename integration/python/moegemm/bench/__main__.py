"""Runs the benchmark. Results go to stdout, and all else to stderr."""

import os
import sys
import tempfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path

import torch

from .. import ops
from ..checkpoints import DeclinedError
from . import report
from .options import RUNTIMES, parse
from .race import Race


def prepare(options: Namespace, folder: Path) -> Race:
    os.environ[RUNTIMES[options.runtime].PLUGIN.switch] = "1"
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    runtime = import_module(f"{__package__}.{options.runtime}.runtime")
    ops.configure(config=options.config)
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")
    race = Race(runtime.Runtime(options, folder), options.tokens)
    for name in dict.fromkeys(options.backends):
        try:
            race.add(name)
        except Exception as error:  # Backends refuse in many ways.
            print(f"{name} is left out: {' '.join(str(error).split())[:300]}", file=sys.stderr)
    return race


def measure(race: Race, options: Namespace) -> None:
    ranks = f", TP {options.tp}" * (options.tp > 1) + f", EP {options.ep}" * (options.ep > 1)
    layer = f"{options.model}{ranks}{', with the shared expert' * options.shared_expert}"
    place = f"in {RUNTIMES[options.runtime].PLUGIN.runtime} on {torch.cuda.get_device_name()}"
    title = f"{layer}, skew {options.skew:g}, {place}"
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
