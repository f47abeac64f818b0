"""DeepGEMM's scale tensors: FP32, or int32 words that each hold four E8M0 scales along k."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..binding import MoegemmError
from ..ops.packing import MXFP4_GROUP

Block = tuple[int, int]  # The rows and columns that share a scale.

WORDS = torch.int32
MX_BLOCK = (1, MXFP4_GROUP)
_SCALES_PER_WORD = 4
_TMA_BYTES = 16
_E8M0_NAN = 255


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def align(x: int, y: int) -> int:
    return ceil_div(x, y) * y


def get_tma_aligned_size(x: int, element_size: int) -> int:
    return align(x, _TMA_BYTES // element_size)


def get_mn_major_tma_aligned_tensor(scales: Tensor) -> Tensor:
    """Returns its argument: the GEMMs read scales of any strides."""
    return scales


def get_mn_major_tma_aligned_packed_ue8m0_tensor(
    sf: Tensor, psum_layout: Tensor | None = None
) -> Tensor:
    """Packs FP32 powers of two into column-major words. Padding rows may hold anything."""
    *outer, rows, cols = sf.shape
    exponents = torch.nn.functional.pad(as_e8m0(sf), (0, -cols % _SCALES_PER_WORD))
    words = exponents.flatten().view(WORDS).view(*outer, rows, ceil_div(cols, _SCALES_PER_WORD))
    columns = words.new_empty((*outer, words.shape[-1], get_tma_aligned_size(rows, WORDS.itemsize)))
    return columns.mT[..., :rows, :].copy_(words)


def transform_sf_into_required_layout(
    sf: Tensor,
    mn: int,
    k: int,
    recipe: Sequence[int],
    num_groups: int | None = None,
    is_sfa: bool | None = None,
    disable_ue8m0_cast: bool = False,
    psum_layout: Tensor | None = None,
) -> Tensor:
    """Checks the shape. Scales per 1x32 are packed, as by DeepGEMM. Others serve as given."""
    if (len(recipe) == 3) == (is_sfa is None):
        raise MoegemmError(f"recipe is {recipe}; is_sfa goes with three sizes, and only then")
    block = (recipe[1 if is_sfa is False else 0], recipe[-1])
    cols = ceil_div(k, block[1] * (_SCALES_PER_WORD if sf.dtype is WORDS else 1))
    expected = [*([] if num_groups is None else [num_groups]), ceil_div(mn, block[0]), cols]
    if list(sf.shape) != expected:
        raise MoegemmError(f"sf has shape {list(sf.shape)}; expected: {expected}")
    if block == MX_BLOCK and sf.dtype is torch.float32 and not disable_ue8m0_cast:
        return get_mn_major_tma_aligned_packed_ue8m0_tensor(sf)
    return sf


def unpacked(scales: Tensor, k: int, block: Block) -> Tensor:
    """Returns a tensor with an element for each scale, as the ops take it."""
    if scales.dtype is not WORDS:
        return scales
    cols = ceil_div(k, block[1])
    if scales.shape[-1] != (words := ceil_div(cols, _SCALES_PER_WORD)):
        raise MoegemmError(
            f"int32 scales have shape {list(scales.shape)}; k={k} in groups of {block[1]} needs"
            f" {words} in a row"
        )
    return scales[..., None].view(torch.uint8).flatten(-2)[..., :cols]


def as_e8m0(scales: Tensor) -> Tensor:
    """Returns bytes. What is neither 0 nor a power of two becomes NaN, and is never rounded."""
    if not scales.is_floating_point():
        return scales
    rounded = scales.to(torch.float8_e8m0fnu)
    exact = (rounded.float() == scales.float()) | (scales.float() == 0)
    return rounded.view(torch.uint8).where(exact, _E8M0_NAN)
