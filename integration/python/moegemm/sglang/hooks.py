"""Where the plugin enters SGLang.

Its registry of runners reaches few formats, and its registry of hooks only logs one that it cannot
apply. So this wraps the constructor of the layer, whatever its quantization config.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

from sglang.srt.layers.moe import topk
from sglang.srt.layers.moe.ep_moe.layer import DeepEPMoE
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.model_executor.model_runner import ModelRunner
from sglang.srt.runtime_context import get_parallel
from torch import Tensor

from ..serving.routing import is_few
from ..serving.summary import UnquantizedError, decide, summarize, verdict_on
from . import PLUGIN, selection
from .method import Method
from .routing import Deferred, routing_of

_init_layer, _init_deepep_layer = FusedMoE.__init__, DeepEPMoE.__init__
_load_model, _select_experts = ModelRunner.load_model, topk.select_experts


def install() -> None:
    FusedMoE.__init__ = _build_layer
    DeepEPMoE.__init__ = _build_deepep_layer
    ModelRunner.load_model = _load_and_report
    topk.select_experts = _defer_selection


@functools.wraps(_init_layer)
def _build_layer(layer: Any, *args: Any, **kwargs: Any) -> None:
    given = inspect.signature(_init_layer).bind(layer, *args, **kwargs).arguments
    if (config := given.get("quant_config")) is None:
        _init_layer(layer, *args, **kwargs)
        layer.moegemm_verdict = UnquantizedError()
        return
    choose = functools.partial(_choose_method, config.get_quant_method, given)
    with mock.patch.object(config, "get_quant_method", choose):
        _init_layer(layer, *args, **kwargs)
    if isinstance(layer.quant_method, Method):
        layer.quant_method.instruct(layer.dispatcher)


@functools.wraps(_init_deepep_layer)
def _build_deepep_layer(layer: Any, *args: Any, **kwargs: Any) -> None:
    _init_deepep_layer(layer, *args, **kwargs)
    if isinstance(layer.quant_method, Method):
        layer.deprecate_flag = True  # Without it, the layer does not call its method.


def _choose_method(
    get_quant_method: Callable[[Any, str], Any], given: dict[str, Any], layer: Any, prefix: str
) -> Any:
    stock = functools.cache(functools.partial(get_quant_method, layer, prefix))
    if not PLUGIN.is_on():  # As for the benchmark's other contenders.
        return stock()
    return decide(PLUGIN, layer, prefix, lambda: selection.choose(layer, given, stock), stock)


@functools.wraps(_select_experts)
def _defer_selection(
    hidden_states: Tensor, router_logits: Tensor, topk_config: Any, **more: Any
) -> Any:
    select = functools.partial(_select_experts, hidden_states, router_logits, topk_config, **more)
    is_plain = all(value is None for name, value in more.items() if name != "layer_id")
    if is_plain and is_few(router_logits) and (routing := routing_of(topk_config, router_logits)):
        return Deferred.of(routing, select)
    return select()


@functools.wraps(_load_model)
def _load_and_report(runner: Any) -> None:
    _load_model(runner)
    layers = [module for module in runner.model.modules() if isinstance(module, FusedMoE)]
    is_whole_model = not runner.is_draft_worker and get_parallel().pp_size == 1
    summarize(PLUGIN, [verdict_on(layer) for layer in layers], is_whole_model=is_whole_model)
