"""Where the plugin enters vLLM.

vLLM's own list of backends is open only to platform plugins, and its registry of layers goes by
class name, which misses every subclass. So this wraps the method that gives a layer its kernels.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.fused_moe.runner.shared_experts import SharedExpertsOrder
from vllm.model_executor.model_loader import utils as loading
from vllm.v1.worker.ubatch_utils import SMControlContextManager

from ..ops.devices import TUNING_VARIABLE
from ..serving.precision import PRECISION_VARIABLE
from ..serving.routing import is_few, may_route
from ..serving.summary import decide, summarize, verdict_on
from . import PLUGIN, SWITCH, muse_spark, selection
from .experts import Experts
from .method import Method
from .routing import routing_of

_get_quant_method = RoutedExperts._get_quant_method
_route_and_run = MoERunner._apply_quant_method
_finalize_model_weights = loading.finalize_model_weights
_reserve_sms, _release_sms = SMControlContextManager.__enter__, SMControlContextManager.__exit__


def install() -> None:
    RoutedExperts._get_quant_method = _choosing(_get_quant_method)
    RoutedExperts.__init_subclass__ = classmethod(_enter_subclass)
    MoERunner.__init_subclass__ = classmethod(_enter_runner_subclass)
    MoERunner._apply_quant_method = _hand_over_logits
    loading.finalize_model_weights = _finalize_and_report
    SMControlContextManager.__enter__ = _limit_sms
    SMControlContextManager.__exit__ = _lift_sm_limit
    # vLLM keys its compile cache by the variables that it knows, and hands them to its workers.
    for name in (SWITCH, PRECISION_VARIABLE, TUNING_VARIABLE):
        envs.environment_variables[name] = functools.partial(os.getenv, name)


def _enter_subclass(layer_class: Any) -> None:
    """Others that choose their own method may compute something else, and are left alone."""
    if muse_spark.owns(layer_class):
        layer_class._get_quant_method = _choosing(layer_class._get_quant_method)


def _enter_runner_subclass(runner_class: Any) -> None:
    """Muse Spark's runner gives its finalizer only to the methods that it knows."""
    if not muse_spark.owns(runner_class):
        return
    build = runner_class.__init__

    @functools.wraps(build)
    def build_and_share(runner: Any, *args: Any, **kwargs: Any) -> None:
        build(runner, *args, **kwargs)
        if isinstance(method := runner.routed_experts.quant_method, Method):
            method.finalizer = runner.post_expert_finalize

    runner_class.__init__ = build_and_share


def _choosing(get_own_method: Callable[..., Any]) -> Callable[..., Any]:
    def choose(layer: Any, prefix: str, quant_config: Any, moe_config: Any) -> Any:
        arguments = (layer, prefix, quant_config, moe_config)
        stock = functools.partial(get_own_method, *arguments)
        if not PLUGIN.is_on():  # As for the benchmark's other contenders.
            return stock()
        plain = functools.partial(_get_quant_method, *arguments)
        return decide(PLUGIN, layer, prefix, lambda: selection.choose(layer, plain), stock)

    return choose


def _hand_over_logits(
    runner: Any,
    hidden_states: Tensor,
    router_logits: Tensor,
    shared_experts_input: Tensor | None,
    **more: Any,
) -> Any:
    """vLLM's own way to pass logits holds for all of a layer's calls, and this for few tokens."""
    layer, shared = runner.routed_experts, runner.shared_experts
    method, overlapping = layer.quant_method, more.get("shared_experts_overlapping", False)
    may_take = False
    if isinstance(method, Method):
        experts = method.moe_kernel.fused_experts
        experts.shares_gpu = overlapping
        may_take = (
            is_few(router_logits) and may_route(experts.options()) and method.takes_logits(layer)
        )
    if not may_take or not (routing := routing_of(runner.router, router_logits)):
        return _route_and_run(runner, hidden_states, router_logits, shared_experts_input, **more)
    runner._maybe_apply_shared_experts(shared_experts_input, SharedExpertsOrder.NO_OVERLAP)
    output = method.apply_scored(layer, hidden_states, routing)
    if overlapping:
        shared.wait()
    return None if shared is None else shared.output, output


def _finalize_and_report(model: nn.Module, *args: Any, **kwargs: Any) -> None:
    _finalize_model_weights(model, *args, **kwargs)
    layers = [module for module in model.modules() if isinstance(module, RoutedExperts)]
    config = get_current_vllm_config()
    summarize(
        PLUGIN,
        [verdict_on(layer) for layer in layers],
        is_whole_model=not config.speculative_config
        and config.parallel_config.pipeline_parallel_size == 1,
    )


def _limit_sms(control: Any) -> None:
    """While two batches overlap, vLLM keeps some SMs for the one that communicates."""
    _reserve_sms(control)
    Experts.sm_limit = control.compute_sms


def _lift_sm_limit(control: Any, *exception: Any) -> None:
    Experts.sm_limit = 0
    _release_sms(control, *exception)
