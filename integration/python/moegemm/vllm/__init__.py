"""The plugin for vLLM, which calls `register` in each of its processes."""

import os

from .versions import moved_names

SWITCH = "MOEGEMM_VLLM"


def _mode() -> str:
    word = os.environ.get(SWITCH, "").strip().lower()
    if word in ("", "0", "false", "no", "off"):
        return "off"
    if word in ("1", "true", "yes", "on"):
        return "on"
    if word != "require":
        raise ValueError(f"{SWITCH} is {word!r}; allowed: 0, 1, require")
    return word


def is_on() -> bool:
    return _mode() != "off"


def is_required() -> bool:
    return _mode() == "require"


def register() -> None:
    """Does nothing, and imports nothing, unless MOEGEMM_VLLM is 1 or require."""
    if not is_on():
        return
    from . import report

    try:
        from . import hooks

        hooks.install()
    except (ImportError, AttributeError) as error:
        report.fall_back(f"moegemm runs no expert layer, since {moved_names(error)}")
