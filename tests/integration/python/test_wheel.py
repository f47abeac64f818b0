"""The package as a user gets it: built from a git URL, and installed far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
# The rest of the suite builds the CUDA backend. Here it would only add minutes.
ENVIRONMENT = {**os.environ, "CMAKE_ARGS": "-DMOEGEMM_CUDA=OFF", "PYTHONPATH": ""}
del ENVIRONMENT["MOEGEMM_LIBRARY"]


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.check_output(command, cwd=cwd, env=ENVIRONMENT, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Built from a repository that holds the working tree, uncommitted changes included."""
    source, wheels = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("wheels")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in ("init -q", "add .", "commit -q -m Snapshot"):
        run(*git, *arguments.split(), cwd=source)
    run(sys.executable, "-m", "pip", "wheel", "-q", f"git+{source.as_uri()}", cwd=wheels)
    (built,) = wheels.iterdir()  # It depends on no other package.
    return built


@pytest.fixture(scope="module")
def venv(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    run("bin/pip", "install", "-q", "--no-index", wheel, cwd=folder)
    return folder


def test_one_wheel_serves_every_python(wheel: Path) -> None:
    assert wheel.name.endswith(f"-py3-none-{sysconfig.get_platform().replace('-', '_')}.whl")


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
