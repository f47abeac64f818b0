"""The library's own cost model, as a function of its constants."""

import ctypes
import functools
import math
import re
import shutil
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from moegemm import abi
from moegemm.binding import Context, load_api

from . import ROOT
from .timings import Case, Desc

SOURCES = ("kernels/sm90/cost.c", "moe/strategies/staged.c")
_LIBRARY = ("CMakeLists.txt", "cmake", "kernels", "moe", "plugin", "scales")
_CONSTANT = re.compile(r"^static const double (\w+) =\s+([\d.e+-]+);", re.MULTILINE)


def read_constants(root: Path = ROOT) -> dict[str, float]:
    texts = [(root / source).read_text() for source in SOURCES]
    return {name: float(value) for text in texts for name, value in _CONSTANT.findall(text)}


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def write_constants(constants: Mapping[str, float], root: Path = ROOT) -> None:
    def line(old: re.Match[str]) -> str:
        value = f"{rounded(constants[old[1]]):g}"
        return old[0].replace(f" {old[2]};", f" {value};")

    for path in (root / source for source in SOURCES):
        path.write_text(_CONSTANT.sub(line, path.read_text()))


def build_adjustable(folder: Path) -> Path:
    """Builds a copy of the library, without CUDA, whose constants are variables that it exports."""
    for part in _LIBRARY:
        (shutil.copytree if (ROOT / part).is_dir() else shutil.copy)(ROOT / part, folder / part)
    for path in (folder / source for source in SOURCES):
        path.write_text(_CONSTANT.sub(r"double \1 = \2;", path.read_text()))
    (folder / "plugin/exports.map").write_text("{ global: *; };")
    for options in (["-B", "build", "-DMOEGEMM_CUDA=OFF"], ["--build", "build", "--parallel"]):
        subprocess.run(["cmake", *options], cwd=folder, check=True, capture_output=True)
    return folder / "build/libmoegemm.so"


class Model:
    def __init__(self, library: Path) -> None:
        self._variables, api = ctypes.CDLL(str(library)), load_api(library)
        self._context = functools.cache(
            lambda card: Context(abi.ContextDesc(modelled_device=card.encode()), api)
        )

    def adjust(self, constants: Mapping[str, float]) -> None:
        """Needs a library from `build_adjustable`."""
        for name, value in constants.items():
            ctypes.c_double.in_dll(self._variables, name).value = value

    def predict(self, case: Case) -> list[float]:
        return [self._predict(self._context(case.card), desc) for desc in case.candidates]

    def loss(self, cases: Sequence[Case]) -> float:
        """The time of the model's choices over the fastest, less 1, as a geometric mean."""
        chosen = (min(zip(self.predict(case), case.us, strict=True), key=_first) for case in cases)
        ratios = (us / min(case.us) for case, (_, us) in zip(cases, chosen, strict=True))
        return statistics.geometric_mean(ratios) - 1

    @staticmethod
    def _predict(context: Context, desc: Desc) -> float:
        (info,) = (
            context.layer_configs(desc)
            if isinstance(desc, abi.LayerDesc)
            else context.gemm_configs(desc)
        )
        return float(info.predicted_us) if info.legal else math.inf


def _first(pair: tuple[float, float]) -> float:
    return pair[0]
