"""The package as a user gets it: built by pip or `./dev wheel`, and installed far from here."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
# The rest of the suite builds the CUDA backend. Here it would only add minutes.
CMAKE_ARGS = "-DMOEGEMM_CUDA=OFF -DCMAKE_IGNORE_PATH=/usr/include"  # Which hides its headers.
ENVIRONMENT = {**os.environ, "CMAKE_ARGS": CMAKE_ARGS, "PYTHONPATH": ""}
del ENVIRONMENT["MOEGEMM_LIBRARY"]


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.check_output(command, cwd=cwd, env=ENVIRONMENT, text=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A repository that holds the working tree, uncommitted changes included."""
    source = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in ("init -q", "add .", "commit -q -m Snapshot"):
        run(*git, *arguments.split(), cwd=source)
    return source


@pytest.fixture(scope="module")
def wheel(source: Path) -> Path:
    run("./dev", "wheel", cwd=source)
    (built,) = (source / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def venv(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    run("bin/pip", "install", "-q", "--no-index", wheel, cwd=folder)
    return folder


def test_one_manylinux_wheel_serves_every_python(wheel: Path) -> None:
    assert re.search(rf"-py3-none-manylinux\S+_{platform.machine()}\.whl$", wheel.name)


def test_pip_builds_one_wheel_from_a_git_url(source: Path, tmp_path: Path) -> None:
    run(sys.executable, "-m", "pip", "wheel", "-q", f"git+{source.as_uri()}", cwd=tmp_path)
    (built,) = tmp_path.iterdir()  # It depends on no other package.
    assert built.name.endswith(f"-py3-none-{sysconfig.get_platform().replace('-', '_')}.whl")


@pytest.mark.parametrize(
    ("nvcc", "cause"),
    [("OFF", "No nvcc is on PATH"), ("{}", "nvcc is of CUDA 12.4.")],
    ids=["none", "old"],
)
def test_pip_stops_without_nvcc(nvcc: str, cause: str, source: Path, tmp_path: Path) -> None:
    old_nvcc = tmp_path / "nvcc"
    old_nvcc.write_text("#!/bin/sh\necho release 12.4, V12.4.131\n")
    old_nvcc.chmod(0o755)
    environment = {**ENVIRONMENT, "CMAKE_ARGS": f"-DMOEGEMM_NVCC={nvcc.format(old_nvcc)}"}
    environment.pop("CUDACXX", None)
    command = (sys.executable, "-m", "pip", "wheel", "-q", source)
    pip = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    message = " ".join(pip.stderr.split())
    assert pip.returncode == 1
    assert cause in message
    assert "set CMAKE_ARGS=-DMOEGEMM_CUDA=OFF" in message


def test_the_package_loads_its_own_library_without_pytorch(venv: Path, wheel: Path) -> None:
    script = "import moegemm.binding as b; print(b.default_api().version.decode())"
    assert wheel.name.startswith(f"moegemm-{run('bin/python', '-c', script, cwd=venv).strip()}-")


def test_the_library_links_neither_python_nor_pytorch(venv: Path) -> None:
    (library,) = venv.glob("lib/*/site-packages/moegemm/lib/libmoegemm.so")
    needed = [
        line for line in run("readelf", "-d", library, cwd=venv).split("\n") if "NEED" in line
    ]
    assert any("libc.so" in line for line in needed)
    assert not any(name in line for line in needed for name in ("torch", "c10", "python"))


def test_the_command_validates_a_case(venv: Path) -> None:
    arguments = ("validate", "--backend", "cpu", "--only", "v4pro-w13-few")
    assert "v4pro-w13-few" in run("bin/moegemm", *arguments, cwd=venv)
