"""What a race needs of a runtime."""

from contextlib import AbstractContextManager
from typing import Protocol

import torch
from torch import Tensor

from ..checkpoints import Recipe
from .checkpoint import Checkpoint

OURS = "moegemm"


class Layer(Protocol):
    """The first rank's share of a MoE layer, from router logits to output."""

    routed_experts: int  # Of all ranks. A checkpoint's next expert is the shared one.
    local_experts: list[int]
    intermediate: int  # As the backend pads it.
    has_bias: bool
    logits_dtype: torch.dtype

    @property
    def recipe(self) -> Recipe:
        """Raises DeclinedError unless moegemm runs the layer."""

    def checkpoint(self) -> Checkpoint:
        """In the format that the layer loads."""

    def load(self, checkpoint: Checkpoint) -> None: ...

    def route(self, input: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each token's experts and their weights, by the runtime's own router."""

    def __call__(self, input: Tensor, logits: Tensor) -> Tensor: ...


class Runtime(Protocol):
    def active(self, backend: str) -> AbstractContextManager[None]:
        """A backend's layer is built, loaded and called within this."""

    def build(self, backend: str) -> Layer: ...
