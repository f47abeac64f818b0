"""Writes the case files under cases/ from their shapes, with routing seeded by the case's name."""

import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

CASE_FOLDER = Path(__file__).parent / "cases"
SKEW_SIGMA = 0.7  # Of the log-normal popularity of experts under skewed routing.


class Shape(NamedTuple):
    name: str
    layout: str
    experts: int
    n: int
    k: int
    routing: str
    rows: int


class Ranges(NamedTuple):
    """The lowest and highest base-2 logarithm of each size. n and k count in 128s."""

    layout: str
    experts: tuple[float, float]
    n: tuple[float, float]
    k: tuple[float, float]
    mean_rows: tuple[float, float]


PREFILL = Ranges("contiguous", (2, 7), (2, 6), (2, 6), (4, 9))
DECODE = Ranges("masked", (2, 7), (2, 6), (2, 6), (-3, 5))
FEW_EXPERTS = Ranges("contiguous", (1.5, 4.3), (4, 6.2), (4, 6.2), (4.5, 7.5))
SHORT_K = Ranges("contiguous", (4.5, 7.3), (4, 6), (0, 2.4), (5.3, 8.6))
FEW_ROWS = Ranges("masked", (3, 6), (2, 6), (2.5, 6), (-4, 0))


def drawn_shape(number: int, *kinds: Ranges) -> Shape:
    """A shape drawn at random. The kinds take turns by its number."""
    ranges = kinds[number % len(kinds)]
    generator = random.Random(number)
    experts = round(2 ** generator.uniform(*ranges.experts))
    n, k = (128 * round(2 ** generator.uniform(*size)) for size in (ranges.n, ranges.k))
    rows = max(1, round(experts * 2 ** generator.uniform(*ranges.mean_rows)))
    routing = generator.choice(("random", "skewed"))
    return Shape(f"drawn-{number}", ranges.layout, experts, n, k, routing, rows)


SUITES = {
    # For judging the heuristics: no fit is made to these, or chosen by them.
    "blind": tuple(
        drawn_shape(number, PREFILL, DECODE, FEW_EXPERTS, SHORT_K, FEW_ROWS)
        for number in range(1000, 1040)
    ),
    # The cost model is not fitted to these either. gpt-oss's 2880 is padded to a multiple of 128.
    "other-models": (
        Shape("k2-w13", "contiguous", 48, 4096, 7168, "random", 8192),
        Shape("k2-w2", "contiguous", 48, 7168, 2048, "skewed", 8192),
        Shape("qwen235b-w13", "contiguous", 32, 3072, 4096, "skewed", 16384),
        Shape("qwen235b-w2", "contiguous", 32, 4096, 1536, "even", 16384),
        Shape("qwen235btp4-w13", "contiguous", 128, 768, 4096, "random", 8192),
        Shape("mixtral-w13", "contiguous", 8, 28672, 4096, "random", 4096),
        Shape("mixtral-w2", "contiguous", 8, 4096, 14336, "skewed", 8192),
        Shape("gptoss-w13", "contiguous", 32, 5888, 2944, "random", 4096),
        Shape("k2-w13-decode", "masked", 24, 4096, 7168, "random", 256),
        Shape("k2tp8-w2-few", "masked", 384, 7168, 256, "random", 32),
        Shape("qwen235b-w13-decode", "masked", 16, 3072, 4096, "skewed", 512),
        Shape("qwen235b-w2-few", "masked", 128, 4096, 1536, "random", 16),
        Shape("mixtral-w2-decode", "masked", 8, 4096, 14336, "even", 64),
        Shape("gptoss-w2-decode", "masked", 128, 2944, 2944, "skewed", 256),
    ),
    # For fitting the cost model: no model's shapes, but a spread of heights, depths and waves.
    "fitting": (
        Shape("fit-tall", "contiguous", 4, 5120, 5120, "random", 12288),
        Shape("fit-tall-shallow", "contiguous", 16, 5120, 512, "skewed", 24576),
        Shape("fit-tall-narrow", "contiguous", 12, 1024, 8192, "random", 9216),
        Shape("fit-whole-blocks", "contiguous", 20, 3584, 2560, "even", 7680),
        Shape("fit-ragged", "contiguous", 40, 2560, 6144, "skewed", 8000),
        Shape("fit-one-block", "contiguous", 64, 5120, 1280, "random", 7680),
        Shape("fit-short", "contiguous", 96, 1280, 3584, "random", 3840),
        Shape("fit-many-shallow", "contiguous", 160, 3072, 384, "skewed", 12800),
        Shape("fit-one-wave", "contiguous", 3, 2048, 10240, "random", 900),
        Shape("fit-single", "masked", 8, 1024, 12288, "random", 1),
        Shape("fit-few-deep", "masked", 64, 2560, 8192, "random", 5),
        Shape("fit-few-shallow", "masked", 96, 5120, 640, "random", 12),
        Shape("fit-few-narrow", "masked", 192, 256, 5120, "random", 48),
        Shape("fit-decode", "masked", 40, 3584, 3584, "random", 480),
        Shape("fit-decode-small", "masked", 72, 1024, 1024, "skewed", 1440),
        Shape("fit-decode-full", "masked", 10, 5120, 2560, "random", 1500),
        Shape("fit-tall-deep", "contiguous", 16, 5120, 8192, "skewed", 16384),
        Shape("fit-two-blocks", "contiguous", 24, 3072, 3072, "random", 12288),
        Shape("fit-three-waves", "contiguous", 5, 4608, 6144, "random", 1000),
        Shape("fit-small-batch", "contiguous", 6, 1024, 2048, "skewed", 600),
        Shape("fit-tall-single", "contiguous", 1, 512, 16384, "even", 1024),
        Shape("fit-thin", "contiguous", 200, 256, 6144, "skewed", 12000),
        Shape("fit-pair", "masked", 32, 3072, 6144, "random", 2),
        Shape("fit-single-wide", "masked", 16, 10240, 3072, "random", 1),
        Shape("fit-single-thin", "masked", 16, 256, 8192, "random", 1),
        Shape("fit-few-wide", "masked", 48, 3072, 2560, "random", 20),
        Shape("fit-decode-flat", "masked", 120, 6144, 256, "random", 1200),
        Shape("fit-decode-half", "masked", 12, 2560, 5120, "skewed", 700),
        *(drawn_shape(number, PREFILL, DECODE) for number in range(100, 180)),
        *(drawn_shape(number, FEW_EXPERTS, SHORT_K, FEW_ROWS) for number in range(300, 408)),
    ),
}


def route(shape: Shape) -> list[int]:
    """Shares the rows of `shape` among its experts."""
    experts = range(shape.experts)
    if shape.routing == "even":
        return [(shape.rows + expert) // shape.experts for expert in experts]
    generator = random.Random(shape.name)
    sigma = {"random": 0.0, "skewed": SKEW_SIGMA}[shape.routing]
    popularity = [generator.lognormvariate(0.0, sigma) for _ in experts]
    drawn = Counter(generator.choices(experts, popularity, k=shape.rows))
    return [drawn[expert] for expert in experts]


def render(shapes: tuple[Shape, ...]) -> str:
    lines = ["name\tlayout\tn\tk\trouting\trows_per_expert\n"]
    for shape in shapes:
        counts = ",".join(map(str, route(shape)))
        fields = (shape.name, shape.layout, shape.n, shape.k, shape.routing, counts)
        lines.append("\t".join(map(str, fields)) + "\n")
    return "".join(lines)


def main() -> None:
    for suite, shapes in SUITES.items():
        (CASE_FOLDER / f"{suite}.tsv").write_text(render(shapes), encoding="utf-8")


if __name__ == "__main__":
    main()
