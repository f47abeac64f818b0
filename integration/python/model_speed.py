"""Prints tokens per second of a few random layers of Qwen3-30B-A3B in transformers.

moegemm and each stock implementation of the experts run the same model on the same tokens.
"""

import argparse
import faulthandler
import os
import sys
import threading
import time
import traceback

# transformers imports these wherever they are installed, which can take longer than the race.
UNUSED_PACKAGES = ("accelerate", "sklearn", "scipy", "PIL", "torchvision", "torchaudio")
GIL_WAIT_SECONDS = 2  # Past the limit, before the run counts as stuck in C code.


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--layers", type=int, default=4)
    add("--experts", type=int, default=128)
    add("--hidden", type=int, default=2048)
    add("--intermediate", type=int, default=768)
    add("--prefill", type=int, nargs="*", default=[4096], metavar="TOKENS")
    add("--decode", type=int, nargs="*", default=[1, 64], metavar="BATCH")
    add("--context", type=int, default=128, metavar="TOKENS", help="before each decoded token")
    add("--window", type=float, default=0.2, metavar="SECONDS", help="to time each row for")
    add("--limit", type=float, default=40, metavar="SECONDS", help="then say where it is, and fail")
    options = parser.parse_args()
    if not 0 < options.limit < float("inf"):
        parser.error(f"--limit takes a positive number of seconds, not {options.limit:g}")
    return options


def fail_after(seconds: float) -> None:
    """Arranges to print where the calling thread is by then, and to exit with status 1."""
    caller = threading.get_ident()

    def fail() -> None:
        print(f"Timeout after {seconds:g} s, at:", file=sys.stderr)
        traceback.print_stack(sys._current_frames().get(caller))
        os._exit(1)

    timer = threading.Timer(seconds, fail)
    timer.daemon = True
    timer.start()
    # faulthandler needs no GIL, so it also ends a run that is stuck in C code. It comes second
    # because it can crash on a stack that is still changing.
    faulthandler.dump_traceback_later(seconds + GIL_WAIT_SECONDS, exit=True)


def main() -> None:
    start = time.perf_counter()
    options = parse()
    fail_after(options.limit)

    def note(text: str) -> None:
        print(f"{time.perf_counter() - start:.1f} s: {text}", file=sys.stderr, flush=True)

    sys.modules.update(dict.fromkeys(UNUSED_PACKAGES))  # type: ignore[arg-type]
    import model_race

    note(f"imported {model_race.versions()}")
    models = model_race.make_models(
        options.layers, options.experts, options.hidden, options.intermediate
    )
    workloads = [
        *(model_race.prefill(tokens) for tokens in options.prefill),
        *(model_race.decode(batch, options.context, options.layers) for batch in options.decode),
    ]
    note("built the models")
    for row in model_race.race(models, workloads, options.window):
        print(row, flush=True)
    note("done")


if __name__ == "__main__":
    main()
