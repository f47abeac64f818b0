#include "kernels/cuda/tensor_map.h"

#include "kernels/cuda/hopper.h"

CUresult mg_encode_tensor(CUtensorMap *map, mg_tensor of, CUtensorMapL2promotion promotion) {
  const cuuint32_t box[3] = {MG_ROW_BYTES / of.element_bytes, of.box_rows, 1};
  const cuuint32_t dense[3] = {1, 1, 1};
  return mg_driver.encode_tensor_map(
      map, of.element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
      3, (void *)of.address, // NOLINT(performance-no-int-to-ptr): may lie before the buffer.
      of.extents, of.stride_bytes, box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* The view starts one box before the matrix, where nothing is accessed. */
mg_tensor mg_ragged(const void *matrix, uint32_t element_bytes, int32_t rows, int32_t cols,
                    int64_t stride, uint32_t box_rows) {
  const cuuint64_t pitch = (cuuint64_t)stride * element_bytes;
  return (mg_tensor){.address = (uintptr_t)matrix - box_rows * pitch,
                     .element_bytes = element_bytes,
                     .extents = {(cuuint64_t)cols, box_rows, (cuuint64_t)rows + 1},
                     .stride_bytes = {pitch, pitch},
                     .box_rows = box_rows};
}

CUresult mg_encode_output(CUtensorMap *map, const mg_gemm *gemm) {
  const int32_t rows = gemm->output_shifts ? gemm->output_rows : mg_total_rows(&gemm->routing);
  const mg_tensor output =
      mg_ragged(gemm->output, sizeof(uint16_t), rows, gemm->n, gemm->output_stride, MG_STORE_ROWS);
  return mg_encode_tensor(map, output, CU_TENSOR_MAP_L2_PROMOTION_NONE);
}

CUresult mg_encode_weights(CUtensorMap *map, const mg_gemm *gemm, int32_t box_rows) {
  const cuuint64_t n = (cuuint64_t)gemm->n;
  const cuuint64_t k = (cuuint64_t)gemm->k;
  const mg_tensor weights = {.address = (uintptr_t)gemm->weights,
                             .element_bytes = 1,
                             .extents = {k, n, (cuuint64_t)gemm->routing.experts},
                             .stride_bytes = {k, n * k},
                             .box_rows = (uint32_t)box_rows};
  return mg_encode_tensor(map, weights, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
}
