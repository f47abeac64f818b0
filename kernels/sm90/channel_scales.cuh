// Weight scales per channel, and MXFP4's row scales. They are the same in every k step, so the
// mainloop leaves them out. The scale loader brings them with a job's first step, and consumers
// apply them to the finished sums.
#ifndef MG_KERNELS_SM90_CHANNEL_SCALES_CUH
#define MG_KERNELS_SM90_CHANNEL_SCALES_CUH

#include "kernels/sm90/bands.cuh"
#include "kernels/sm90/pipeline.cuh"

// For the scale loader's warp. It waits only for scales that it must convert, as a wait for memory
// in every job would bound short ones.
template <class K>
MG_DEVICE void load_channel_scales(const Pipeline<K> &pipe, const mg_gemm &gemm,
                                   const mg_tile &tile) {
  const mg_scales &scales = gemm.weight_scales;
  const int32_t lane = (int32_t)(thread_id_here() % 32);
  if constexpr (K::FOLDED) {
    constexpr int32_t HEADER_LANES = sizeof(mg_shelf_header) / CHUNK_BYTES;
    const int32_t shelf = lane / HEADER_LANES;
    const uint4 *header =
        (const uint4 *)mg_shelf_at(&gemm, tile.expert, tile.col + shelf * MG_SHELF_ROWS);
    copy_chunk_if(shelf < K::N_GROUPS, pipe.channel_scales() + lane * CHUNK_BYTES,
                  header + lane % HEADER_LANES, false);
  } else {
#pragma unroll 2
    for (int32_t col = lane; col < K::TILE_N; col += 32) {
      const uint32_t to = pipe.channel_scales() + col * sizeof(float);
      const int64_t index =
          mg_scale_index(&scales, tile.expert, mg_min(tile.col + col, gemm.n - 1), 0);
      if (scales.grouping.type == MG_FP32)
        copy_float_if(true, to, (const float *)scales.data + index);
      else
        store_float(to, mg_scale_value(scales.data, scales.grouping.type, index));
    }
  }
}

template <class A, class K>
MG_DEVICE void scale_atom(const Pipeline<K> &pipe, uint32_t group, uint32_t thread,
                          float *tile_sums) {
  if constexpr (A::PRESENT) {
    const mg_shelf_header *shelves = pipe.shelves() + A::col(group) / MG_SHELF_ROWS;
    const float *floats = (const float *)__cvta_shared_to_generic(pipe.channel_scales()) +
                          A::col(group) + A::thread_col(thread);
#pragma unroll
    for (int i = 0; i < A::VALUES; i++) {
      const int col = A::value_col(i);
      const uint8_t *bytes = shelves[col / MG_SHELF_ROWS].row_scales + A::thread_col(thread);
      tile_sums[A::FIRST_VALUE + i] *=
          K::FOLDED ? mg_row_scale_value(bytes[col % MG_SHELF_ROWS]) : floats[col];
    }
  }
}

template <class K, int HEIGHT>
MG_DEVICE void scale_channels(const Pipeline<K> &pipe, uint32_t group, float *sums) {
  using B = Bands<K, HEIGHT>;
  const uint32_t thread = thread_id_here();
  scale_atom<typename B::Early>(pipe, group, thread, sums);
  scale_atom<typename B::Main>(pipe, group, thread, sums);
  scale_atom<typename B::Half>(pipe, group, thread, sums);
  scale_atom<typename B::Remainder>(pipe, group, thread, sums);
}

#endif
