// A vector is the 8 neighbouring values of a row that one thread holds. The vectors of a warp
// follow each other, so each half of it holds 128 columns.
#ifndef MG_KERNELS_CUDA_VECTORS_CUH
#define MG_KERNELS_CUDA_VECTORS_CUH

#include "kernels/cuda/threads.cuh"
#include "scales/quantize.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int VECTOR_COLS = 8;
constexpr int GROUP_LANES = MG_GROUP_K / VECTOR_COLS;
constexpr int WARP_COLS = 32 * VECTOR_COLS;

struct Vector {
  float at[VECTOR_COLS];
};

// Where a thread reads, if its vector starts at `col`. Past the end of a row it repeats the last
// vector, which changes no group's maximum and spares the load a branch.
MG_DEVICE int32_t readable_col(int32_t col, int32_t cols) {
  return mg_min(col, cols - VECTOR_COLS);
}

template <mg_type TYPE>
MG_DEVICE float2 unpack_pair(uint32_t bits) {
  if constexpr (TYPE == MG_FP16)
    return {__half2float(__ushort_as_half((uint16_t)bits)),
            __half2float(__ushort_as_half((uint16_t)(bits >> 16)))};
  return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xFFFF0000)};
}

template <class Pair>
MG_DEVICE uint32_t bits_of_pair(Pair pair) {
  uint32_t bits = 0;
  memcpy(&bits, &pair, sizeof bits);
  return bits;
}

template <mg_type TYPE>
MG_DEVICE uint32_t round_pair(const float *pair) {
  if constexpr (TYPE == MG_FP16)
    return bits_of_pair<__half2_raw>(__floats2half2_rn(pair[0], pair[1]));
  return bits_of_pair<__nv_bfloat162_raw>(__floats2bfloat162_rn(pair[0], pair[1]));
}

template <mg_type TYPE>
MG_DEVICE Vector unpack_vector(uint4 bits) {
  const float2 a = unpack_pair<TYPE>(bits.x), b = unpack_pair<TYPE>(bits.y);
  const float2 c = unpack_pair<TYPE>(bits.z), d = unpack_pair<TYPE>(bits.w);
  return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

template <mg_type TYPE>
MG_DEVICE uint4 round_vector(const Vector &vector) {
  return {round_pair<TYPE>(vector.at), round_pair<TYPE>(vector.at + 2),
          round_pair<TYPE>(vector.at + 4), round_pair<TYPE>(vector.at + 6)};
}

// Of a 16-bit matrix.
MG_DEVICE const uint4 *bits_at(const mg_matrix &matrix, int32_t row, int32_t col) {
  return (const uint4 *)((const uint16_t *)matrix.data + row * matrix.stride + col);
}

template <mg_type TYPE>
MG_DEVICE Vector load_vector(const mg_matrix &matrix, int32_t row, int32_t col) {
  if constexpr (TYPE == MG_FP32) {
    const float4 *from = (const float4 *)((const float *)matrix.data + row * matrix.stride + col);
    const float4 a = from[0], b = from[1];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
  } else {
    return unpack_vector<TYPE>(*bits_at(matrix, row, col));
  }
}

// Adds `factor` times a vector of a matrix of any floating-point type.
MG_DEVICE void add_vector(Vector &sum, float factor, const mg_matrix &matrix, int32_t row,
                          int32_t col) {
  const Vector term = matrix.type == MG_FP32   ? load_vector<MG_FP32>(matrix, row, col)
                      : matrix.type == MG_FP16 ? load_vector<MG_FP16>(matrix, row, col)
                                               : load_vector<MG_BF16>(matrix, row, col);
#pragma unroll
  for (int i = 0; i < VECTOR_COLS; i++)
    sum.at[i] = fmaf(factor, term.at[i], sum.at[i]);
}

#endif
