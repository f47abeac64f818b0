"""Reaches the weights that accelerate has offloaded from a module, to host memory or to disk."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


class Store:
    """Tensors go by the module's names for them."""

    def __init__(self, hook: Any) -> None:
        self._device, self._weights = hook.execution_device, hook.weights_map
        self._prefix = getattr(self._weights, "prefix", "")
        self._all = getattr(self._weights, "dataset", self._weights)
        self._in_memory = getattr(self._all, "state_dict", self._all)

    def fetch(self, name: str) -> Tensor:
        return self._weights[name].to(self._device)

    def keep(self, data: Tensor, beside: str) -> Tensor:
        """Returns a copy of `data` in host memory, or mapped from a file if `beside` is."""
        if not self._is_on_disk(beside):
            return data.cpu()
        with tempfile.TemporaryDirectory(dir=self._all.save_folder) as folder:
            file = Path(folder, "packed")  # The mapping outlives its name.
            torch.save(data.cpu(), file)
            return torch.load(file, mmap=True)

    def release(self, name: str) -> None:
        """Frees host memory. Files stay, since they may be the checkpoint's own."""
        self._in_memory.pop(self._prefix + name, None)

    def put_back(self, name: str, tensor: Tensor) -> Tensor:
        """Undoes `release`, and returns what the module holds between calls."""
        if not self._is_on_disk(name):
            self._in_memory[self._prefix + name] = tensor.cpu()
        return tensor.to("meta")

    def _is_on_disk(self, name: str) -> bool:
        key = self._prefix + name
        return key not in self._in_memory and key in getattr(self._all, "index", ())


def offload_store(module: nn.Module) -> Store | None:
    hooks: list[Any] = [getattr(module, "_hf_hook", None)]
    for hook in hooks:  # One may be a sequence of others.
        if getattr(hook, "offload", False):
            return Store(hook)
        hooks.extend(getattr(hook, "hooks", ()))
    return None
