"""Expert layers of well-known models, and the ways in which checkpoints quantize them."""

from typing import Any, NamedTuple

import torch

Settings = dict[str, Any]


def _compressed(form: str, weights: Settings, inputs: Settings | None) -> Settings:
    scheme = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {
        "quant_method": "compressed-tensors",
        "format": f"{form}-quantized",
        "config_groups": {"all": scheme},
    }


def _by_channel(kind: str) -> Settings:
    numbers = {"type": kind, "num_bits": 8}
    inputs = numbers | {"strategy": "token", "dynamic": True}
    return _compressed(kind, numbers | {"strategy": "channel"}, inputs)


_INT4_WEIGHTS = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32}
# Each is a config.json's `quantization_config`.
QUANTIZATIONS: dict[str, Settings] = {
    "fp8-block": {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": [128, 128],
    },
    "fp8-channel": _by_channel("float"),
    "fp8-tensor": {"quant_method": "modelopt", "quant_algo": "FP8"},
    "int8": _by_channel("int"),
    "mxfp4": {"quant_method": "mxfp4"},
    "nvfp4": {"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4", "group_size": 16},
    "int4": _compressed("pack", _INT4_WEIGHTS, None),
    "mxfp8": {"quant_method": "modelopt", "quant_algo": "MXFP8"},
}
QUANTIZATIONS["mxfp4-v4"] = QUANTIZATIONS["fp8-block"] | {
    "scale_fmt": "ue8m0",
    "expert_dtype": "fp4",
}


class Preset(NamedTuple):
    sizes: tuple[int, int, int, int]  # Experts, top-k, hidden and intermediate.
    quantization: str
    more: Settings = {}  # noqa: RUF012

    @property
    def arguments(self) -> Settings:
        """Of vLLM's FusedMoEFactory."""
        names = ("num_experts", "top_k", "hidden_size", "intermediate_size")
        return dict(zip(names, self.sizes, strict=True)) | self.more


def _biased_router(scoring: str, scale: float, groups: int = 0, chosen: int = 0) -> Settings:
    return {
        "scoring_func": scoring,
        "routed_scaling_factor": scale,
        "e_score_correction_bias": True,
        "router_logits_dtype": torch.float32,
        "use_grouped_topk": groups > 0,
        "num_expert_group": groups or None,
        "topk_group": chosen or None,
    }


_V4 = _biased_router("sqrtsoftplus", 1.5) | {"swiglu_limit": 10.0}
_NEMOTRON = _biased_router("sigmoid", 2.5, 1, 1) | {"activation": "relu2_no_mul"}
_MINIMAX = _biased_router("sigmoid", 2.0) | {
    "activation": "swigluoai_uninterleave",
    **{"swiglu_limit": 7.0, "swiglu_alpha": 1.702, "swiglu_beta": 1.0},
}
PRESETS = {
    "v4pro": Preset((384, 6, 7168, 3072), "mxfp4-v4", _V4),
    "v4flash": Preset((256, 6, 4096, 2048), "mxfp4-v4", _V4),
    "v3": Preset((256, 8, 7168, 2048), "fp8-block", _biased_router("sigmoid", 2.5, 8, 4)),
    "qwen30b": Preset((128, 8, 2048, 768), "fp8-block"),
    "qwen235b": Preset((128, 8, 4096, 1536), "fp8-block"),
    "qwen-next": Preset((512, 10, 2560, 640), "fp8-block"),
    "gptoss": Preset((128, 4, 2880, 2880), "mxfp4", {"activation": "swigluoai", "has_bias": True}),
    "gemma4": Preset((128, 8, 2816, 704), "fp8-channel", {"activation": "gelu_tanh"}),
    "nemotron": Preset((128, 6, 2688, 1856), "fp8-tensor", _NEMOTRON),
    "qwen35b": Preset((256, 8, 2048, 512), "fp8-block"),
    "glm52": Preset((256, 8, 6144, 2048), "fp8-block", _biased_router("sigmoid", 2.5, 1, 1)),
    "k25": Preset((384, 8, 7168, 2048), "int4", _biased_router("sigmoid", 2.827, 1, 1)),
    "minimax-m3": Preset((128, 4, 6144, 3072), "mxfp8", _MINIMAX),
}
