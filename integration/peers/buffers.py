"""A problem's rows, laid out as a contender wants them, and the check of its output."""

import torch

from .problem import Problem

# Of any row's error, relative to its norm. Rounding to BF16 accounts for 1.7e-3, and a kernel that
# adds split sums in BF16 for a few times that. Scales of the wrong block give 5e-2 and more.
TOLERANCE = 1.5e-2


class WrongResultError(Exception):
    pass


class Buffers:
    """Two-dimensional buffers in which experts start at `Case.offsets`. Padding rows are zero."""

    def __init__(self, problem: Problem, alignment: int = 1) -> None:
        case = problem.case
        device = problem.input.device
        offsets = case.offsets(alignment)
        self.height = offsets[-1]
        self.offsets = torch.tensor(offsets, dtype=torch.int32, device=device)
        self.counts = torch.tensor(case.counts, dtype=torch.int32, device=device)
        self.output = torch.empty((self.height, case.n), dtype=torch.bfloat16, device=device)

        ids = torch.full((self.height,), -1, dtype=torch.int32)
        for expert, count in enumerate(case.counts):
            ids[offsets[expert] : offsets[expert] + count] = expert
        self.row_ids = ids.to(device)
        self._owned_rows = (ids >= 0).nonzero().flatten().to(device)
        self._reference = problem.reference
        self.input = self._spread(problem.input.view(torch.uint8)).view(problem.input.dtype)
        self.input_scales = self._spread(problem.input_scales)

    def _spread(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.new_zeros((self.height, rows.shape[1])).index_copy_(0, self._owned_rows, rows)

    def poison_output(self) -> None:
        self.output.fill_(float("nan"))

    def check_output(self) -> None:
        difference = self.output.index_select(0, self._owned_rows).float() - self._reference
        errors = difference.norm(dim=1) / self._reference.norm(dim=1)
        right = int((errors <= TOLERANCE).sum())  # NaN compares false.
        if right != len(errors):
            raise WrongResultError(
                f"{len(errors) - right} of {len(errors)} rows are wrong;"
                f" the largest relative error is {float(errors.max()):.3g}"
            )
