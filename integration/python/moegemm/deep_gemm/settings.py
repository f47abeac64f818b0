"""What DeepGEMM keeps for the whole process: the experts' alignment, and the SMs to use."""

import torch

from .. import ops
from ..binding import MoegemmError
from ..ops.devices import context

HOPPER_ALIGNMENT = 128  # Rows. DeepGEMM's callers write their own kernels for it.

_alignment = HOPPER_ALIGNMENT


def get_mk_alignment_for_contiguous_layout() -> int:
    return _alignment


def set_mk_alignment_for_contiguous_layout(alignment: int) -> None:
    """Says where experts start under `use_psum_layout`. Row ids may have any alignment."""
    global _alignment
    if alignment < 1:
        raise MoegemmError(f"alignment is {alignment}; allowed: 1 or more")
    _alignment = alignment


def get_theoretical_mk_alignment_for_contiguous_layout(
    expected_m: int | None = None, num_groups: int | None = None
) -> int:
    """The same for any problem, since the GEMMs skip padding."""
    return HOPPER_ALIGNMENT


def get_num_sms() -> int:
    """The SMs that calls may use on the current GPU, or 0 without one."""
    if not torch.cuda.is_available():
        return 0
    return int(context(torch.device("cuda", torch.cuda.current_device())).describe().usable_sms)


def set_num_sms(new_num_sms: int) -> None:
    """It is the limit of `ops.configure`, and 0 lifts it."""
    ops.configure(sm_limit=new_num_sms)
