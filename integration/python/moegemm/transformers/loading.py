"""Has `from_pretrained` keep the experts of a moegemm model as their checkpoint stores them.

transformers' own quantizers would dequantize them, or hand them to other kernels. These subclasses
take the experts aside, and leave them the rest of the model.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, WeightTransform
from transformers.quantizers import HfQuantizer
from transformers.quantizers.auto import AUTO_QUANTIZER_MAPPING
from transformers.quantizers.quantizer_compressed_tensors import CompressedTensorsHfQuantizer
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer
from transformers.quantizers.quantizer_mxfp4 import Mxfp4HfQuantizer
from transformers.utils import logging

from ..binding import MoegemmError
from ..checkpoints import DeclinedError
from . import placeholders, sharding, stock_fp8
from .adoption import adopt, leave_unquantized
from .experts import NAME, chooses_moegemm, find_experts, is_quantized, naming
from .files import Source, dropped_keys, read_experts
from .layer import Origin, describe
from .rules import loading_rules

_logger = logging.get_logger("transformers.moegemm")


def register() -> None:
    for quantizer in (_Fp8Quantizer, _CompressedTensorsQuantizer, _Mxfp4Quantizer):
        for method, current in AUTO_QUANTIZER_MAPPING.items():
            if current in quantizer.__bases__:
                AUTO_QUANTIZER_MAPPING[method] = quantizer


class _KeepsExperts(HfQuantizer):  # type: ignore[misc]
    """With another experts implementation it only stops a load that would drop their tensors."""

    serves: bool | None = None  # Whether moegemm runs the experts. None until the model is built.

    def __init__(self, quantization_config: Any, **kwargs: Any) -> None:
        self._asked_to_dequantize = quantization_config.dequantize  # A quantizer may change it.
        super().__init__(quantization_config, **kwargs)

    def validate_environment(self, *args: Any, **kwargs: Any) -> None:
        """It may settle on dequantizing everything, so it waits until the model is known."""
        self._check_machine = partial(super().validate_environment, *args, **kwargs)
        if self.serves is False or not self.pre_quantized:
            self._check_machine()

    def preprocess_model(self, model: PreTrainedModel, **kwargs: Any) -> None:
        modules = find_experts(model)
        self._has_gate = all(experts.has_gate for experts in modules.values())
        self._origins: dict[str, Origin] = {}
        self.serves = (
            self.pre_quantized
            and not self._asked_to_dequantize
            and any(map(chooses_moegemm, modules.values()))
        )
        if self.serves:
            self.quantization_config.dequantize = False
        elif self.pre_quantized:
            self._check_machine()
        files = kwargs.get("checkpoint_files") if self.pre_quantized and modules else None
        stored = self._read(model, files or [])
        ours = {
            path: self._placeholder(path, experts, stored[path])
            for path, experts in modules.items()
            if self.serves and chooses_moegemm(experts) and placeholders.is_plain(stored[path])
        }
        with _taken_aside(model, ours):
            super().preprocess_model(model, **kwargs)
        for path, experts in ours.items():
            model.set_submodule(path, experts)
        sharding.extend_plans(model, [ours[path] for path in self._origins])
        self._check_nothing_is_dropped(model, stored.values())

    def update_weight_conversions(
        self, weight_conversions: list[WeightTransform], *model: PreTrainedModel
    ) -> list[WeightTransform]:
        ours = loading_rules(weight_conversions, self._has_gate) if self.serves else []
        theirs = super().update_weight_conversions(weight_conversions, *model)
        renamings = [rule for rule in theirs if isinstance(rule, WeightRenaming)]
        return [*renamings, *ours, *(rule for rule in theirs if rule not in renamings)]

    def postprocess_model(self, model: PreTrainedModel, **kwargs: Any) -> Any:
        with _taken_aside(model, self._origins):  # transformers 5.17 would round their scales.
            result = super().postprocess_model(model, **kwargs)
        modules = find_experts(model)
        for path in self._origins:
            sharding.shard_the_rest(modules[path])
        quantized = {path: experts for path, experts in modules.items() if is_quantized(experts)}
        plain = Origin(self.quantization_config.to_dict())
        for path, experts in quantized.items():
            with suppress(*() if chooses_moegemm(experts) else [MoegemmError]):
                adopt(experts, self._origins.get(path, plain))
        left = [path for path in modules if path not in quantized]
        for path in left if quantized or self.serves else ():
            leave_unquantized(modules[path])
        if left and self.serves:
            _logger.warning(
                f"moegemm runs {len(quantized)} of {len(modules)} layers of experts. transformers"
                f" runs these, which are not quantized: {', '.join(left)}"
            )
        return result

    def renamings(self) -> list[WeightRenaming]:
        """Those by which the quantizer's own rules reach the usual names of the experts' scales."""
        return []

    def holder(self, experts: nn.Module, tensors: dict[str, Tensor]) -> nn.Module:
        """The module that gets the quantized tensors."""
        return experts

    def _read(self, model: PreTrainedModel, files: list[str]) -> dict[str, dict[str, Source]]:
        files = [file for file in files if str(file).endswith(".safetensors")]
        rules = get_model_conversion_mapping(model)
        rules = [*self.renamings(), *loading_rules(rules, self._has_gate), *rules]
        stored = read_experts(model, files, rules)
        if self.serves and files and not any(stored.values()):
            raise MoegemmError("the checkpoint has no experts under names that moegemm knows")
        return stored

    def _placeholder(self, path: str, experts: nn.Module, sources: dict[str, Source]) -> nn.Module:
        """Refuses what moegemm cannot run before any weight is read."""
        if not placeholders.is_quantized(sources):
            return experts
        with naming(experts):
            parameters = placeholders.parameters(experts, sources)
        experts = self.holder(experts, parameters)
        placeholders.replace_parameters(experts, parameters)
        self._origins[path] = placeholders.origin(path, sources, self.quantization_config.to_dict())
        describe(experts, self._origins[path])
        return experts

    def _check_nothing_is_dropped(
        self, model: PreTrainedModel, layers: Iterable[dict[str, Source]]
    ) -> None:
        keys = [key for sources in layers for key in placeholders.essential_keys(sources)]
        if dropped := dropped_keys(model, keys, get_model_conversion_mapping(model, None, self)):
            advice = "" if self.serves else f'. experts_implementation="{NAME}" keeps them'
            raise MoegemmError(
                f"transformers would load this checkpoint without {dropped[0]} and the like{advice}"
            )


class _Fp8Quantizer(_KeepsExperts, FineGrainedFP8HfQuantizer):  # type: ignore[misc]
    def renamings(self) -> list[WeightRenaming]:
        return [WeightRenaming(r"\.(?:scale|qscale_weight)$", ".weight_scale_inv")]

    def holder(self, experts: nn.Module, tensors: dict[str, Tensor]) -> nn.Module:
        """transformers' own where it computes the same, so that the implementation can change."""
        try:
            theirs = stock_fp8.fp8_experts_like(experts, self.quantization_config)
        except DeclinedError:
            return experts
        return theirs if stock_fp8.can_hold(theirs, tensors) else experts

    def _process_model_before_weight_loading(self, model: PreTrainedModel, **kwargs: Any) -> None:
        with stock_fp8.no_warning_of_nothing_replaced() if self._origins else nullcontext():
            super()._process_model_before_weight_loading(model, **kwargs)
        if self.serves:
            stock_fp8.dequantize_linears_in_each_call(model)


class _CompressedTensorsQuantizer(_KeepsExperts, CompressedTensorsHfQuantizer):  # type: ignore[misc]
    def _process_model_before_weight_loading(self, model: PreTrainedModel, **kwargs: Any) -> None:
        if self.serves:  # It only chooses kernels for the dense layers.
            self._check_machine()
            self.compressor.decompress_model = self._decompress_dense_layers
        super()._process_model_before_weight_loading(model, **kwargs)

    def _decompress_dense_layers(self, model: PreTrainedModel) -> None:
        """In the first call. compressed-tensors then takes over the tensors of all that it sees."""
        with _taken_aside(model, self._origins):
            type(self.compressor).decompress_model(self.compressor, model)


class _Mxfp4Quantizer(_KeepsExperts, Mxfp4HfQuantizer):  # type: ignore[misc]
    """The experts are all that this method quantizes."""

    def _process_model_before_weight_loading(self, model: PreTrainedModel, **kwargs: Any) -> None:
        if not self.serves:
            super()._process_model_before_weight_loading(model, **kwargs)

    def get_weight_conversions(self) -> Any:
        return [] if self.serves else super().get_weight_conversions()


@contextmanager
def _taken_aside(model: PreTrainedModel, paths: Iterable[str]) -> Iterator[None]:
    """Within this, a walk over the model's modules or parameters misses these."""
    with ExitStack() as stack:
        for path in paths:
            parent, _, name = path.rpartition(".")
            put = partial(model.get_submodule(parent).register_module, name)
            stack.callback(put, model.get_submodule(path))
            put(None)
        yield
