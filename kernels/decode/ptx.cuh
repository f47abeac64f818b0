// Thin names for the PTX that the one-launch kernel uses.
#ifndef MG_KERNELS_DECODE_PTX_CUH
#define MG_KERNELS_DECODE_PTX_CUH

#include "kernels/cuda/pairs.cuh"

// The lane, read anew. What is derived from it cannot be hoisted to before the first loads.
MG_DEVICE uint32_t lane_id_here() {
  uint32_t id = 0;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(id));
  __builtin_assume(id < 32);
  return id;
}

// ---- Loads ----

// 16 bytes of weights, or zeros.
MG_DEVICE void load_once(uint2 *to, const void *from, bool wanted) {
  to[0] = to[1] = {};
  if (wanted)
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0].x), "=r"(to[0].y), "=r"(to[1].x), "=r"(to[1].y)
                 : "l"(from));
}

// In multiples of 16 bytes.
MG_DEVICE void prefetch_bytes(const void *from, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// Starts to copy to shared memory or, if `blank`, writes zeros and reads nothing.
MG_DEVICE void copy_async(uint4 *to, const uint4 *from, bool blank) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0;"
               "cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(
                   (uint32_t)__cvta_generic_to_shared(to)),
               "l"(from), "r"((int)blank)
               : "memory");
}

MG_DEVICE void wait_for_all_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// ---- Words that other CTAs watch ----

MG_DEVICE uint64_t exchange(uint64_t *word, uint64_t value) {
  return atomicExch((unsigned long long *)word, value);
}

// After this thread's earlier accesses, and those that it has waited for.
MG_DEVICE void store_releasing(uint64_t *word, uint64_t value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

MG_DEVICE ulonglong2 load_pair_relaxed(const void *words) {
  ulonglong2 pair;
  asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.x), "=l"(pair.y)
               : "l"(words)
               : "memory");
  return pair;
}

// ---- Tensor cores ----

// Adds 16 x 16 weights times 16 x 8 inputs, all FP16. Lane 4 * g + t brings four values of the rows
// g and g + 8, and those of column g that they meet. It gets those rows' columns 2t and 2t + 1.
MG_DEVICE void multiply_add(float (&sums)[4], uint2 top, uint2 bottom, uint2 column) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(top.x), "r"(bottom.x), "r"(top.y), "r"(bottom.y), "r"(column.x), "r"(column.y));
}

#endif
