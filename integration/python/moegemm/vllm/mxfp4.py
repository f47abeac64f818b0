"""vLLM's MXFP4 method, which loads DeepSeek-V4's experts, with moegemm's packing and no padding."""

from typing import Any

from torch import nn
from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig, FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase
from vllm.model_executor.layers.fused_moe.oracle.base import make_moe_kernel
from vllm.model_executor.layers.fused_moe.oracle.mxfp4 import (
    Mxfp4MoeBackend,
    make_mxfp4_moe_quant_config,
)
from vllm.model_executor.layers.quantization.mxfp4 import Mxfp4MoEMethod
from vllm.model_executor.layers.quantization.online.requantization import (
    skip_checkpoint_backend_selection,
)
from vllm.model_executor.utils import replace_parameter

from ..ops import pack_mxfp4
from .experts import Experts


class PackedMxfp4Method(Mxfp4MoEMethod):  # type: ignore[misc]
    supports_pre_processed_weights = False
    maybe_roundup_sizes = FusedMoEMethodBase.maybe_roundup_sizes  # Only what a dispatcher needs.

    def __init__(self, moe: FusedMoEConfig, experts: type[Experts]) -> None:
        with skip_checkpoint_backend_selection():
            super().__init__(moe)
        self.experts_cls = experts

    def process_weights_after_loading(self, layer: Any) -> None:
        _pack(layer, "w13_weight")
        _pack(layer, "w2_weight")
        self.moe_quant_config = self.get_fused_moe_quant_config(layer)
        self.moe_kernel = make_moe_kernel(
            self.moe_quant_config, self.moe, self.experts_cls, layer._expert_routing_tables()
        )

    def get_fused_moe_quant_config(self, layer: Any) -> FusedMoEQuantConfig:
        return make_mxfp4_moe_quant_config(
            Mxfp4MoeBackend.DEEPGEMM_MXFP4,  # Its dispatchers send FP8 with a scale for each 128.
            w1_scale=None,
            w2_scale=None,
            swiglu_limit=layer.swiglu_limit,
            w1_bias=getattr(layer, "w13_bias", None),
            w2_bias=getattr(layer, "w2_bias", None),
        )


def _pack(layer: nn.Module, name: str) -> None:
    """Leaves the packed weights in the parameter of the values, and that of the scales empty.

    A direct reload loads each parameter into the storage that it has. Packed weights have room for
    values and scales both, so the empty one marks the place where the values will end.
    """
    values, scales = getattr(layer, name), getattr(layer, f"{name}_scale")
    end = values.numel()
    replace_parameter(layer, name, pack_mxfp4(values, scales))
    scales.data = getattr(layer, name).data.flatten()[end:end]
