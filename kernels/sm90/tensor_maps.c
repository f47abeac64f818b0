#include "kernels/sm90/tensor_maps.h"

#include "kernels/cuda/tensor_map.h"
#include "kernels/family.h"

mg_cuda_result mg_encode_tensor_maps(const mg_sm90_params *params, mg_tensor_maps *maps) {
  const mg_gemm *gemm = &params->gemm;
  const int32_t rows = mg_total_rows(&gemm->routing);
  CUresult error = mg_encode_output(&maps->output, gemm);
  if (!error && !mg_is_packed(gemm->weight_type))
    error = mg_encode_weights(&maps->weights, gemm, mg_kernels[params->config.kernel].tile_n);
  for (int32_t i = 0; !error && i < params->token_maps; i++)
    error = mg_encode_tensor(&maps->tokens[i],
                             mg_ragged(gemm->input, 1, rows, gemm->k, gemm->input_stride,
                                       (uint32_t)mg_token_box_rows(i)),
                             CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  return mg_driver_result("cuTensorMapEncodeTiled", error);
}
