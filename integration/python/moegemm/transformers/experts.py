"""Finds a model's experts modules, and names their tensors."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from .. import abi
from ..binding import MoegemmError
from ..checkpoints import DeclinedError

NAME = "moegemm"
FP8_INPUTS = "moegemm_fp8_inputs"  # The same, and asks for FP8 inputs where a checkpoint has none.
PROJECTIONS = ("gate_up_proj", "up_proj", "down_proj")

# A projection's tensors keep the endings that their checkpoint gave them.
VALUE_SUFFIXES = ("", "_packed", "_blocks")
SCALE_SUFFIXES = ("_scale_inv", "_scale", "_scales")
EXTRA_SUFFIXES = {"NVFP4": "_global_scale", "UINT4": "_zero_point"}

_ALIGNMENT = 16  # Bytes.


def find_experts(model: nn.Module) -> dict[str, nn.Module]:
    """Those that take an experts implementation, by path."""
    return {
        path: module
        for path, module in model.named_modules()
        if hasattr(module, "_apply_gate") and hasattr(module, "is_concatenated")
    }


def projections(experts: nn.Module) -> tuple[str, str]:
    """The names of w13 and w2."""
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def is_quantized(experts: nn.Module) -> bool:
    return any(hasattr(experts, f"down_proj{suffix}") for suffix in SCALE_SUFFIXES)


def chooses_moegemm(experts: nn.Module) -> bool:
    return experts.config._experts_implementation in (NAME, FP8_INPUTS)


def local(tensor: Tensor) -> Tensor:
    """This rank's share."""
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def aligned(tensor: Tensor) -> Tensor:
    """On the CPU, transformers hands over views of the checkpoint's file, which start anywhere."""
    return tensor.clone() if tensor.is_cpu and tensor.data_ptr() % _ALIGNMENT else tensor


def widened(scales: Tensor) -> Tensor:
    """In FP32. Bytes are E8M0."""
    return (scales.view(torch.float8_e8m0fnu) if scales.dtype is torch.uint8 else scales).float()


def refusal(experts: nn.Module, reason: str) -> MoegemmError:
    message = f"moegemm cannot run {type(experts).__name__}, since {reason}"
    return MoegemmError(message, abi.Status.UNSUPPORTED)


@contextmanager
def naming(experts: nn.Module) -> Iterator[None]:
    """Completes the sentence that a `DeclinedError` ends."""
    try:
        yield
    except DeclinedError as error:
        raise refusal(experts, str(error)) from None
