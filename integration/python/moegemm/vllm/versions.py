"""The plugin uses names that are private to vLLM, and that move between its releases."""

from importlib.metadata import version

SUPPORTED = "0.36"


def moved_names(error: Exception) -> str:
    return (
        f"it supports vLLM {SUPPORTED}, and this vLLM {version('vllm')} lacks a name that it needs"
        f" ({error})"
    )
