"""Prints how well the cost model chooses and predicts. It can also fit the model again."""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import timings
from .fit import fit, worths
from .model import Model, build_adjustable, read_constants, write_constants


def print_scores(model: Model, sets: Mapping[Path, list[timings.Case]]) -> None:
    print(f"{'timings':40}{'cases':>8}{'loss':>8}{'bias':>8}{'error':>8}")
    for path, cases in sets.items():
        name, (loss, bias, error) = f"{path.parent.name}/{path.name}", model.score(cases)
        print(f"{name:40}{len(cases):8}{loss:8.2%}{bias:+8.1%}{error:8.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m integration.cost", description=__doc__)
    parser.add_argument("--timings", type=Path, default=timings.FOLDER, metavar="FOLDER")
    parser.add_argument("--fit", action="store_true", help="put new constants into the sources")
    parser.add_argument("--worth", action="store_true", help="print what each term is worth")
    options = parser.parse_args()
    sets = {path: timings.read(path) for path in timings.files(options.timings)}
    fitting = [cases for path, cases in sets.items() if not timings.is_blind(path)]
    if not fitting:
        parser.error(f"{options.timings} has no CARD/NAME.tsv.xz to fit to; see measure.sh")
    with tempfile.TemporaryDirectory() as folder:
        model = Model(build_adjustable(Path(folder)))
        print_scores(model, sets)
        constants = read_constants()
        if options.fit:
            constants = fit(model, [case for cases in fitting for case in cases], constants)
            write_constants(constants)
            print("\nWith the new constants:")
            print_scores(model, sets)
        if options.worth:
            print(f"\n{'constant':40}{'value':>8}{'worth':>8}")
            for name, worth in worths(model, fitting, constants).items():
                print(f"{name:40}{constants[name]:8g}{worth:8.2%}")


if __name__ == "__main__":
    main()
