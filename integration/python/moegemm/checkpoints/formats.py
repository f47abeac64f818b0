"""How a checkpoint stores its experts' weights, and how it quantizes their inputs."""

from typing import NamedTuple

from ..abi import PER_TENSOR, WHOLE, MoegemmError, Status
from ..ops.packing import NVFP4_GROUP
from ..ops.quantizer import GROUP

BY_CHANNEL = (1, WHOLE)
BY_TENSOR = (WHOLE, WHOLE)  # Gate and up may each have a scale.


class DeclinedError(MoegemmError):
    """moegemm does not run these experts. The message ends a sentence that begins with "since"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, Status.UNSUPPORTED)


class WeightFormat(NamedTuple):
    type: str  # "FP8", "INT8", "MXFP8", "MXFP4", "NVFP4", "INT4", or "UINT4" with zero points.
    block: tuple[int, int] = (GROUP, GROUP)  # The rows and columns that share a scale.
    is_reordered: bool = False  # A `g_idx` gives each column of INT4 its group.

    @property
    def is_packed(self) -> bool:
        return self.is_fp4 or self.is_int4

    @property
    def is_fp4(self) -> bool:
        return self.type in ("MXFP4", "NVFP4")

    @property
    def is_int4(self) -> bool:
        return self.type in ("INT4", "UINT4")

    @property
    def has_blocks(self) -> bool:
        return not self.is_fp4 and self.block[1] != WHOLE

    def __str__(self) -> str:
        if self in (MXFP4, NVFP4, MXFP8):
            return f"{self.type} weights"
        rows, cols = self.block
        groups = "reordered groups" if self.is_reordered else "groups"
        blocks = f"in {groups} of {cols}" if rows == 1 else f"in {rows}x{cols} blocks"
        scales = {BY_CHANNEL: "per channel", BY_TENSOR: "per tensor"}.get(self.block, blocks)
        if self.type == "UINT4":
            return f"INT4 weights {scales} with zero points"
        return f"{self.type} weights {scales}"


MXFP4 = WeightFormat("MXFP4", (0, 0))
NVFP4 = WeightFormat("NVFP4", (0, 0))
MXFP8 = WeightFormat("MXFP8", (1, 32))


def nvfp4_weights(group: int) -> WeightFormat:
    if group != NVFP4_GROUP:
        raise DeclinedError(f"their NVFP4 has groups of {group}, not {NVFP4_GROUP}")
    return NVFP4


def integer_weights(
    bits: int, group: int, hidden: int, *, has_zero_points: bool, is_reordered: bool = False
) -> WeightFormat:
    """For 16-bit inputs. Unless `group` is positive, a channel has one scale, in any order."""
    kind = {(4, False): "INT4", (4, True): "UINT4", (8, False): "INT8"}.get((bits, has_zero_points))
    if not kind:
        zero_points = " with zero points" * has_zero_points
        raise DeclinedError(f"moegemm lacks their format (INT{bits}{zero_points})")
    if group <= 0:
        return WeightFormat(kind, BY_CHANNEL)
    if hidden % group:
        raise DeclinedError(f"their hidden size is not whole groups of {group}")
    if is_reordered and bits != 4:
        raise DeclinedError(f"moegemm lacks their format (INT{bits} in reordered groups)")
    return WeightFormat(kind, (1, group), is_reordered)


def awq_weights(bits: int, group: int, hidden: int, *, has_zero_points: bool) -> WeightFormat:
    if not has_zero_points:
        raise DeclinedError("moegemm lacks their format (AWQ without zero points)")
    return integer_weights(bits, group, hidden, has_zero_points=True)


class Inputs(NamedTuple):
    type: str  # "FP8", "INT8", "FP4", or the name of another.
    group: int = GROUP  # Or WHOLE, for a scale per token, or PER_TENSOR.
    static: bool = False  # The checkpoint holds the scales.
    power_of_two: bool = False  # Scales are rounded up to one.

    def __str__(self) -> str:
        if self == UNQUANTIZED:
            return "16-bit inputs"
        scales = {WHOLE: "per token", PER_TENSOR: "per tensor"}.get(
            self.group, f"in groups of {self.group}"
        )
        rule = " with static scales" * self.static + " with power-of-two scales" * self.power_of_two
        return f"{self.type} inputs {scales}{rule}"


UNQUANTIZED = Inputs("16-bit", WHOLE)
