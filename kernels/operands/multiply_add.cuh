// One mma.sync: a fragment of weights by 8 tokens. A lane's four sums are for two neighbouring
// tokens, in its quad's upper row and then in the lower.
#ifndef MG_KERNELS_OPERANDS_MULTIPLY_ADD_CUH
#define MG_KERNELS_OPERANDS_MULTIPLY_ADD_CUH

#include "kernels/operands/atoms.cuh"

#define MG_MMA(types, sum)                                                                         \
  asm("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : sum(0), sum(1), sum(2), sum(3)                                                             \
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(columns.x), "r"(columns.y))
#define MG_FLOAT(i) "+f"(sums[i])
#define MG_INTEGER(i) "+r"(((int32_t *)sums)[i])

// INT8 adds to the bits of the sums. See INTEGER_ORIGIN in product.cuh.
template <mg_type INPUT>
MG_DEVICE void multiply_add(float *sums, const Fragment &rows, uint2 columns) {
  if constexpr (INPUT == MG_FP16) {
    MG_MMA("m16n8k16.row.col.f32.f16.f16.f32", MG_FLOAT);
  } else if constexpr (INPUT == MG_BF16) {
    MG_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", MG_FLOAT);
  } else if constexpr (INPUT == MG_INT8) {
    MG_MMA("m16n8k32.row.col.s32.s8.s8.s32", MG_INTEGER);
  } else if constexpr (ARCHITECTURE >= 89) {
    MG_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", MG_FLOAT);
  } else {
    Fragment wide[2];
    place_fours(wide, [&](int i) { return e4m3_to_fp16(rows[i]); });
    multiply_add<MG_FP16>(sums, wide[0], e4m3_to_fp16(columns.x));
    multiply_add<MG_FP16>(sums, wide[1], e4m3_to_fp16(columns.y));
  }
}

#undef MG_MMA
#undef MG_FLOAT
#undef MG_INTEGER

#endif
