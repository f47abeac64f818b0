"""The plugin for vLLM, which calls `register` in each of its processes."""

from ..serving.plugin import Plugin

PLUGIN = Plugin("vLLM", supported_version="0.36")
SWITCH = PLUGIN.switch


def register() -> None:
    """Does nothing, and imports nothing, unless MOEGEMM_VLLM is 1 or require."""
    if not PLUGIN.is_on():
        return
    try:
        from . import hooks

        hooks.install()
    except (ImportError, AttributeError) as error:
        PLUGIN.fall_back(f"moegemm runs no expert layer, since {PLUGIN.moved_names(error)}")
