import os
from pathlib import Path
from unittest import mock

import pytest
import torch

# Set before anything loads the library, and inherited by the processes that tests start.
os.environ.setdefault("MOEGEMM_LIBRARY", str(Path(__file__).parents[3] / "build/libmoegemm.so"))
if torch.cuda.is_available():  # Adapters then keep the reference's formula, as they do on the CPU.
    os.environ["MOEGEMM_PRECISION"] = "quantized"


def _device(name: str) -> torch.device:
    if name == "cuda" and not (
        torch.cuda.is_available() and torch.cuda.get_device_capability() >= (7, 5)
    ):
        pytest.skip("there is no GPU of sm_75 or later")
    return torch.device(name)


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> torch.device:
    return _device(request.param)


@pytest.fixture(params=["cuda"])  # So that `-k cuda` selects every test that needs a GPU.
def cuda(request: pytest.FixtureRequest) -> torch.device:
    return _device(request.param)


@pytest.fixture(autouse=True)
def _same_start() -> None:
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def scored():
    """Notes the calls in which a plugin hands its logits to the layer."""
    from moegemm.serving import compute

    with mock.patch.object(compute, "scored_layer", wraps=compute.scored_layer) as spy:
        yield spy
