"""The plugin for SGLang, which calls `register` in each of its processes."""

from ..serving.plugin import Plugin

PLUGIN = Plugin("SGLang", supported_version="1.0")


def register() -> None:
    """Does nothing, and imports nothing, unless MOEGEMM_SGLANG is 1 or require."""
    try:
        if PLUGIN.is_on():
            _install()
    except Exception as error:  # SGLang would log it, and start without the plugin.
        raise SystemExit(f"moegemm stops SGLang: {error}") from error


def _install() -> None:
    try:
        from . import hooks

        hooks.install()
    except (ImportError, AttributeError) as error:
        PLUGIN.fall_back(f"moegemm runs no expert layer, since {PLUGIN.moved_names(error)}")
