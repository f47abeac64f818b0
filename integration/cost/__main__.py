"""Fits the cost model, and prints what its choices lose and what each of its terms is worth."""

import argparse
import tempfile
from pathlib import Path

from . import timings
from .fit import fit, worth
from .model import Model, build_adjustable, read_constants, write_constants


def report(model: Model, paths: list[Path], write: bool) -> None:
    sets = {path: timings.read(path) for path in paths}
    fitting = [cases for path, cases in sets.items() if not timings.is_blind(path)]
    before, old = {path: model.loss(cases) for path, cases in sets.items()}, read_constants()
    new = fit(model, [case for cases in fitting for case in cases], old)

    print(f"{'timings':40}{'cases':>8}{'loss':>8}{'fitted':>8}")
    for path, cases in sets.items():
        name = f"{path.parent.name}/{path.name}"
        print(f"{name:40}{len(cases):8}{before[path]:8.1%}{model.loss(cases):8.1%}")
    print(f"\n{'constant':40}{'value':>8}{'fitted':>8}{'worth':>8}")
    for name, value in new.items():
        most = max(worth(model, cases, name, value) for cases in fitting)
        print(f"{name:40}{old[name]:8g}{value:8g}{most:8.2%}")
    if write:
        write_constants(new)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m integration.cost", description=__doc__)
    parser.add_argument("--timings", type=Path, default=timings.FOLDER, metavar="FOLDER")
    parser.add_argument("--write", action="store_true", help="put the constants into the sources")
    options = parser.parse_args()
    paths = timings.files(options.timings)
    if all(map(timings.is_blind, paths)):
        parser.error(f"{options.timings} has no CARD/NAME.tsv.xz to fit to; see measure.sh")
    with tempfile.TemporaryDirectory() as folder:
        report(Model(build_adjustable(Path(folder))), paths, options.write)


if __name__ == "__main__":
    main()
