// The consumers' step of a decoded tile with an outlying exponent, which E4M3 cannot hold. Each
// group of 32 has a wgmma and a promotion of its own, which is slow and exact.
#ifndef MG_KERNELS_SM90_WIDE_MAINLOOP_CUH
#define MG_KERNELS_SM90_WIDE_MAINLOOP_CUH

#include "kernels/sm90/mainloop.cuh"
#include "kernels/sm90/mxfp4_decode.cuh"

// In the shelves that a warp group multiplies. Their headers come with the job's first step.
template <class K>
MG_DEVICE int32_t count_folding_steps(const Pipeline<K> &pipe, uint32_t group, int32_t step,
                                      int32_t end) {
  barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
  const int32_t own = count_folding_steps(pipe.shelves()[group], step, end);
  return warp_uniform(K::HAS_DECODER
                          ? mg_min(own, count_folding_steps(pipe.shelves()[1 - group], step, end))
                          : own);
}

MG_DEVICE float outlying_scale(uint8_t exponent) {
  return mg_folds(exponent) ? 1 : mg_e8m0_value(exponent);
}

// The scales that the decoder left out, for the two rows of the quad with this lane's number. It
// has overwritten their exponents, so these come from global memory.
template <class K>
MG_DEVICE float2 load_quad_scales(const Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t shelf,
                                  int32_t step, uint32_t part) {
  if (!pipe.shelves()[shelf].wide)
    return {1, 1};
  const Job &job = pipe.job_slot().job;
  const int32_t col = job.tile.col + (int32_t)shelf * MG_SHELF_ROWS;
  const mg_mxfp4_chunk *chunks = mg_chunks_of(mg_shelf_at(&gemm, job.tile.expert, col));
  const auto &exponents = chunks[step].exponents[thread_id_here() % 32];
  return {outlying_scale(exponents[0][part]), outlying_scale(exponents[1][part])};
}

// Scales a thread's COUNT values of one shelf.
template <class A, int COUNT>
MG_DEVICE void scale_shelf(float2 quad_scales, float *values) {
  const uint32_t first_quad = mg_quad_of_row(A::thread_col(thread_id_here()));
#pragma unroll
  for (int i = 0; i < COUNT; i++) {
    const int col = A::value_col(i);
    values[i] *=
        float_from(first_quad + mg_quad_of_row(col), col / 8 % 2 ? quad_scales.y : quad_scales.x);
  }
}

template <class K, class A>
MG_DEVICE void multiply_wide_atom(const Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t group,
                                  const Stage &stage, int32_t step, float *sums) {
  if constexpr (A::PRESENT) {
    constexpr int SHELVES = A::N / MG_SHELF_ROWS;
    constexpr int SHELF_VALUES = A::VALUES / SHELVES;
    float values[A::VALUES];
    Product<K, A> product{values};
#pragma unroll 1
    for (uint32_t part = 0; part < MG_CHUNK_GROUPS; part++) {
      const Consumer me = make_consumer(group, pipe.ring);
      product.template start<1>(me, {stage.units + part * MG_MXFP4_GROUP / DESCRIPTOR_UNIT_BYTES});
      float2 quad_scales[SHELVES];
#pragma unroll
      for (int i = 0; i < SHELVES; i++)
        quad_scales[i] =
            load_quad_scales(pipe, gemm, A::col(group) / MG_SHELF_ROWS + i, step, part);
      product.template wait<0>();
#pragma unroll
      for (int i = 0; i < SHELVES; i++)
        scale_shelf<A, SHELF_VALUES>(quad_scales[i], values + i * SHELF_VALUES);
      const uint32_t slot = K::PARTS > 1 ? part * K::PARTS / MG_CHUNK_GROUPS : 0;
      product.read_scales(me, {0, stage.scales + ScaleLayout<K>::slot_offset(slot)}, 1);
      product.promote(sums);
    }
  }
}

// One of these serves a whole height class. Rows from `height` to TOP are whatever follows the
// stage, and their sums are dropped.
template <class K, int TOP>
MG_DEVICE void multiply_wide_step(int32_t height, Pipeline<K> &pipe, const mg_gemm &gemm,
                                  uint32_t group, int32_t step, float *sums) {
  using B = Bands<K, TOP>;
  const uint32_t bytes = mg_stage_bytes(K::WEIGHT_BYTES, height);
  const uint32_t at = pipe.place(bytes);
  const Stage stage = {descriptor_units(pipe.ring + at), pipe.scales(pipe.scale_slot)};
  multiply_wide_atom<K, typename B::Early>(pipe, gemm, group, stage, step, sums);
  multiply_wide_atom<K, typename B::Main>(pipe, gemm, group, stage, step, sums);
  multiply_wide_atom<K, typename B::Half>(pipe, gemm, group, stage, step, sums);
  multiply_wide_atom<K, typename B::Remainder>(pipe, gemm, group, stage, step, sums);
  release_step(pipe, thread_id_here() % 32, pipe.step.slot);
  pipe.next_step(at + bytes);
  pipe.follow_scales();
}

#endif
