// The scale loader: one warp, which copies the scales of four steps at a time.
//
// Each copy instruction holds up the consumers on its quarter of the SM by about 10 cycles, so
// their number matters more than their bytes.
#ifndef MG_KERNELS_SM90_SCALE_LOADER_CUH
#define MG_KERNELS_SM90_SCALE_LOADER_CUH

#include "kernels/sm90/pipeline.cuh"

// Copies the scales of one row in every ROWS_APART, from `row` on, with COPY.
template <int ROWS_APART, int UNROLL, void (*COPY)(bool, uint32_t, const float *)>
MG_DEVICE void copy_rows(uint32_t to, const float *first_row, int64_t row_stride, int32_t row,
                         int32_t rows) {
  const float *from = first_row + row * row_stride;
#pragma unroll 1
  while (row < rows) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++, row += ROWS_APART, from += ROWS_APART * row_stride)
      COPY(row < rows, to + row * SCALE_ROW_BYTES, from);
  }
}

// The scales of the next step: the tile's first row's, and its weights'.
struct ScaleSource {
  const float *input;
  const float *weight;
};

// Copies the scales of up to four `steps`. If each row has them side by side in memory, a lane
// copies all four at once. Otherwise a lane keeps to one step, so that an instruction covers 8 rows
// by 4 groups: few memory sectors, whether the scales are row-major or column-major.
template <class K>
MG_DEVICE void copy_scales(const Pipeline<K> &pipe, const mg_gemm &gemm, const ScaleSource &source,
                           int32_t rows, int32_t steps) {
  const mg_scales &input = gemm.input_scales;
  const int32_t lane = (int32_t)(thread_id_here() % 32);
  const int32_t step = lane % SCALE_STEPS;
  const uint32_t to = pipe.scales(mg_advance({pipe.scale_slot, 0}, step, MG_STAGES).slot);
  copy_float_if(lane < steps, to + K::ROWS * SCALE_ROW_BYTES,
                source.weight + step * gemm.weight_scales.group_stride);

  const uint32_t misfit = (uint32_t)((uintptr_t)source.input / sizeof(float)) |
                          (uint32_t)input.row_stride | pipe.scale_slot | steps;
  if (input.group_stride == 1 && misfit % SCALE_STEPS == 0)
    copy_rows<32, 2, copy_float4_if>(pipe.scales(pipe.scale_slot), source.input, input.row_stride,
                                     lane, rows);
  else if (step < steps)
    copy_rows<32 / SCALE_STEPS, 4, copy_float_if>(to, source.input + step * input.group_stride,
                                                  input.row_stride, lane / SCALE_STEPS, rows);
  __syncwarp();
}

template <class K>
MG_DEVICE void wait_for_slots(const Pipeline<K> &pipe, int32_t count) {
#pragma unroll 1
  for (mg_cursor step = pipe.step; count > 0; count--, step = mg_advance(step, 1, MG_STAGES))
    barrier_wait(pipe.empty(step.slot), step.phase ^ 1);
}

template <class K>
MG_DEVICE void pass_slots(Pipeline<K> &pipe, int32_t count) {
#pragma unroll 1
  for (; count > 0; count--, pipe.step = mg_advance(pipe.step, 1, MG_STAGES))
    barrier_arrive_after_copies(pipe.full(pipe.step.slot));
}

template <class K>
MG_DEVICE void load_job_scales(Pipeline<K> &pipe, const mg_gemm &gemm, const Job &job) {
  const mg_tile &tile = job.tile;
  // A later CTA of a cluster may lie wholly past n.
  const int32_t block = mg_div(mg_min(tile.col, gemm.n - 1), MG_BLOCK_N);
  ScaleSource source = {mg_scale_at(&gemm.input_scales, tile.expert, tile.row, job.slice.begin),
                        mg_scale_at(&gemm.weight_scales, tile.expert, block, job.slice.begin)};
  const int32_t rows = tile.rows;
  for (int32_t left = job.slice.end - job.slice.begin; left > 0; left -= SCALE_STEPS) {
    const int32_t steps = mg_min(left, SCALE_STEPS);
    wait_for_slots(pipe, steps);
    copy_scales(pipe, gemm, source, rows, steps);
    pass_slots(pipe, steps);
    pipe.next_scales(steps);
    source.input += SCALE_STEPS * gemm.input_scales.group_stride;
    source.weight += SCALE_STEPS * gemm.weight_scales.group_stride;
  }
  // The output steps have no scales, but their barriers count on this warp all the same.
  wait_for_slots(pipe, K::PANELS);
  pass_slots(pipe, K::PANELS);
}

template <class K>
MG_DEVICE void load_scales(Pipeline<K> pipe, const mg_gemm &gemm) {
  for (; pipe.wait_for_job().height; pipe.finish_job_as_warp())
    load_job_scales(pipe, gemm, pipe.job_slot().job);
  wait_for_copies();
}

#endif
