"""Gives each of vLLM's expert layers to moegemm, or logs why it stays with vLLM's own kernels.

vLLM's own list of backends is open only to platform plugins, so this replaces the layer instead,
through the registry of out-of-tree layers, and changes nothing in it but how its experts run.
"""

import functools
from typing import Any

from vllm.config import get_current_vllm_config
from vllm.config.quantization import quant_key_name, user_activation_override
from vllm.logger import init_logger
from vllm.model_executor.custom_op import op_registry_oot
from vllm.model_executor.layers.fused_moe import routed_experts
from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase
from vllm.model_executor.layers.fused_moe.oracle.fp8 import Fp8MoeBackend
from vllm.model_executor.layers.quantization.fp8 import Fp8Config, Fp8MoEMethod
from vllm.model_executor.layers.quantization.mxfp4 import Mxfp4MoEMethod
from vllm.model_executor.layers.quantization.online.requantization import (
    skip_checkpoint_backend_selection,
)
from vllm.model_executor.layers.quantization.utils.quant_utils import (
    kFp8Dynamic128Sym,
    kMxfp4Static,
)

from ..ops.quantizer import GROUP
from .experts import BatchedExperts, Experts, StandardExperts
from .mxfp4 import PackedMxfp4Method

logger = init_logger("vllm.moegemm")  # Only loggers under vllm have its handler.


# It keeps its base's name, since some of vLLM's quantization configs match layers by that.
class RoutedExperts(routed_experts.RoutedExperts):  # type: ignore[misc]
    def _get_quant_method(
        self, prefix: str, quant_config: Any, moe_config: FusedMoEConfig
    ) -> FusedMoEMethodBase:
        stock = functools.partial(super()._get_quant_method, prefix, quant_config, moe_config)
        experts = _experts_class(moe_config.activation_format.is_batched, _scale_rounding())
        if not (reason := _why_not_checkpoint(quant_config)):
            with skip_checkpoint_backend_selection():  # It raises where vLLM has no kernel.
                method = stock()
            reason = _why_not(experts, method, moe_config)
        if reason:
            logger.warning_once("moegemm leaves these experts to vLLM: %s", reason)
            return stock()
        logger.info_once("moegemm runs these experts, as %s", experts.__name__)
        if type(method) is Mxfp4MoEMethod:
            return PackedMxfp4Method(moe_config, experts)
        method.fp8_backend, method.experts_cls = Fp8MoeBackend.OOT, experts
        return method


def install() -> None:
    installed = op_registry_oot.get(RoutedExperts.__name__)
    if installed is None:
        routed_experts.RoutedExperts.register_oot(RoutedExperts)
    elif installed is not RoutedExperts:
        logger.warning_once("moegemm leaves all experts to %s, which came first", str(installed))


def _why_not_checkpoint(config: Any) -> str:
    """DeepSeek-V4's config is one of block FP8, whatever its experts are."""
    if config is None:
        return "the checkpoint is not quantized"
    if not isinstance(config, Fp8Config):
        return f"it runs fp8 checkpoints, and this one is {config.get_name()}"
    if list(config.weight_block_size or ()) != [GROUP, GROUP]:
        return f"weight_block_size is {config.weight_block_size}, and not {GROUP} by {GROUP}"
    return ""


def _why_not(experts: type[Experts], method: FusedMoEMethodBase, config: FusedMoEConfig) -> str:
    if type(method) not in (Fp8MoEMethod, Mxfp4MoEMethod):
        return f"it runs FP8 and MXFP4 experts, and these have {type(method).__name__}"
    if config.moe_backend != "auto":
        return f"--moe-backend is {config.moe_backend}"
    inputs, requested = user_activation_override("moe", get_current_vllm_config())
    if requested and inputs != kFp8Dynamic128Sym:
        return f"--quantization-config.moe.activation is {quant_key_name(inputs) or 'null'}"
    weight_key = kMxfp4Static if type(method) is Mxfp4MoEMethod else method.weight_quant_key
    _, reason = experts.is_supported_config(
        experts, config, weight_key, kFp8Dynamic128Sym, config.activation_format
    )
    return reason or ""


def _scale_rounding() -> str:
    model = get_current_vllm_config().model_config
    quantization = getattr(model and model.hf_config, "quantization_config", None) or {}
    return "power_of_two" if quantization.get("scale_fmt") == "ue8m0" else "exact"


@functools.cache
def _experts_class(batched: bool, scale_rounding: str) -> type[Experts]:
    """vLLM makes the experts itself, again after each reload, so a setting rides on the class."""
    base = BatchedExperts if batched else StandardExperts
    return type(base.__name__, (base,), {"scale_rounding": scale_rounding})
