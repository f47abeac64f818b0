// The way out. Consumers round a tile into its output steps, and go on to the next tile while the
// storer's TMA drains them. An SM writes only 32 bytes a cycle, so each panel of 64 columns is a
// step of its own, and makes room for the next tile's operands as soon as it has gone.
#ifndef MG_KERNELS_SM90_EPILOGUE_CUH
#define MG_KERNELS_SM90_EPILOGUE_CUH

#include "kernels/cuda/vectors.cuh"
#include "kernels/sm90/bands.cuh"
#include "kernels/sm90/gather.cuh"

// The offset in a panel of the 8 columns from `col` on.
MG_DEVICE uint32_t staged_offset(uint32_t row, uint32_t col) {
  return swizzled_offset(row, col / 8);
}

// Rounds the part of an atom that lies in `panel`, and within `height`, which is at least LOW.
template <class A, int LOW, mg_type TYPE>
MG_DEVICE void stage_atom(int32_t height, int panel, uint32_t to, uint32_t group, uint32_t thread,
                          const float *tile_sums) {
  if constexpr (A::PRESENT) {
    constexpr bool SPANS_PANELS = A::N > MG_PANEL_COLS;
    constexpr int VALUES = A::VALUES * MG_PANEL_COLS / A::N;
    if (!SPANS_PANELS && A::col(group) != panel * MG_PANEL_COLS)
      return;
    const float *sums = tile_sums + A::FIRST_VALUE + (SPANS_PANELS ? panel * VALUES : 0);
    const uint32_t lane = thread % 32;
    const uint32_t warp_row = thread / 32 % MG_GROUP_WARPS * 16; // A warp's part of wgmma's M.
    if constexpr (A::SWAPPED) {
      to += staged_offset(A::row(group) + lane % 8, warp_row + (lane & 8));
#pragma unroll
      for (int i = 0; i < VALUES; i += 4)
        if (const int row = 2 * (A::FIRST_VALUE + i); row < LOW || row < height)
          store_transposed_matrices(to + i / 4 * MG_ROW_STEP * MG_ROW_BYTES,
                                    round_pair<TYPE>(sums + i), round_pair<TYPE>(sums + i + 2));
    } else {
#pragma unroll
      for (int i = 0; i < VALUES; i += 8)
        store_matrices(
            to + staged_offset(A::row(group) + warp_row + lane % 16, 2 * i + lane / 16 * 8),
            round_pair<TYPE>(sums + i), round_pair<TYPE>(sums + i + 2),
            round_pair<TYPE>(sums + i + 4), round_pair<TYPE>(sums + i + 6));
    }
  }
}

// Every consumer passes through the output steps, but only `complete` sums are written to them.
template <class K, int LOW, int TOP, mg_type TYPE>
MG_DEVICE void stage_output(int32_t height, Pipeline<K> &pipe, uint32_t group, const float *sums,
                            bool complete) {
  using B = Bands<K, TOP>;
  const uint32_t bytes = mg_panel_bytes(height);
  const uint32_t thread = thread_id_here();
#pragma unroll
  for (int panel = 0; panel < K::PANELS; panel++) {
    const uint32_t at = pipe.place(bytes);
    barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
    if (complete) {
      stage_atom<typename B::Early, LOW, TYPE>(height, panel, pipe.ring + at, group, thread, sums);
      stage_atom<typename B::Main, LOW, TYPE>(height, panel, pipe.ring + at, group, thread, sums);
      stage_atom<typename B::Half, LOW, TYPE>(height, panel, pipe.ring + at, group, thread, sums);
      stage_atom<typename B::Remainder, LOW, TYPE>(height, panel, pipe.ring + at, group, thread,
                                                   sums);
    }
    publish_to_async();
    __syncwarp();
    if (elect_one())
      barrier_arrive(pipe.staged(panel));
    pipe.next_step(at + bytes);
  }
}

// Stores the current output step, if its sums are complete, and releases it for the consumers.
template <class K>
MG_DEVICE void drain_panel(const Pipeline<K> &pipe, const mg_tensor_maps &maps, const Job &job,
                           int32_t panel, uint32_t at) {
  if (job.slice.peers == 1 || pipe.job_slot().arrived_last) {
    store_panel(&maps.output, job.tile.col + panel * MG_PANEL_COLS, job.tile.row, job.tile.rows,
                pipe.ring + at);
    tma_wait_until_read();
  }
#pragma unroll 1
  for (uint32_t rank = 0; rank < pipe.cluster; rank++)
    barrier_arrive_in(rank, pipe.empty(pipe.step.slot), K::CONSUMER_WARPS);
}

// Tells the kernel that follows, once the tile has reached global memory.
template <class K>
MG_DEVICE void count_stored(const mg_gemm &gemm, const mg_tile &tile) {
  tma_wait_until_written();
  release_what_was_written();
#pragma unroll
  for (int32_t panel = 0; panel < K::PANELS; panel++)
    if (tile.col + panel * MG_PANEL_COLS < gemm.n)
      add_relaxed(gemm.stored_rows + mg_div(tile.col, MG_PANEL_COLS) + panel, tile.rows);
}

// The storer: one thread.
template <class K>
MG_DEVICE void store_outputs(Pipeline<K> pipe, const mg_tensor_maps &maps, const mg_gemm &gemm) {
  for (mg_cursor landed = {};; pipe.finish_job()) {
    Job job = pipe.wait_for_job();
    if (!job.height)
      return;
    job.tile.row = mg_output_row(&gemm, job.tile.expert, job.tile.row);
    const uint32_t stage_bytes = mg_stage_bytes(K::WEIGHT_BYTES, job.height);
    const GatherShare share = GatherShare::of(job.tile.rows, pipe.cluster);
#pragma unroll 1
    for (int32_t step = job.slice.begin; step < job.slice.end; step++) {
      const uint32_t at = pipe.place(stage_bytes);
      if (gathers<K>(gemm))
        relay_gathered(pipe, landed, pipe.ring + at, share);
      pipe.next_step(at + stage_bytes);
    }

    const uint32_t panel_bytes = mg_panel_bytes(job.height);
#pragma unroll 1
    for (int32_t panel = 0; panel < K::PANELS; panel++) {
      const uint32_t at = pipe.place(panel_bytes);
      barrier_wait(pipe.staged(panel), pipe.job_phase());
      if (!gemm.activation.width)
        drain_panel(pipe, maps, job, panel, at);
      pipe.next_step(at + panel_bytes);
    }
    if (gemm.stored_rows)
      count_stored<K>(gemm, job.tile);
  }
}

#endif
