// Thin names for the PTX that every GPU from sm_80 has. Shared-memory addresses are 32 bits wide.
#ifndef MG_KERNELS_CUDA_AMPERE_CUH
#define MG_KERNELS_CUDA_AMPERE_CUH

#include "kernels/cuda/threads.cuh"

// ---- Threads ----

// threadIdx.x, read anew. What is derived from it cannot be hoisted out of the loop over jobs, to
// take up registers that the mainloop needs.
MG_DEVICE uint32_t thread_id_here() {
  uint32_t id = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(id));
  return id;
}

// The lane, likewise.
MG_DEVICE uint32_t lane_id_here() {
  uint32_t id = 0;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(id));
  __builtin_assume(id < 32);
  return id;
}

// Moves a value on which the warp agrees to a uniform register, where wgmma wants its descriptors.
// A shuffle would not do: ptxas drops it if the value came from a uniform address.
template <class T>
MG_DEVICE T warp_uniform(T value) {
  return (T)__reduce_or_sync(ALL_LANES, (uint32_t)value);
}

// Moves the value of one lane to a uniform register.
MG_DEVICE uint32_t uniform_from(uint32_t lane, uint32_t value) {
  return __reduce_or_sync(ALL_LANES, lane_id() == lane ? value : 0);
}

// A named_sync that tells whether any of the threads has `vote`.
template <int ID, int THREADS>
MG_DEVICE bool named_any(bool vote) {
  uint32_t any = vote;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; bar.red.or.pred p, %1, %2, p;"
               "selp.u32 %0, 1, 0, p; }"
               : "+r"(any)
               : "n"(ID), "n"(THREADS)
               : "memory");
  return any;
}

// Without clusters, each CTA is the first of its own.
MG_DEVICE uint32_t cluster_rank() {
  uint32_t rank = 0;
  if constexpr (ARCHITECTURE >= 90)
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// ---- Shared memory ----

MG_DEVICE uint32_t shared_address(const void *pointer) {
  return (uint32_t)__cvta_generic_to_shared(pointer);
}

MG_DEVICE uint8_t *shared_pointer(uint32_t address) {
  return (uint8_t *)__cvta_shared_to_generic(address);
}

// These load 8x8 matrices of 16-bit values. Lane i gives the address of row i % 8 of matrix i / 8.
MG_DEVICE uint2 load_two_matrices(const void *row) {
  uint2 two;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(two.x), "=r"(two.y)
               : "r"(shared_address(row))
               : "memory");
  return two;
}

MG_DEVICE uint4 load_four_matrices(const void *row) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(shared_address(row))
               : "memory");
  return four;
}

MG_DEVICE uint4 load_transposed_matrices(const void *row) {
  uint4 four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
               : "r"(shared_address(row))
               : "memory");
  return four;
}

// ---- Asynchronous copies ----

// None takes a cache policy: for sm_90, ptxas 13.0 makes illegal instructions of some that do.

// Copies 16 bytes or, if `blank`, writes zeros and reads nothing.
MG_DEVICE void copy_chunk_if(bool wanted, uint32_t to, const void *from, bool blank) {
  asm volatile("{ .reg .pred p, q; setp.ne.b32 p, %2, 0; setp.ne.b32 q, %3, 0;"
               "@p cp.async.cg.shared.global [%0], [%1], 16, q; }" ::"r"(to),
               "l"(from), "r"((int)wanted), "r"((int)blank)
               : "memory");
}

// The same, and L2 fetches all of the 256 bytes around them.
MG_DEVICE void copy_chunk_ahead_if(bool wanted, uint32_t to, const void *from, bool blank) {
  asm volatile("{ .reg .pred p, q; setp.ne.b32 p, %2, 0; setp.ne.b32 q, %3, 0;"
               "@p cp.async.cg.shared.global.L2::256B [%0], [%1], 16, q; }" ::"r"(to),
               "l"(from), "r"((int)wanted), "r"((int)blank)
               : "memory");
}

MG_DEVICE void copy_two_words_if(bool wanted, uint32_t to, const void *from) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0;"
               "@p cp.async.ca.shared.global.L2::128B [%0], [%1], 8; }" ::"r"(to),
               "l"(from), "r"((int)wanted)
               : "memory");
}

// Reads only the first `bytes` of the word, and writes zeros for the others.
MG_DEVICE void copy_start_of_word(uint32_t to, const void *from, uint32_t bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(bytes)
               : "memory");
}

// The aligned word that holds an element, up to the element's end. Returns the bytes before it.
MG_DEVICE uint32_t copy_word_through(uint32_t to, const void *element, uint32_t bytes) {
  const uint32_t before = (uintptr_t)element % sizeof(uint32_t);
  copy_start_of_word(to, (const char *)element - before, before + bytes);
  return before;
}

MG_DEVICE void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// For all of this thread's commits but the last `pending`, or the last MOST if that is fewer.
template <int MOST>
MG_DEVICE void wait_for_commits(int32_t pending) {
  if constexpr (MOST > 0)
    if (pending < MOST)
      return wait_for_commits<MOST - 1>(pending);
  asm volatile("cp.async.wait_group %0;" ::"n"(MOST) : "memory");
}

MG_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

#endif
