#include "kernels/sm90/tensor_maps.h"

#include "kernels/cuda/tensor_map.h"
#include "kernels/family.h"

/* See mg_tensor_maps. The view starts one box before the matrix, where nothing is accessed. */
static mg_tensor ragged(const void *matrix, uint32_t element_bytes, int32_t rows, int32_t cols,
                        int64_t stride, uint32_t box_rows) {
  const cuuint64_t pitch = (cuuint64_t)stride * element_bytes;
  return (mg_tensor){.address = (uintptr_t)matrix - box_rows * pitch,
                     .element_bytes = element_bytes,
                     .extents = {(cuuint64_t)cols, box_rows, (cuuint64_t)rows + 1},
                     .stride_bytes = {pitch, pitch},
                     .box_rows = box_rows};
}

mg_cuda_result mg_encode_tensor_maps(const mg_sm90_params *params, mg_tensor_maps *maps) {
  const mg_gemm *gemm = &params->gemm;
  const int32_t rows = mg_total_rows(&gemm->routing);
  const mg_tensor output = ragged(gemm->output, 2, gemm->output_shifts ? gemm->output_rows : rows,
                                  gemm->n, gemm->output_stride, MG_STORE_ROWS);

  CUresult error = mg_encode_tensor(&maps->output, output, CU_TENSOR_MAP_L2_PROMOTION_NONE);
  if (!error && !mg_is_packed(gemm->weight_type))
    error = mg_encode_weights(&maps->weights, gemm, mg_kernels[params->config.kernel].tile_n);
  for (int32_t i = 0; !error && i < params->token_maps; i++)
    error = mg_encode_tensor(
        &maps->tokens[i],
        ragged(gemm->input, 1, rows, gemm->k, gemm->input_stride, (uint32_t)mg_token_box_rows(i)),
        CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  return mg_driver_result("cuTensorMapEncodeTiled", error);
}
