// Thin names for the PTX that the one-launch kernel uses.
#ifndef MG_KERNELS_DECODE_PTX_CUH
#define MG_KERNELS_DECODE_PTX_CUH

#include "kernels/cuda/threads.cuh"

// Starts to copy the first `bytes` of a piece to shared memory, and fills the rest with zeros.
// Pieces of 16 bypass L1.
template <int PIECE>
MG_DEVICE void copy_async(void *to, const void *from, uint32_t bytes) {
  const uint32_t address = (uint32_t)__cvta_generic_to_shared(to);
  if constexpr (PIECE == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(address), "l"(from),
                 "r"(bytes), "n"(PIECE)
                 : "memory");
}

MG_DEVICE void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// For all of this thread's committed groups but the last PENDING.
template <int PENDING>
MG_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four values, as two pairs of FP16.
MG_DEVICE uint2 e4m3_to_halves(uint32_t bytes) {
  uint2 halves;
  asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.rn.f16x2.e4m3x2 %0, a; cvt.rn.f16x2.e4m3x2 %1, b; "
      "}"
      : "=r"(halves.x), "=r"(halves.y)
      : "r"(bytes));
  return halves;
}

MG_DEVICE uint32_t subtract_halves(uint32_t a, uint32_t b) {
  asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// Adds 16 x 16 weights times 16 x 8 inputs, all FP16. Lane 4 * g + t brings four values of the rows
// g and g + 8, and those of column g that they meet. It gets those rows' columns 2 * t and 2 * t
// + 1.
MG_DEVICE void multiply_halves(float (&sums)[4], uint2 top, uint2 bottom, uint2 column) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(top.x), "r"(bottom.x), "r"(top.y), "r"(bottom.y), "r"(column.x), "r"(column.y));
}

#endif
