"""Works out what an experts module computes, or says why moegemm cannot."""

import torch
from torch import nn
from transformers.activations import SiLUActivation

from .. import abi
from ..binding import MoegemmError
from ..ops import LayerOptions
from ..ops.packing import FP4_PAIRS
from ..ops.quantizer import GROUP

NAME = "moegemm"
PROJECTIONS = ("gate_up_proj", "down_proj")
_PROBE_POINTS = (-300.0, -9.0, -2.0, -0.3, 0.4, 1.5, 8.0, 200.0)  # Past any limit in use.


def refusal(experts: nn.Module, reason: str) -> MoegemmError:
    message = f"moegemm cannot run {type(experts).__name__}: {reason}"
    return MoegemmError(message, abi.Status.UNSUPPORTED)


def is_fp4(experts: nn.Module) -> bool:
    return experts.down_proj is None or experts.down_proj.dtype in FP4_PAIRS


def layer_options(experts: nn.Module) -> LayerOptions:
    """For FP8 or FP4 experts, or for those that could be quantized."""
    for unsupported, reason in (
        (not experts.has_gate, "it has no gate projection"),
        (experts.has_bias, "it has biases, which transformers' FP8 experts cannot hold"),
        (experts.is_transposed, "its weights are transposed"),
        (not experts.is_concatenated, "its gate and up rows alternate"),
        (getattr(experts, "has_post_expert_norm", False), "it normalizes each expert's output"),
        (getattr(experts, "activation_scheme", "") == "static", "its input scales are static"),
    ):
        if unsupported:
            raise refusal(experts, reason)
    if not is_fp4(experts):
        _check_blocks(experts)
    limit = getattr(experts, "limit", None) or getattr(experts, "swiglu_limit", None) or 0.0
    alpha = getattr(experts, "swiglu_alpha", None) or 0.0
    name = "gpt_oss" if alpha else "clamped_silu" if limit else "silu"
    if not _has_activation(experts, limit, alpha):
        raise refusal(experts, "its activation is not SiLU, clamped SiLU or that of gpt-oss")
    return LayerOptions(
        name,
        float(limit),
        float(alpha),
        scale_rounding=_scale_rounding(experts),
        intermediate=_intermediate(experts),
    )


def _intermediate(experts: nn.Module) -> int:
    """Of the weights, since a shard has less than the config says."""
    if experts.down_proj is None:
        return int(experts.moegemm_stored["down_proj"].k)
    return int(experts.down_proj.shape[2] * (2 if is_fp4(experts) else 1))


def _check_blocks(experts: nn.Module) -> None:
    block = getattr(experts, "block_size", (GROUP, GROUP))
    if tuple(block or ()) != (GROUP, GROUP):
        raise refusal(experts, f"its weight_block_size is {block}, and not {GROUP} by {GROUP}")
    # A checkpoint scales gate and up apart, so their blocks must not straddle the two.
    if (intermediate := _intermediate(experts)) % GROUP:
        raise refusal(experts, f"its intermediate size, {intermediate}, is no multiple of {GROUP}")


def _scale_rounding(experts: nn.Module) -> str:
    """Models whose weight scales are powers of two were trained with such input scales."""
    config = getattr(experts.config, "quantization_config", None)
    kind = config.get("scale_fmt") if isinstance(config, dict) else getattr(config, "scale_fmt", "")
    return "power_of_two" if kind == "ue8m0" else "exact"


def _has_activation(experts: nn.Module, limit: float, alpha: float) -> bool:
    """Attributes differ by model and release, so this tries the module's gate on some values."""
    if torch.compiler.is_compiling():  # There are no values, but these are FP8Experts.
        other = getattr(experts, "gate_softcap", None) or getattr(experts, "limit_after_act", None)
        return not other and bool(alpha or isinstance(experts.act_fn, (nn.SiLU, SiLUActivation)))
    points = torch.tensor(_PROBE_POINTS, dtype=torch.float32, device="cpu")
    gate, up = torch.meshgrid(points, points, indexing="ij")
    theirs = experts._apply_gate(torch.cat([gate, up], dim=1))
    if limit:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    ours = gate * torch.sigmoid(alpha * gate) * (up + 1) if alpha else nn.functional.silu(gate) * up
    return bool(torch.allclose(theirs, ours, rtol=1e-4, atol=1e-4))
