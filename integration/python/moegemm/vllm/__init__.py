"""The plugin for vLLM, which calls `register` in each of its processes."""

import os


def register() -> None:
    """Does nothing, and imports nothing, unless MOEGEMM_VLLM is 1."""
    if os.environ.get("MOEGEMM_VLLM") == "1":
        from . import selection

        selection.install()
