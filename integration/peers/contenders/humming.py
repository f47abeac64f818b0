"""Humming, as its heuristics configure it, with dependent launch and either order of scales."""

import json
from collections.abc import Iterator

import humming
import torch
from humming.schema import HummingInputSchema, HummingWeightSchema
from humming.transform import prepare_layer_config, transform_humming_tensors
from humming.tune import get_heuristics_config

from ..buffers import Buffers
from ..problem import SCALE_BLOCK, Problem
from . import Variant

SCALE_ROW_ALIGNMENT = 4  # Of transposed input scales.


class Humming:
    name = "humming"

    def __init__(self) -> None:
        self.version: str = humming.__version__

    def variants(self, problem: Problem) -> Iterator[Variant]:
        layer = _Layer(problem)
        yield layer.variant(transposed_scales=False)
        yield layer.variant(transposed_scales=True)


class _Layer:
    """A problem's weights, packed for Humming."""

    def __init__(self, problem: Problem) -> None:
        self._case = case = problem.case
        self._buffers = Buffers(problem)
        self._config = prepare_layer_config(
            shape_n=case.n,
            shape_k=case.k,
            num_experts=case.experts,
            weight_schema=HummingWeightSchema(
                b_dtype="float8e4m3",
                weight_scale_group_size=SCALE_BLOCK,
                weight_scale_group_size_n=SCALE_BLOCK,
            ),
            input_schema=HummingInputSchema(
                a_dtype="float8e4m3", input_scale_group_size=SCALE_BLOCK
            ),
            torch_dtype=torch.bfloat16,
        )
        self._weights = transform_humming_tensors(
            self._config,
            {"weight": problem.weights.view(torch.int32), "weight_scale": problem.weight_scales},
        )
        self._locks = self._buffers.counts.new_zeros(humming.ops.get_stream_k_locks_numel())

    def variant(self, *, transposed_scales: bool) -> Variant:
        case, buffers = self._case, self._buffers
        compute = {
            "gemm_type": "grouped_masked" if case.masked else "grouped_contiguous",
            "use_m_major_input_scale": transposed_scales,
        }
        # Given the rows, it compiles one kernel and not one for every range of rows.
        tuning = get_heuristics_config(self._config, shape_m=case.rows, **compute)
        scales = buffers.input_scales
        if transposed_scales:
            padding = (0, -buffers.height % SCALE_ROW_ALIGNMENT)
            scales = torch.nn.functional.pad(scales.T, padding).contiguous()

        def launch() -> None:
            humming.ops.humming_gemm(
                layer_config=self._config.to_str(),
                compute_config=json.dumps(compute),
                tuning_config=json.dumps(tuning | {"use_pdl": True}),
                inputs=buffers.input,
                input_scale=scales,
                outputs=buffers.output,
                expert_layout=buffers.counts if case.masked else buffers.offsets,
                locks=self._locks,
                valid_shape_m=case.rows,
                **self._weights,
            )

        return Variant(f"scales={'transposed' if transposed_scales else 'rows'}", buffers, launch)
