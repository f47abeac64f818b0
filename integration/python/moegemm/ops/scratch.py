"""A call's workspace, from PyTorch's allocator.

That keeps every block that it has handed out, and a larger call fits none of them. Each block that
sets a record is therefore as large as all earlier ones together, so that they stay under twice it.
"""

import collections
import contextlib

import torch
from torch import UntypedStorage

# The largest block and the sum of all, by device and stream, which each have their own.
_records: dict[tuple[torch.device, int], tuple[int, int]] = collections.defaultdict(lambda: (0, 0))


def allocate(nbytes: int, device: torch.device, stream: int) -> UntypedStorage:
    """The allocator orders its reuse on the stream, so it may be freed once the work is queued."""
    largest, total = _records[device, stream]
    if nbytes > largest and device.type == "cuda" and not torch.cuda.is_current_stream_capturing():
        record = max(nbytes, total)
        with contextlib.suppress(torch.OutOfMemoryError):
            block = UntypedStorage(record, device=device)
            _records[device, stream] = record, total + record
            return block
    return UntypedStorage(nbytes, device=device)
