"""A race's results, as a Markdown table and as a chart."""

import statistics
from collections.abc import Mapping
from pathlib import Path

from .runtime import OURS

Times = Mapping[int, Mapping[str, float]]  # Microseconds, by tokens and backend.


def _fastest_peer(times: Mapping[str, float]) -> float:
    return min(time for name, time in times.items() if name != OURS)


def table(times: Times, errors: Mapping[str, Mapping[int, float]]) -> str:
    speedups = [_fastest_peer(row) / row[OURS] for row in times.values()]
    rows = [["tokens", *errors, "speedup"]]
    for (tokens, row), speedup in zip(times.items(), speedups, strict=True):
        rows.append([str(tokens), *(f"{row[name]:.1f}" for name in errors), f"{speedup:.2f}"])
    for tokens in sorted({min(times), max(times)}):
        rows.append([f"error at {tokens}", *(f"{row[tokens]:.1%}" for row in errors.values()), ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * (width - 1) + ":" for width in widths])
    lines = ["| " + " | ".join(map(str.rjust, row, widths)) + " |" for row in rows]
    summary = (
        "Microseconds a call. The speedup is over the fastest other backend:"
        f" {statistics.geometric_mean(speedups):.2f} as a geometric mean, and {min(speedups):.2f}"
        " at least."
    )
    return "\n".join([*lines, "", summary])


def draw_chart(times: Times, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for name in next(iter(times.values())):
        speeds = [_fastest_peer(row) / row[name] for row in times.values()]
        axes.plot(list(times), speeds, ".-", label=name, linewidth=3 if name == OURS else 1)
    axes.set_xscale("log", base=2)
    axes.set_xticks(list(times), [str(tokens) for tokens in times])
    axes.set(xlabel="tokens", ylabel="speed, relative to the fastest other backend", ylim=0)
    axes.set_title(title, parse_math=False, wrap=True)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(path)
