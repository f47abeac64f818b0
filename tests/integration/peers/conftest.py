import os
from pathlib import Path

import pytest

from integration.peers.__main__ import DEFAULT_LIBRARY


@pytest.fixture(scope="session")
def library() -> Path:
    path = Path(os.environ.get("MOEGEMM_LIBRARY", DEFAULT_LIBRARY))
    if not path.exists():
        pytest.fail(f"{path} is missing: build it, or name another in MOEGEMM_LIBRARY")
    return path
