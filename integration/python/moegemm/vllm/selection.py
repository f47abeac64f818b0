"""Decides whether moegemm runs one of vLLM's expert layers, and by which recipe."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.config.quantization import user_activation_override
from vllm.model_executor.layers.fused_moe.oracle import int_wna16
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
    compressed_tensors_moe_w4a8_fp8 as w4a8,
)
from vllm.model_executor.layers.quantization.online.requantization import (
    skip_checkpoint_backend_selection,
)

from .. import checkpoints
from ..checkpoints import MXFP4, UNQUANTIZED, DeclinedError, Inputs, Recipe, WeightFormat
from ..ops import LayerOptions
from ..serving.precision import precision
from . import PLUGIN, muse_spark
from .experts import experts_class
from .method import Method, adopt
from .schemes import Scheme, key_inputs, read_scheme
from .stored_scales import check_unrounded


def choose(layer: Any, make_stock_method: Callable[[], Any]) -> Method:
    """Raises DeclinedError, and then has changed nothing."""
    try:
        method = _without_kernels(make_stock_method)
    except Exception as error:  # vLLM may still manage, with a kernel to ask.
        raise DeclinedError(f"vLLM sets them up only for its own kernels ({error})") from error
    try:
        scheme = read_scheme(method)
        if muse_spark.owns(type(layer)):
            muse_spark.check(layer.moe_config, scheme.weights)
        recipe = _make_recipe(layer, scheme)
        _check_deployment(layer.moe_config, recipe)
    except AttributeError as error:
        raise DeclinedError(PLUGIN.moved_names(error)) from error
    return adopt(method, recipe, scheme.layout)


def _without_kernels(make_stock_method: Callable[[], Any]) -> Any:
    """vLLM's choice of a backend would raise where it has no kernel."""
    with (
        skip_checkpoint_backend_selection(),
        mock.patch.object(w4a8, "select_w4a8_moe_backend", return_value=(None, None)),
    ):
        try:
            return make_stock_method()
        except AssertionError:  # It lets integers have a scale per channel only for Marlin.
            marlin = int_wna16.WNA16MoEBackend.MARLIN
            with mock.patch.object(int_wna16.WNA16MoEKernelOracle, "placeholder_backend", marlin):
                return make_stock_method()


def _make_recipe(layer: Any, scheme: Scheme) -> Recipe:
    moe = layer.moe_config
    weights, inputs, _ = scheme
    if moe.moe_backend != "auto":
        raise DeclinedError(f"--moe-backend is {moe.moe_backend}")
    requested = _requested_inputs(layer)
    invariant, strict = envs.VLLM_BATCH_INVARIANT, envs.VLLM_STRICT_QUANT_SCHEME
    allowed = precision(is_strict=invariant or strict or bool(requested and requested.static))
    recipe = checkpoints.make_recipe(
        weights,
        requested or _checkpoint_inputs(weights, inputs),
        _activation(moe)._replace(batch_invariant=invariant, precision=allowed),
        moe.intermediate_size_per_partition,
        exact=bool(requested) or strict,
        dtype=moe.in_dtype,
        device=torch.device(moe.device),
    )
    if weights.is_int4 or (weights.type == "INT8" and inputs == UNQUANTIZED):
        check_unrounded(get_current_vllm_config().model_config)
    if recipe.inputs.static and not inputs.static:
        raise DeclinedError("static input scales are asked for, and the checkpoint has none")
    return recipe


def _requested_inputs(layer: Any) -> Inputs | None:
    """What the user's --quantization-config asks for this layer."""
    key, given = user_activation_override("moe", get_current_vllm_config())
    online = getattr(layer.quant_config, "online_quantization_config", None)
    if target := online and online.get_activation_override(type(layer), layer.layer_name):
        key, given = target.activation, True
    if not given:
        return None
    inputs = key_inputs(key)
    rounds = key and _declared_inputs().power_of_two and not inputs.static
    return inputs._replace(power_of_two=True) if rounds else inputs


def _checkpoint_inputs(weights: WeightFormat, inputs: Inputs) -> Inputs:
    """The method's `inputs` are only a default for MXFP4, but strict mode insists on them."""
    declared, strict = _declared_inputs(), envs.VLLM_STRICT_QUANT_SCHEME
    if weights == MXFP4 and declared != UNQUANTIZED and not strict:
        return declared
    rounds = declared.power_of_two and weights.has_blocks and inputs != UNQUANTIZED
    return inputs._replace(power_of_two=True) if rounds else inputs


def _declared_inputs() -> Inputs:
    model = get_current_vllm_config().model_config
    for config in (model.hf_config, model.hf_text_config) if model else ():
        if quantization := getattr(config, "quantization_config", None):
            return checkpoints.declared_inputs(quantization)
    return UNQUANTIZED


def _activation(moe: Any) -> LayerOptions:
    name = moe.activation.value.removesuffix("_no_mul")
    return checkpoints.activation(
        name,
        gated=moe.activation.is_gated,
        limit=moe.activation_situ_beta if name == "situ" else moe.swiglu_limit,
        alpha=moe.swiglu_alpha,
        offset=moe.swiglu_beta,
        up_limit=moe.activation_situ_linear_beta,
    )


def _check_deployment(moe: Any, recipe: Recipe) -> None:
    experts = experts_class(moe)
    if moe.is_lora_enabled:
        raise DeclinedError("they have LoRA adapters")
    if not experts._supports_parallel_config(moe.moe_parallel_config):
        raise DeclinedError(f"the all-to-all backend is {moe.moe_parallel_config.all2all_backend}")
    # vLLM's loader cuts biases evenly, however it cuts weights. gpt-oss has a loader of its own.
    padded = recipe.options.intermediate != moe.intermediate_size_per_partition
    is_gpt_oss = recipe.weights == MXFP4 and recipe.options.gate_order == "alternating"
    if padded and moe.has_bias and not is_gpt_oss:
        raise DeclinedError("they have biases, and their ranks' shares are no multiple of 32")
    _, reason = experts.is_supported_config(experts, moe, None, None, moe.activation_format)
    if reason:
        raise DeclinedError(f"moegemm's {reason}")
    sizes = (moe.num_local_experts, moe.hidden_dim, moe.experts_per_token)
    recipe.check(torch.device(moe.device), moe.in_dtype, *sizes)
