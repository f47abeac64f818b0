"""DeepGEMM's `utils`, without the quantizers that serve its tests."""

from . import layout
from .layout import *  # noqa: F403

__all__ = ["layout"]
__all__ += layout.__all__
