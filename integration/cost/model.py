"""The library's own cost model, as a function of its constants."""

import ctypes
import functools
import math
import re
import shutil
import statistics
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from moegemm import abi
from moegemm.binding import load_api

from . import ROOT
from .timings import Case, Desc

SOURCES = ("kernels/sm90/cost.c", "kernels/dequant/cost.c", "moe/strategies/staged.c")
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


class Score(NamedTuple):
    """Of the model's choices in some cases. Each is a geometric mean, less 1."""

    loss: float  # Their time over the tuner's. None counts as faster than that.
    bias: float  # Their predicted time over their time,
    error: float  # or the reverse where that is larger.


class Model:
    def __init__(self, library: Path) -> None:
        self._variables, self._api = ctypes.CDLL(str(library)), load_api(library)
        self._context = functools.cache(self._open_context)

    def adjust(self, constants: Mapping[str, float]) -> None:
        """Needs a library from `build_adjustable`."""
        for name, value in constants.items():
            ctypes.c_double.in_dll(self._variables, name).value = value

    def predict(self, case: Case) -> list[float]:
        return [self._predict(self._context(case.card), desc) for desc in case.candidates]

    def score(self, cases: Sequence[Case]) -> Score:
        losses, ratios = [], []
        for case in cases:
            predicted = self.predict(case)
            us = case.us[predicted.index(min(predicted))]
            losses.append(max(us / case.tuned_us, 1))
            ratios.append(min(predicted) / us)
        errors = [max(ratio, 1 / ratio) for ratio in ratios]
        return Score(*(statistics.geometric_mean(each) - 1 for each in (losses, ratios, errors)))

    def _open_context(self, card: str) -> ctypes.c_void_p:
        context, desc = ctypes.c_void_p(), abi.ContextDesc(modelled_device=card.encode())
        _check(self._api.create_context, desc, context)
        return context

    def _predict(self, context: ctypes.c_void_p, desc: Desc) -> float:
        """Asks for the first rank alone: the package's `Context` would rank twice."""
        info: abi.LayerConfigInfo | abi.ConfigInfo
        if isinstance(desc, abi.LayerDesc):
            _check(
                self._api.rank_layer_configs, context, desc, 0, info := abi.LayerConfigInfo(), None
            )
        else:
            _check(self._api.rank_gemm_configs, context, desc, 0, info := abi.ConfigInfo(), None)
        return float(info.predicted_us) if info.legal else math.inf


def _check(slot: Callable[..., int], *arguments: object) -> None:
    if status := slot(*arguments, error := abi.Error()):
        raise abi.MoegemmError(error.message.decode(), status)
