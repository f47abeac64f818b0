"""A plugin's switch, and what it says when it leaves work to its runtime."""

import logging
import os
from importlib.metadata import version
from typing import NamedTuple


class Plugin(NamedTuple):
    runtime: str
    supported_version: str

    @property
    def switch(self) -> str:
        return f"MOEGEMM_{self.runtime.upper()}"

    @property
    def logger(self) -> logging.Logger:
        """Only loggers under a runtime's own name are sure to have its handler."""
        return logging.getLogger(f"{self.runtime.lower()}.moegemm")

    def is_on(self) -> bool:
        return self._mode() != "off"

    def stop_if_required(self, message: str) -> None:
        if self._mode() == "require":
            raise RuntimeError(
                f"{message}. {self.switch}=require forbids falling back to"
                f" {self.runtime}'s kernels."
            )

    def fall_back(self, message: str) -> None:
        self.stop_if_required(message)
        self.logger.warning("%s.", message)

    def moved_names(self, error: Exception) -> str:
        """A plugin uses names that are private to its runtime, and that move between releases."""
        return (
            f"it supports {self.runtime} {self.supported_version}, and this {self.runtime}"
            f" {version(self.runtime.lower())} lacks a name that it needs ({error})"
        )

    def _mode(self) -> str:
        word = os.environ.get(self.switch, "").strip().lower()
        if word in ("", "0", "false", "no", "off"):
            return "off"
        if word in ("1", "true", "yes", "on"):
            return "on"
        if word != "require":
            raise ValueError(f"{self.switch} is {word!r}; allowed: 0, 1, require")
        return word
