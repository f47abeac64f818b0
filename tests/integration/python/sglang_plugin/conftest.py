"""The real SGLang, on a GPU if there is one. `./dev test sglang` installs it."""

import contextlib
import logging
import os

import pytest
from sglang_settings import OFFLINE

os.environ |= OFFLINE

from sglang_server import DEVICE, server


@pytest.fixture
def device(device):
    if device.type != DEVICE:
        pytest.skip("a process of SGLang has one platform; hide the GPU to test the other")
    return device


@pytest.fixture
def start(tmp_path):
    """Returns a function that starts one rank, with SGLang's server arguments."""
    with contextlib.ExitStack() as stack:
        yield lambda **arguments: stack.enter_context(server(tmp_path, **arguments))


@pytest.fixture
def log(caplog):
    """Returns a function that gives the plugin's lines."""
    caplog.set_level(logging.INFO, "sglang.moegemm")
    return lambda: [record.message for record in caplog.records if record.name == "sglang.moegemm"]
