// Each thread's part in filling the stages. It runs ahead of the multiplies, from job to job.
//
// Rows past a tile's hold anything, and reach only sums that are dropped. Past the end of k, tokens
// are zeros.
#ifndef MG_KERNELS_MMA_LOADER_CUH
#define MG_KERNELS_MMA_LOADER_CUH

#include "kernels/mma/stages.cuh"

// Calls visit(place in InputScales, row, group) for this thread's scales of a step.
template <class Format, class Visit>
MG_DEVICE void for_my_input_scales(int32_t rows, Visit visit) {
  constexpr uint32_t GROUPS = MG_GROUP_K / Format::GROUP;
#pragma unroll 1
  for (uint32_t i = thread_id_here(); i < rows * GROUPS; i += blockDim.x)
    visit(i % GROUPS * MG_MOST_SCALED_TOKENS + i / GROUPS, (int32_t)(i / GROUPS),
          (int32_t)(i % GROUPS));
}

// Once they have landed, a thread makes FP32 of those that it has copied.
template <class Format>
MG_DEVICE void widen_input_scales(const Stage<Format> &stage, int32_t rows) {
  if constexpr (mg_is_quantized(Format::INPUT)) {
    const mg_type type = stage.params.deal.gemm.input_scales.grouping.type;
    InputScales &scales = stage.input_scales();
    if (type != MG_FP32)
      for_my_input_scales<Format>(rows, [&](uint32_t place, int32_t, int32_t) {
        scales.words[place] = __float_as_uint(scales.value(place, type));
      });
  }
}

template <class Format>
struct Loader {
  static constexpr int32_t ROW_LANES = MG_GROUP_K * Tokens<Format>::BYTES / sizeof(uint4);
  static constexpr int32_t WARP_ROWS = 32 / ROW_LANES; // That one instruction copies.

  Stage<Format> stage;
  const Job *next_job;
  int32_t k = 0;
  int32_t end = 0;
  uint32_t input_row = 0; // Lane i has that of the warp's row number i.

  // Of the tile. The warps take turns.
  static MG_DEVICE int32_t row_of(Warp warp, uint32_t number) {
    return (int32_t)((number / WARP_ROWS * (blockDim.x / 32) + warp.id) * WARP_ROWS +
                     number % WARP_ROWS);
  }

  // Registers have no room for the sources.
  MG_DEVICE void open_job(Warp warp) {
    const mg_deal &deal = stage.params.deal;
    const Job &job = *next_job++;
    k = warp_uniform(job.slice.begin) * MG_GROUP_K;
    end = warp_uniform(job.slice.end) * MG_GROUP_K;
    input_row = job.tile.row + mg_min(row_of(warp, warp.lane.id), job.tile.rows - 1);
    if (deal.gemm.input_rows)
      input_row = deal.gemm.input_rows[input_row];
    if (const auto atom = (int32_t)warp.lane.id; atom < MG_WARP_ATOMS)
      stage.control().sources[warp.id][atom] =
          Format::source(deal.weights, warp.atom(deal, job.tile, atom));
    __syncwarp();
  }

  MG_DEVICE void copy_weights(Warp warp) const {
    const auto copier = Format::Copier::of(stage.params.deal.weights, warp.lane);
    WarpStep<Format> &to = stage.weights(warp);
#pragma unroll
    for (int i = 0; i < MG_WARP_ATOMS; i++) {
      const Source source = stage.control().sources[warp.id][i];
      copier.copy(source, k, to.values[i]);
      copier.copy(source, k, to.scales[i]);
    }
  }

  MG_DEVICE void copy_tokens(Warp warp, int32_t rows) const {
    constexpr int32_t CHUNK_COLS = sizeof(uint4) / Tokens<Format>::BYTES;
    const mg_gemm &gemm = stage.params.deal.gemm;
    const uint32_t chunk = warp.lane.id % ROW_LANES;
    const uint64_t pitch = gemm.input_stride * Tokens<Format>::BYTES;
    const int32_t col = k + (int32_t)chunk * CHUNK_COLS;
    const uint8_t *from = gemm.input + (int64_t)col * Tokens<Format>::BYTES;
    const auto beside = (int32_t)(warp.lane.id / ROW_LANES);
#pragma unroll 1
    for (int32_t first = 0, row = row_of(warp, 0); row < rows;
         first += WARP_ROWS, row += (int32_t)(blockDim.x / ROW_LANES))
      copy_chunk_if(row + beside < rows, shared_address((uint4 *)stage.token(row + beside) + chunk),
                    from + __shfl_sync(ALL_LANES, input_row, first + beside) * pitch,
                    col >= gemm.k);
  }

  MG_DEVICE void copy_input_scales(mg_tile tile) const {
    const mg_gemm &gemm = stage.params.deal.gemm;
    const mg_scales &scales = gemm.input_scales;
    const int32_t bytes = stage.params.input_scale_bytes;
    for_my_input_scales<Format>(tile.rows, [&](uint32_t place, int32_t row, int32_t group) {
      const int32_t col = mg_min(k + group * Format::GROUP, gemm.k - 1);
      const int64_t index = mg_scale_index(&scales, tile.expert, tile.row + row,
                                           mg_quotient(col, stage.params.input_scale_cols));
      stage.input_scales().copy(place, (const char *)scales.data + index * bytes, bytes);
    });
  }

  // After the last job it commits nothing, so that the count of commits still tells a step.
  MG_DEVICE void request_step(Warp warp) {
    __syncwarp();
    if (k == end && next_job->tile.rows)
      open_job(warp);
    if (k != end) {
      copy_weights(warp);
      copy_tokens(warp, next_job[-1].tile.rows);
      if constexpr (mg_is_quantized(Format::INPUT))
        copy_input_scales(next_job[-1].tile);
      k += MG_GROUP_K;
    }
    commit_copies();
    stage.advance();
  }
};

#endif
