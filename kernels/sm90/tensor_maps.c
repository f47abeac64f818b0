#include "kernels/sm90/tensor_maps.h"

#include "kernels/cuda/driver.h"
#include "kernels/family.h"

/* A tensor of three axes, innermost first, whose box is 128 bytes wide. */
typedef struct {
  uintptr_t address;
  uint32_t element_bytes;
  cuuint64_t extents[3];
  cuuint64_t stride_bytes[2];
  uint32_t box_rows;
} tensor;

static CUresult encode(CUtensorMap *map, tensor of, CUtensorMapL2promotion promotion) {
  const cuuint32_t box[3] = {MG_ROW_BYTES / of.element_bytes, of.box_rows, 1};
  const cuuint32_t dense[3] = {1, 1, 1};
  return mg_driver.encode_tensor_map(
      map, of.element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
      3, (void *)of.address, // NOLINT(performance-no-int-to-ptr): may lie before the buffer.
      of.extents, of.stride_bytes, box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE,
      CU_TENSOR_MAP_SWIZZLE_128B, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/* See mg_tensor_maps. The view starts one box before the matrix, where nothing is accessed. */
static tensor ragged(const void *matrix, uint32_t element_bytes, int32_t rows, int32_t cols,
                     int64_t stride, uint32_t box_rows) {
  const cuuint64_t pitch = (cuuint64_t)stride * element_bytes;
  return (tensor){.address = (uintptr_t)matrix - box_rows * pitch,
                  .element_bytes = element_bytes,
                  .extents = {(cuuint64_t)cols, box_rows, (cuuint64_t)rows + 1},
                  .stride_bytes = {pitch, pitch},
                  .box_rows = box_rows};
}

mg_cuda_result mg_encode_tensor_maps(const mg_sm90_params *params, mg_tensor_maps *maps) {
  const mg_gemm *gemm = &params->gemm;
  const int32_t rows = mg_total_rows(&gemm->routing);
  const cuuint64_t n = (cuuint64_t)gemm->n;
  const cuuint64_t k = (cuuint64_t)gemm->k;
  const tensor weights = {.address = (uintptr_t)gemm->weights,
                          .element_bytes = 1,
                          .extents = {k, n, (cuuint64_t)gemm->routing.experts},
                          .stride_bytes = {k, n * k},
                          .box_rows = (uint32_t)mg_kernels[params->config.kernel].tile_n};
  const tensor output = ragged(gemm->output, 2, gemm->output_shifts ? gemm->output_rows : rows,
                               gemm->n, gemm->output_stride, MG_STORE_ROWS);

  CUresult error = encode(&maps->output, output, CU_TENSOR_MAP_L2_PROMOTION_NONE);
  if (!error && gemm->weight_type != MG_MXFP4)
    error = encode(&maps->weights, weights, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  for (int32_t i = 0; !error && i < params->token_maps; i++)
    error = encode(
        &maps->tokens[i],
        ragged(gemm->input, 1, rows, gemm->k, gemm->input_stride, (uint32_t)mg_token_box_rows(i)),
        CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  return mg_driver_result("cuTensorMapEncodeTiled", error);
}
