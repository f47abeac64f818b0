// Applies weight scales per channel to a tile's finished sums. They are the same in every k step,
// so the mainloop leaves them out.
#ifndef MG_KERNELS_SM90_CHANNEL_SCALES_CUH
#define MG_KERNELS_SM90_CHANNEL_SCALES_CUH

#include "kernels/sm90/bands.cuh"
#include "kernels/sm90/pipeline.cuh"

template <class A>
MG_DEVICE void scale_atom(const float *tile_scales, uint32_t group, uint32_t thread,
                          float *tile_sums) {
  if constexpr (A::PRESENT) {
    const uint32_t lane = thread % 32;
    const float *scales =
        tile_scales + A::col(group) +
        (A::SWAPPED ? thread / 32 % MG_GROUP_WARPS * 16 + lane / 4 : lane % 4 * 2);
#pragma unroll
    for (int i = 0; i < A::VALUES; i++)
      tile_sums[A::FIRST_VALUE + i] *= scales[A::SWAPPED ? i / 2 % 2 * 8 : i / 4 * 8 + i % 2];
  }
}

// The scale loader brings them with the job's first output step.
template <class K, int HEIGHT>
MG_DEVICE void scale_channels(const Pipeline<K> &pipe, uint32_t group, float *sums) {
  using B = Bands<K, HEIGHT>;
  barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
  const uint32_t thread = thread_id_here();
  scale_atom<typename B::Early>(pipe.channel_scales(), group, thread, sums);
  scale_atom<typename B::Main>(pipe.channel_scales(), group, thread, sums);
  scale_atom<typename B::Half>(pipe.channel_scales(), group, thread, sums);
  scale_atom<typename B::Spill>(pipe.channel_scales(), group, thread, sums);
}

#endif
