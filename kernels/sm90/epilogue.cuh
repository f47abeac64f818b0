// The way out. Consumers round a tile into its output step, and go on to the next tile while the
// storer's TMA drains it. The step holds panels of 64 columns by the tile's height, swizzled.
#ifndef MG_KERNELS_SM90_EPILOGUE_CUH
#define MG_KERNELS_SM90_EPILOGUE_CUH

#include "kernels/sm90/bands.cuh"
#include "kernels/sm90/pipeline.cuh"

template <mg_type TYPE>
MG_DEVICE uint32_t round_pair(const float *pair) {
  uint32_t bits = 0;
  if constexpr (TYPE == MG_FP16)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair[1]), "f"(pair[0]));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair[1]), "f"(pair[0]));
  return bits;
}

// The offset of 8 columns of a row, from `col` on, in an output step.
template <int HEIGHT>
MG_DEVICE uint32_t staged_offset(uint32_t row, uint32_t col) {
  const uint32_t chunk = (col % MG_STORE_COLS / 8) ^ (row % MG_ROW_STEP);
  return (col / MG_STORE_COLS * HEIGHT + row) * MG_ROW_BYTES + chunk * 16;
}

template <class A, int HEIGHT, mg_type TYPE>
MG_DEVICE void stage_atom(uint32_t to, uint32_t thread, const float *tile_sums) {
  if constexpr (A::PRESENT) {
    const float *sums = tile_sums + A::FIRST_VALUE;
    const uint32_t group = thread / MG_GROUP_THREADS;
    const uint32_t lane = thread % 32;
    const uint32_t strip = thread / 32 % MG_GROUP_WARPS * 16; // A warp's part of wgmma's M.
    if constexpr (A::SWAPPED) {
      to += staged_offset<HEIGHT>(A::row(group) + lane % 8, A::col(group) + strip + (lane & 8));
#pragma unroll
      for (int i = 0; i < A::VALUES; i += 4)
        store_transposed_matrices(to + i / 4 * MG_ROW_STEP * MG_ROW_BYTES,
                                  round_pair<TYPE>(sums + i), round_pair<TYPE>(sums + i + 2));
    } else {
      // Within a panel, 16 columns on is two chunks on, and the swizzle makes that an XOR.
      to += staged_offset<HEIGHT>(A::row(group) + strip + lane % 16, A::col(group) + lane / 16 * 8);
#pragma unroll
      for (int i = 0; i < A::VALUES; i += 8) {
        const uint32_t col = 2 * i;
        store_matrices((to ^ (col % MG_STORE_COLS * 2)) +
                           col / MG_STORE_COLS * HEIGHT * MG_ROW_BYTES,
                       round_pair<TYPE>(sums + i), round_pair<TYPE>(sums + i + 2),
                       round_pair<TYPE>(sums + i + 4), round_pair<TYPE>(sums + i + 6));
      }
    }
  }
}

template <class K, int HEIGHT, mg_type TYPE>
MG_DEVICE void stage_bands(uint32_t to, const float *sums) {
  using B = Bands<K, HEIGHT>;
  const uint32_t thread = thread_id_here();
  stage_atom<typename B::Early, HEIGHT, TYPE>(to, thread, sums);
  stage_atom<typename B::Main, HEIGHT, TYPE>(to, thread, sums);
  stage_atom<typename B::Half, HEIGHT, TYPE>(to, thread, sums);
  stage_atom<typename B::Spill, HEIGHT, TYPE>(to, thread, sums);
}

// Every consumer passes through the output step, but only `complete` sums are written to it.
template <class K, int HEIGHT>
MG_DEVICE void stage_output(Pipeline<K> &pipe, mg_type type, const float *sums, bool complete) {
  constexpr uint32_t BYTES = mg_output_bytes(K::TILE_N, HEIGHT);
  const uint32_t at = pipe.place(BYTES);
  barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
  if (complete && type == MG_FP16)
    stage_bands<K, HEIGHT, MG_FP16>(pipe.ring + at, sums);
  else if (complete)
    stage_bands<K, HEIGHT, MG_BF16>(pipe.ring + at, sums);
  publish_to_tma();
  __syncwarp();
  if (lane_id() == 0)
    barrier_arrive(pipe.staged());
  pipe.next_step(at + BYTES);
}

template <class K>
MG_DEVICE void store_tile(const CUtensorMap *map, const mg_tile &tile, int32_t height,
                          uint32_t from) {
  for (int32_t row = 0; row < tile.rows; row += MG_STORE_ROWS)
    for (int32_t panel = 0; panel < K::TILE_N / MG_STORE_COLS; panel++)
      tma_store(map,
                ragged_box(tile.col + panel * MG_STORE_COLS, tile.row + row, tile.rows - row,
                           MG_STORE_ROWS),
                from + (panel * height + row) * MG_ROW_BYTES);
  tma_wait_until_read();
}

// The storer: one thread, which releases each output step in the consumers' place.
template <class K>
MG_DEVICE void store_outputs(Pipeline<K> pipe, const mg_tensor_maps &maps) {
  for (;; pipe.finish_job(true)) {
    const Job job = pipe.wait_for_job();
    if (!job.tile.rows)
      return;
    const int32_t height = mg_tile_height(job.tile.rows, K::TALL);
    const uint32_t stage_bytes = mg_stage_bytes(K::TILE_N, height);
    const uint32_t output_bytes = mg_output_bytes(K::TILE_N, height);
    for (int32_t step = job.slice.begin; step < job.slice.end; step++)
      pipe.next_step(pipe.place(stage_bytes) + stage_bytes);
    const uint32_t at = pipe.place(output_bytes);

    barrier_wait(pipe.staged(), pipe.job_phase());
    if (job.slice.peers == 1 || pipe.control().arrived_last[pipe.job_slot()])
      store_tile<K>(&maps.output, job.tile, height, pipe.ring + at);
    for (uint32_t rank = 0; rank < pipe.cluster; rank++)
      barrier_arrive_in(rank, pipe.empty(pipe.step.slot), K::CONSUMER_WARPS);
    pipe.next_step(at + output_bytes);
  }
}

#endif
