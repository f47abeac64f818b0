"""DeepGEMM's m-grouped FP8 and FP4 GEMMs, with its arguments: `from moegemm import deep_gemm`."""

from . import utils
from .gemm import (
    m_grouped_fp8_fp4_gemm_nn_contiguous,
    m_grouped_fp8_fp4_gemm_nt_contiguous,
    m_grouped_fp8_fp4_gemm_nt_masked,
)
from .scales import transform_sf_into_required_layout
from .settings import get_num_sms, set_num_sms
from .utils import *  # noqa: F403

m_grouped_fp8_gemm_nn_contiguous = m_grouped_fp8_fp4_gemm_nn_contiguous
m_grouped_fp8_gemm_nt_contiguous = m_grouped_fp8_fp4_gemm_nt_contiguous
m_grouped_fp8_gemm_nt_masked = m_grouped_fp8_fp4_gemm_nt_masked
fp8_m_grouped_gemm_nt_masked = m_grouped_fp8_fp4_gemm_nt_masked

__all__ = [
    "fp8_m_grouped_gemm_nt_masked",
    "get_num_sms",
    "m_grouped_fp8_fp4_gemm_nn_contiguous",
    "m_grouped_fp8_fp4_gemm_nt_contiguous",
    "m_grouped_fp8_fp4_gemm_nt_masked",
    "m_grouped_fp8_gemm_nn_contiguous",
    "m_grouped_fp8_gemm_nt_contiguous",
    "m_grouped_fp8_gemm_nt_masked",
    "set_num_sms",
    "transform_sf_into_required_layout",
    "utils",
]
__all__ += utils.__all__
