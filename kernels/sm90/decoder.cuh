// The decoder: a warp group that turns each step's MXFP4 weights into E4M3, once for all of a tall
// tile's tokens. Consumers then run the mainloop of 8-bit weights. It hands a short tile's steps on
// as they are, for packed_mainloop.cuh, so one launch serves experts of all heights.
//
//     loaders --loaded--> decoder --full--> consumers
//
// The ring has no room for both forms. So packed chunks land at the end of the decoded weights'
// place, and are overwritten once all threads have read them.
#ifndef MG_KERNELS_SM90_DECODER_CUH
#define MG_KERNELS_SM90_DECODER_CUH

#include "kernels/sm90/mxfp4_decode.cuh"
#include "kernels/sm90/pipeline.cuh"

// A fragment is also four matrices of stmatrix.
MG_DEVICE void store_decoded(uint32_t shelf, uint32_t thread, const PackedWords &packed) {
  const uint32_t to = shelf + swizzled_offset(thread / 32 * 16 + thread % 16, thread / 16 % 2);
#pragma unroll
  for (int group = 0; group < MG_CHUNK_GROUPS; group++) {
    uint32_t fragment[4];
    decode_group(packed, group, fragment);
    store_matrices(to ^ group * MG_MXFP4_GROUP, fragment[0], fragment[1], fragment[2], fragment[3]);
  }
}

// The outlying exponents of `wide` shelves are left to wide_mainloop.cuh.
template <class K>
MG_DEVICE void decode_step(uint32_t stage, uint32_t thread, bool wide) {
  const mg_mxfp4_chunk *chunks =
      (const mg_mxfp4_chunk *)__cvta_shared_to_generic(stage + K::LOADED_AT);
  PackedWords packed[K::N_GROUPS];
#pragma unroll
  for (int i = 0; i < K::N_GROUPS; i++)
    packed[i] = read_packed(chunks[i], thread);
  if (wide)
#pragma unroll
    for (int i = 0; i < 2 * K::N_GROUPS; i++)
      packed[i / 2].exponents[i % 2] = drop_outliers(packed[i / 2].exponents[i % 2]);
  named_sync<DECODERS, MG_GROUP_THREADS>();
#pragma unroll
  for (int i = 0; i < K::N_GROUPS; i++)
    store_decoded(stage + i * MG_SHELF_ROWS * MG_ROW_BYTES, thread, packed[i]);
  publish_to_async();
}

// Returns the address of the current step, once the loaders have filled it.
template <class K>
MG_DEVICE uint32_t wait_until_loaded(const Pipeline<K> &pipe, uint32_t bytes) {
  barrier_wait(pipe.loaded(pipe.step.slot), pipe.step.phase);
  return pipe.ring + pipe.place(bytes);
}

template <class K>
MG_DEVICE void hand_on(Pipeline<K> &pipe, uint32_t bytes) {
  __syncwarp();
  if (elect_one())
    barrier_arrive(pipe.full(pipe.step.slot));
  pipe.next_step(pipe.place(bytes) + bytes);
}

template <class K>
MG_DEVICE void decode_weights(Pipeline<K> pipe) {
  for (;; pipe.finish_job_as_warp()) {
    const Job &job = pipe.wait_for_job();
    const int32_t height = warp_uniform(job.height);
    if (!height)
      return;
    const uint32_t bytes = mg_stage_bytes(K::WEIGHT_BYTES, height);
    wait_until_loaded(pipe, bytes);
    const bool wide = warp_uniform(pipe.shelves()[0].wide | pipe.shelves()[1].wide);
    const uint32_t thread = thread_id_here() % MG_GROUP_THREADS;
#pragma unroll 1
    for (int32_t left = warp_uniform(job.slice.end - job.slice.begin); left > 0; left--) {
      const uint32_t stage = wait_until_loaded(pipe, bytes);
      if (!K::decodes(height))
        decode_step<K>(stage, thread, wide);
      hand_on(pipe, bytes);
    }
#pragma unroll 1
    for (int panel = 0; panel < K::PANELS; panel++) {
      wait_until_loaded(pipe, 0);
      hand_on(pipe, mg_panel_bytes(height));
    }
  }
}

#endif
