// Thin names for the PTX that the Hopper kernels use. Shared-memory addresses are 32 bits wide.
#ifndef MG_KERNELS_CUDA_HOPPER_CUH
#define MG_KERNELS_CUDA_HOPPER_CUH

#include "kernels/cuda/ampere.cuh"
#include "kernels/cuda/atomics.cuh"

#include <cuda.h>

// ---- Threads ----

// The value that one lane has. Unlike __shfl_sync, the compiler merges repeats of it.
MG_DEVICE float float_from(uint32_t lane, float value) {
  asm("shfl.sync.idx.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+f"(value) : "r"(lane));
  return value;
}

MG_DEVICE bool elect_one() {
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

MG_DEVICE uint32_t cluster_id() {
  uint32_t id = 0;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(id));
  return id;
}

// Orders no memory but what publish_barriers has.
MG_DEVICE void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

template <int REGISTERS>
MG_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS>
MG_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// ---- Shared memory ----

// The same place in CTA `rank` of the cluster.
MG_DEVICE uint32_t address_in(uint32_t rank, uint32_t address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Of any CTA of the cluster, as address_in gives it.
MG_DEVICE uint4 load_from_cluster(uint32_t address) {
  uint4 bits;
  asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "r"(address)
               : "memory");
  return bits;
}

MG_DEVICE float load_float(uint32_t address) {
  float value = 0;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address));
  return value;
}

MG_DEVICE void store_float(uint32_t address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

MG_DEVICE float4 load_float4(uint32_t address) {
  float4 four;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
               : "r"(address));
  return four;
}

// Stores four 8x8 matrices of 16-bit values. Lane i gives the address of row i % 8 of matrix i / 8.
MG_DEVICE void store_matrices(uint32_t address, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
               "r"(a), "r"(b), "r"(c), "r"(d)
               : "memory");
}

MG_DEVICE void store_transposed_matrices(uint32_t address, uint32_t a, uint32_t b) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(address),
               "r"(a), "r"(b)
               : "memory");
}

// ---- Barriers ----

MG_DEVICE void barrier_init(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

MG_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

MG_DEVICE void barrier_arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

MG_DEVICE void barrier_arrive(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(arrivals)
               : "memory");
}

// Once for a whole warp. It has no branch, after which ptxas might not trust the warp to agree.
MG_DEVICE void barrier_arrive_as_warp(uint32_t barrier) {
  __syncwarp();
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF;"
               "@p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(barrier)
               : "memory");
}

MG_DEVICE void barrier_arrive_in(uint32_t rank, uint32_t barrier, uint32_t arrivals = 1) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0], %1;" ::"r"(address_in(rank, barrier)),
               "r"(arrivals)
               : "memory");
}

// Arrives, and keeps the phase open until `bytes` have landed.
MG_DEVICE void barrier_expect(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// The same, without arriving.
MG_DEVICE void barrier_add_bytes(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

MG_DEVICE void barrier_expect_in(uint32_t rank, uint32_t barrier, uint32_t bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(address_in(rank, barrier)),
      "r"(bytes)
      : "memory");
}

// Whether the phase of parity `phase` is complete. On a new barrier, phase 1 is.
MG_DEVICE bool barrier_test(uint32_t barrier, uint32_t phase) {
  uint32_t complete = 0;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2;"
               "selp.u32 %0, 1, 0, p; }"
               : "=r"(complete)
               : "r"(barrier), "r"(phase)
               : "memory");
  return complete;
}

MG_DEVICE void barrier_wait(uint32_t barrier, uint32_t phase) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
               "@!p bra again; }" ::"r"(barrier),
               "r"(phase)
               : "memory");
}

// These two also order a CTA's shared memory for the others of its cluster, as the plain ones do
// not. Being restricted to shared memory, their fences wait for no write to global memory.
MG_DEVICE void barrier_release_to(uint32_t rank, uint32_t barrier) {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;"
               "mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [%0];" ::"r"(
                   address_in(rank, barrier))
               : "memory");
}

MG_DEVICE void barrier_acquire(uint32_t barrier, uint32_t phase) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 p, [%0], %1;"
      "@!p bra again; } fence.acquire.sync_restrict::shared::cluster.cluster;" ::"r"(barrier),
      "r"(phase)
      : "memory");
}

// ---- Asynchronous copies ----

// In one instruction. ptxas splits a mad.wide into three.
MG_DEVICE const uint8_t *step_rows(const uint8_t *from, uint32_t rows, uint32_t pitch) {
  asm("{ .reg .u32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.u32 low, %1, %2, low;"
      "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
      : "+l"(from)
      : "r"(rows), "r"(pitch));
  return from;
}

MG_DEVICE void copy_float_if(bool wanted, uint32_t to, const float *from) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], 4; }" ::"r"(
          to),
      "l"(from), "r"((int)wanted)
      : "memory");
}

MG_DEVICE void copy_float4_if(bool wanted, uint32_t to, const float *from) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(
          to),
      "l"(from), "r"((int)wanted)
      : "memory");
}

// Arrives once this thread's copies have landed.
MG_DEVICE void barrier_arrive_after_copies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Writes a word to another CTA, and counts its bytes on that CTA's barrier.
MG_DEVICE void send_word(uint32_t rank, uint32_t to, int32_t word, uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
          address_in(rank, to)),
      "r"(word), "r"(address_in(rank, barrier))
      : "memory");
}

MG_DEVICE uint64_t evict_first_policy() {
  uint64_t policy = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

MG_DEVICE uint64_t evict_normal_policy() {
  uint64_t policy = 0;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  return policy;
}

MG_DEVICE void tma_prefetch_descriptor(const CUtensorMap *map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

MG_DEVICE void tma_prefetch(const CUtensorMap *map, int3 at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(map),
               "r"(at.x), "r"(at.y), "r"(at.z)
               : "memory");
}

MG_DEVICE void tma_load(uint32_t to, const CUtensorMap *map, int3 at, uint32_t barrier) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
               "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier)
               : "memory");
}

MG_DEVICE void tma_load(uint32_t to, const CUtensorMap *map, int3 at, uint32_t barrier,
                        uint64_t policy) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
               "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier), "l"(policy)
               : "memory");
}

// These three move plain bytes, in multiples of 16.
MG_DEVICE void bulk_load(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier,
                         uint64_t policy) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4;" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier), "l"(policy)
               : "memory");
}

// To the same place in another CTA, and counted on that CTA's barrier.
MG_DEVICE void bulk_send(uint32_t rank, uint32_t from, uint32_t bytes, uint32_t barrier) {
  asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];" ::"r"(address_in(rank, from)),
               "r"(from), "r"(bytes), "r"(address_in(rank, barrier))
               : "memory");
}

MG_DEVICE void bulk_prefetch(const void *from, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// Loads to the same place, and counts on the same barrier, in each CTA of `ranks`, a bit mask.
MG_DEVICE void tma_multicast(uint32_t to, const CUtensorMap *map, int3 at, uint32_t barrier,
                             uint16_t ranks) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
               "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier), "h"(ranks)
               : "memory");
}

// TMA and wgmma see ordinary writes to shared memory only after this.
MG_DEVICE void publish_to_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

MG_DEVICE void tma_store(const CUtensorMap *map, int3 at, uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(from)
      : "memory");
}

// Waits until this thread's stores have read their shared memory.
MG_DEVICE void tma_wait_until_read() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Comes after that, and waits until they have also written.
MG_DEVICE void tma_wait_until_written() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

#endif
