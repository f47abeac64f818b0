"""Decides whether moegemm runs one of SGLang's expert layers, and by which recipe."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.moe import utils as backends
from sglang.srt.platforms import current_platform
from sglang.srt.runtime_context import get_device, get_exec, get_lora, get_model, get_parallel

from .. import checkpoints
from ..checkpoints import MXFP4, UNQUANTIZED, DeclinedError, Inputs, Recipe
from ..ops import LayerOptions
from ..serving.precision import precision
from . import PLUGIN
from .method import Method, wire_type
from .schemes import Scheme, read_scheme

# Others fill parameters that are already in the layout of one of SGLang's kernels.
_LOAD_FORMATS = (
    *("auto", "pt", "safetensors", "npcache", "mistral", "dummy"),
    *("fastsafetensors", "instanttensor", "runai_streamer"),
)
_SITU_LIMIT = 4.0  # Where a model gives none.


def choose(layer: Any, given: dict[str, Any], make_stock_method: Callable[[], Any]) -> Method:
    """`given` are the arguments of the layer's constructor. Raises DeclinedError."""
    try:
        scheme = read_scheme(layer, make_stock_method)
        recipe = _make_recipe(layer, scheme)
        _check_server(recipe, layer.hidden_size)
        _check_model(layer, given, recipe)
    except AttributeError as error:
        raise DeclinedError(PLUGIN.moved_names(error)) from error
    sizes = (layer.num_local_experts, layer.hidden_size, layer.top_k)
    recipe.check(_device(), layer.params_dtype, *sizes)
    return Method(scheme, recipe)


def _device() -> torch.device:
    return torch.empty(0, device=get_device().device).device  # With its index.


def _make_recipe(layer: Any, scheme: Scheme) -> Recipe:
    deterministic = get_exec().deterministic.enable_deterministic_inference
    inputs = _mxfp4_inputs(scheme.inputs) if scheme.weights == MXFP4 else scheme.inputs
    return checkpoints.make_recipe(
        scheme.weights,
        inputs,
        _activation(layer.moe_runner_config)._replace(
            batch_invariant=deterministic, precision=precision(is_strict=deterministic)
        ),
        layer.intermediate_size_per_partition,
        dtype=layer.params_dtype,
        device=_device(),
    )


def _mxfp4_inputs(declared: Inputs) -> Inputs:
    requested = get_exec().moe.flashinfer_mxfp4_moe_precision
    if requested == "bf16":
        return UNQUANTIZED
    return Inputs("FP8") if declared == UNQUANTIZED and requested == "fp8" else declared


def _activation(config: Any) -> LayerOptions:
    """SGLang tells the variants of SiLU by which of their parameters are set."""
    name, alpha, limit = config.activation, config.gemm1_alpha, config.gemm1_clamp_limit
    if config.is_gated and name == "situ":
        return checkpoints.activation(name, limit=alpha or _SITU_LIMIT, up_limit=limit)
    if config.is_gated and name == "silu" and limit and config.gemm1_beta in (None, 1):
        if alpha is None:
            return checkpoints.activation("swiglustep", limit=limit)
        order = "alternating" if config.gate_up_interleaved else "stacked"
        return LayerOptions("gpt_oss", float(limit), float(alpha), order)
    if alpha or limit:
        raise DeclinedError(f"moegemm lacks their activation, {name} with these parameters")
    return checkpoints.activation(name, gated=config.is_gated, limit=config.swiglu_limit)


def _check_server(recipe: Recipe, hidden: int) -> None:
    moe, offload = get_exec().moe, get_exec().offload
    runner, all_to_all = backends.get_moe_runner_backend(), backends.get_moe_a2a_backend()
    load_format, wire = get_model().load_format, moe.deepep_dispatcher_output_dtype
    unsupported = {
        "SGLang's CPU engine is on": current_platform.is_cpu(),  # Whose models scale the output.
        f"--moe-runner-backend is {runner.value}": backends.is_moe_runner_backend_explicit(runner),
        f"--moe-a2a-backend is {all_to_all.value}": all_to_all.value not in ("none", "deepep"),
        f"--deepep-dispatcher-output-dtype is {wire}, and they need {recipe.inputs}": (
            all_to_all.is_deepep() and wire not in ("auto", "bf16", wire_type(recipe, hidden))
        ),
        f"--load-format is {load_format}": load_format not in _LOAD_FORMATS,
        "the weight cache is on": get_model().weight_cache_mode != "off",
        "the megakernel is on": get_exec().kernel.enable_nvidia_megakernel,
        "LoRA is on": get_lora().enable_lora or get_lora().lora_paths,
        "batch overlap is on": backends.is_tbo_enabled() or backends.is_sbo_enabled(),
        "elastic expert parallelism is on": moe.elastic_ep_backend,
        "their weights are offloaded, paged or fetched from other ranks": (
            offload.cpu_offload_gb > 0
            or offload.offload_group_size > 0
            or moe.kt_weight_path
            or moe.enable_paged_experts
            or get_parallel().dwdp_size > 1
        ),
    }
    _decline_any(unsupported)


def _check_model(layer: Any, given: dict[str, Any], recipe: Recipe) -> None:
    config, share = layer.moe_runner_config, layer.intermediate_size_per_partition
    # Only gpt-oss's loader cuts at whole groups, and gives w2's bias to one rank.
    is_gpt_oss = layer.quant_config.get_name() == "mxfp4" and layer.with_bias
    unsupported = {
        "their model sums the experts itself": config.no_combine,
        "their model lays out their weights itself": (
            layer.use_presharded_weights
            or given.get("use_weight_loader_fused")
            or (layer.allow_fp8_blockwise_tail and recipe.weights != recipe.stored)
        ),
        "their model weights the inputs of several experts, or across ranks": (
            config.apply_router_weight_on_input
            and (layer.top_k > 1 or backends.get_moe_a2a_backend().is_deepep())
        ),
        "they have biases, which SGLang loads only for gpt-oss": layer.with_bias and not is_gpt_oss,
        f"a rank's intermediate size, {share}, is no multiple of 32": (
            recipe.options.intermediate != share and not is_gpt_oss
        ),
        "their groups are reordered, so a rank's share of w2 has groups of unequal size": (
            recipe.weights.is_reordered and layer.moe_tp_size > 1
        ),
        f"they have {recipe.inputs}": recipe.inputs.static,
    }
    _decline_any(unsupported)


def _decline_any(reasons: dict[str, object]) -> None:
    for reason, holds in reasons.items():
        if holds:
            raise DeclinedError(reason)
