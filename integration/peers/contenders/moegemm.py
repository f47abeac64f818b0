"""moegemm, through its vtable: unpadded offsets or masked rows, with row-major scales."""

from collections.abc import Iterator

import torch

from moegemm import abi
from moegemm.binding import Context

from ..buffers import Buffers
from ..casefile import MASKED_CAPACITY
from ..problem import Problem
from ..results import OURS
from . import Variant


class Moegemm:
    def __init__(self, api: abi.Api, config: str = "") -> None:
        """`config` pins choices that the heuristics would make."""
        self.name = f"{OURS}[{config}]" if config else OURS
        self.version: str = api.version.decode()
        self._context = Context(abi.ContextDesc(backend=abi.Backend.CUDA), api)
        self._config = config.encode() or None

    def variants(self, problem: Problem) -> Iterator[Variant]:
        case = problem.case
        desc = abi.GemmDesc(
            experts=case.experts,
            n=case.n,
            k=case.k,
            max_rows=MASKED_CAPACITY if case.masked else case.rows,
            expected_rows=case.rows,
            layout=abi.Layout.MASKED if case.masked else abi.Layout.OFFSETS,
            config=self._config,
        )
        plan = self._context.plan_gemm(desc)
        buffers = Buffers(problem)
        workspace_bytes = self._context.query_gemm(desc).workspace_bytes
        workspace = torch.empty(workspace_bytes, dtype=torch.uint8, device=problem.input.device)

        def launch() -> None:
            args = abi.GemmArgs(
                rows=desc.max_rows,
                expert_index=(buffers.counts if case.masked else buffers.offsets).data_ptr(),
                input=buffers.input.data_ptr(),
                input_scales=buffers.input_scales.data_ptr(),
                weights=problem.weights.data_ptr(),
                weight_scales=problem.weight_scales.data_ptr(),
                output=buffers.output.data_ptr(),
                workspace=workspace.data_ptr(),
                workspace_bytes=workspace_bytes,
                stream=torch.cuda.current_stream().cuda_stream,
            )
            plan.run(args)

        yield Variant(self._context.gemm_configs(desc)[0].config.decode(), buffers, launch)
