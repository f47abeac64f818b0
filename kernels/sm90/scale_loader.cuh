// The scale loader: one warp, which brings the scales of four slots at a time. It copies FP32
// scales asynchronously, and converts others on the way.
//
// Each copy instruction holds up the consumers on its quarter of the SM by about 10 cycles, so
// their number matters more than their bytes.
#ifndef MG_KERNELS_SM90_SCALE_LOADER_CUH
#define MG_KERNELS_SM90_SCALE_LOADER_CUH

#include "kernels/sm90/channel_scales.cuh"

// Copies the scales of one row in every ROWS_APART, from `row` on, with COPY.
template <class K, int ROWS_APART, int UNROLL, void (*COPY)(bool, uint32_t, const float *)>
MG_DEVICE void copy_rows(uint32_t to, const float *first_row, int64_t row_stride, int32_t row,
                         int32_t rows) {
  static_assert(ROWS_APART * UNROLL % 16 == 0, "offsets add up over whole sixteens of rows");
  const float *from = first_row + row * row_stride;
  to += ScaleLayout<K>::row_offset(row);
#pragma unroll 1
  for (; row < rows; to += ScaleLayout<K>::row_offset(ROWS_APART * UNROLL)) {
#pragma unroll
    for (int i = 0; i < UNROLL; i++, row += ROWS_APART, from += ROWS_APART * row_stride)
      COPY(row < rows, to + ScaleLayout<K>::row_offset(i * ROWS_APART), from);
  }
}

// The same, for one row in every 8, from scales of TYPE.
template <class K, mg_type TYPE>
MG_DEVICE void convert_rows(uint32_t to, const mg_scales &scales, int64_t first_row, int32_t row,
                            int32_t rows) {
  constexpr int IN_FLIGHT = K::ROWS > 32 ? 6 : 4;
  const char *from =
      (const char *)scales.data + (first_row + row * scales.row_stride) * mg_type_bytes(TYPE);
  to += ScaleLayout<K>::row_offset(row);
#pragma unroll 1
  for (; row < rows; row += 8 * IN_FLIGHT, to += ScaleLayout<K>::row_offset(8 * IN_FLIGHT)) {
    uint16_t bits[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++, from += 8 * scales.row_stride * mg_type_bytes(TYPE))
      bits[i] = row + 8 * i >= rows ? 0
                : TYPE == MG_BF16   ? *(const uint16_t *)from
                                    : *(const uint8_t *)from;
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++)
      if (row + 8 * i < rows)
        store_float(to + ScaleLayout<K>::row_offset(8 * i), TYPE == MG_BF16
                                                                ? mg_scale_value(bits + i, TYPE, 0)
                                                                : mg_e8m0_value((uint8_t)bits[i]));
  }
}

// The next slots to fill. The indices are those of the first one's scales for the tile's first row,
// and for the lane's block of weights.
struct Batch {
  int64_t input;
  int64_t weight;
  int32_t slots;
  int32_t parts; // Fewer than the slots only where k ends before a step's last part.
};

// How many scales along k lie between those of two parts, if 2^shift parts share one.
template <class K>
MG_DEVICE int32_t groups_in(int32_t parts, int32_t shift) {
  return K::PARTS > 1 ? parts >> shift : parts;
}

// Past the end of k, a slot repeats the last scale, so that it multiplies zeros by a finite number.
template <class K>
MG_DEVICE int32_t group_of_slot(const Batch &batch, int32_t slot, int32_t shift) {
  return groups_in<K>(K::PARTS > 1 ? mg_min(slot, batch.parts - 1) : slot, shift);
}

// If each row has its scales side by side in memory, a lane copies all four at once. Otherwise a
// lane keeps to one slot, so that an instruction covers 8 rows by 4 groups: few memory sectors,
// whether the scales are row-major or column-major.
template <class K, mg_scale_kind KIND>
MG_DEVICE void load_input_scales(const Pipeline<K> &pipe, const mg_sm90_params &params,
                                 const Batch &batch, int32_t rows) {
  const mg_scales &scales = params.gemm.input_scales;
  const int32_t lane = (int32_t)(thread_id_here() % 32);
  const int32_t slot = lane % SCALE_BATCH;
  const mg_type type = KIND == MG_CONVERTED_SCALES ? scales.grouping.type : MG_FP32;
  const float *floats = (const float *)scales.data + batch.input;
  const uint32_t misfit = (uint32_t)((uintptr_t)floats / sizeof(float)) |
                          (uint32_t)scales.row_stride | pipe.scale_slot | batch.parts |
                          (K::PARTS > 1 ? params.input_shift : 0);
  if (!K::ALWAYS_DECODES && type == MG_FP32 && scales.group_stride == 1 &&
      misfit % SCALE_BATCH == 0) {
    copy_rows<K, 32, 2, copy_float4_if>(pipe.scales(pipe.scale_slot), floats, scales.row_stride,
                                        lane, rows);
  } else if (slot < batch.slots) {
    const uint32_t to = pipe.scales(pipe.later_scale_slot(slot));
    const int64_t along_k = group_of_slot<K>(batch, slot, params.input_shift) * scales.group_stride;
    if (type == MG_FP32)
      copy_rows<K, 8, 4, copy_float_if>(to, floats + along_k, scales.row_stride, lane / SCALE_BATCH,
                                        rows);
    else if (type == MG_BF16)
      convert_rows<K, MG_BF16>(to, scales, batch.input + along_k, lane / SCALE_BATCH, rows);
    else
      convert_rows<K, MG_E8M0>(to, scales, batch.input + along_k, lane / SCALE_BATCH, rows);
  }
}

// The block of the tile's weights whose scales a lane loads.
template <class K>
MG_DEVICE int32_t block_of_lane() {
  return K::BLOCKS > 1 ? (int32_t)(thread_id_here() % 32 / SCALE_BATCH) : 0;
}

// Scales per channel wait for the epilogue, and the steps get 1.
template <class K, mg_scale_kind KIND>
MG_DEVICE void load_weight_scales(const Pipeline<K> &pipe, const mg_sm90_params &params,
                                  const Batch &batch) {
  if constexpr (K::PACKED)
    return;
  const mg_scales &scales = params.gemm.weight_scales;
  const int32_t block = block_of_lane<K>();
  const int32_t slot = (int32_t)(thread_id_here() % (K::BLOCKS > 1 ? SCALE_BATCH : 32));
  const bool wanted = slot < batch.slots && block < K::BLOCKS;
  const uint32_t to =
      pipe.scales(pipe.later_scale_slot(slot)) + (K::ROWS + block) * SCALE_ROW_BYTES;
  const int64_t index =
      batch.weight + group_of_slot<K>(batch, slot, params.weight_shift) * scales.group_stride;
  if (KIND == MG_PLAIN_SCALES ||
      (!params.by_channel && (KIND == MG_COPIED_SCALES || scales.grouping.type == MG_FP32)))
    copy_float_if(wanted, to, (const float *)scales.data + index);
  else if (wanted)
    store_float(to,
                params.by_channel ? 1 : mg_scale_value(scales.data, scales.grouping.type, index));
}

// For each of the next `count` steps, since the storer may release one after later ones.
template <class K>
MG_DEVICE void wait_for_steps(const Pipeline<K> &pipe, int32_t count) {
#pragma unroll 1
  for (mg_cursor step = pipe.step; count > 0; count--, step = mg_advance(step, 1, MG_STAGES))
    barrier_wait(pipe.empty(step.slot), step.phase ^ 1);
}

// Steps are used in order, so only the first need wait for the lanes' copies. Then a lane arrives
// at each step, which also orders the scales that were stored.
template <class K>
MG_DEVICE void pass_steps(Pipeline<K> &pipe, uint32_t count) {
  const uint32_t lane = thread_id_here() % 32;
  barrier_arrive_after_copies(pipe.loaded(pipe.step.slot));
  __syncwarp();
  if (lane < count)
    barrier_arrive(pipe.loaded(mg_advance(pipe.step, lane, MG_STAGES).slot),
                   lane ? SCALE_ARRIVALS : 1);
  pipe.step = mg_advance(pipe.step, count, MG_STAGES);
}

template <class K>
constexpr int32_t BATCH_STEPS = SCALE_BATCH / K::PARTS;

// The job's one slot is free, since no job is posted before the one JOB_SLOTS earlier is done.
template <class K, mg_scale_kind KIND>
MG_DEVICE void load_constant_scales(Pipeline<K> &pipe, const mg_sm90_params &params, const Job &job,
                                    const Batch &batch) {
  const mg_scales &input = params.gemm.input_scales;
  load_weight_scales<K, KIND>(pipe, params, batch);
  if (KIND == MG_CONVERTED_SCALES && input.grouping.type != MG_FP32)
    load_input_scales<K, KIND>(pipe, params, batch, job.tile.rows);
  else
    copy_rows<K, 32, 1, copy_float_if>(pipe.scales(pipe.scale_slot),
                                       (const float *)input.data + batch.input, input.row_stride,
                                       (int32_t)(thread_id_here() % 32), job.tile.rows);
  pipe.next_scales(1);
  for (int32_t left = job.slice.end - job.slice.begin; left > 0; left -= BATCH_STEPS<K>) {
    wait_for_steps(pipe, mg_min(left, BATCH_STEPS<K>));
    pass_steps(pipe, mg_min(left, BATCH_STEPS<K>));
  }
}

template <class K, mg_scale_kind KIND>
MG_DEVICE void load_step_scales(Pipeline<K> &pipe, const mg_sm90_params &params, const Job &job,
                                Batch batch) {
  const mg_gemm &gemm = params.gemm;
  const mg_scales &input = gemm.input_scales;
  const int32_t rows = job.tile.rows;
  int32_t left = job.slice.end - job.slice.begin;
  // Input scales that do not change along k are in every slot after one lap.
  const int32_t left_when_filled = input.group_stride ? 0 : left - MG_STAGES;
  for (; left > 0; left -= BATCH_STEPS<K>) {
    const int32_t steps = mg_min(left, BATCH_STEPS<K>);
    batch.slots = batch.parts = steps * K::PARTS;
    if constexpr (K::PARTS > 1)
      batch.parts =
          mg_min(batch.slots, mg_ceil_div(gemm.k, K::GROUP) - (job.slice.end - left) * K::PARTS);
    wait_for_steps(pipe, steps);
    load_weight_scales<K, KIND>(pipe, params, batch);
    if (KIND == MG_PLAIN_SCALES || left > left_when_filled)
      load_input_scales<K, KIND>(pipe, params, batch, rows);
    pass_steps(pipe, steps);
    pipe.next_scales(steps);
    batch.input += groups_in<K>(SCALE_BATCH, params.input_shift) * input.group_stride;
    batch.weight +=
        groups_in<K>(SCALE_BATCH, params.weight_shift) * gemm.weight_scales.group_stride;
  }
}

template <class K, mg_scale_kind KIND>
MG_DEVICE void load_job_scales(Pipeline<K> &pipe, const mg_sm90_params &params, const Job &job) {
  const mg_gemm &gemm = params.gemm;
  const mg_tile &tile = job.tile;
  constexpr bool PLAIN = KIND == MG_PLAIN_SCALES;
  // A later CTA of a cluster may lie wholly past n.
  const int32_t col = mg_min(tile.col + block_of_lane<K>() * K::GROUP, gemm.n - 1);
  const int32_t part = job.slice.begin * K::PARTS;
  const int32_t block = mg_div(col, PLAIN ? MG_BLOCK_N : gemm.weight_scales.grouping.rows);
  const Batch first = {mg_scale_index(&gemm.input_scales, tile.expert, tile.row,
                                      groups_in<K>(part, params.input_shift)),
                       mg_scale_index(&gemm.weight_scales, tile.expert, block,
                                      groups_in<K>(part, params.weight_shift)),
                       1, 1};
  if (!pipe.job)
    wait_for_earlier_kernels();
  if (K::FOLDED || (!PLAIN && params.by_channel))
    load_channel_scales(pipe, gemm, tile);
  if (!PLAIN && has_constant_scales<K>(params))
    load_constant_scales<K, KIND>(pipe, params, job, first);
  else
    load_step_scales<K, KIND>(pipe, params, job, first);
}

// After the last job, until every CTA of the cluster has released every step.
template <class K>
MG_DEVICE void wait_until_all_empty(Pipeline<K> pipe) {
#pragma unroll 1
  for (int32_t left = MG_STAGES; left > 0; left--, pipe.next_step(0))
    barrier_acquire(pipe.empty(pipe.step.slot), pipe.step.phase ^ 1);
}

template <class K, mg_scale_kind KIND>
MG_DEVICE void load_scales_of_kind(Pipeline<K> pipe, const mg_sm90_params &params) {
  for (; pipe.wait_for_job().height; pipe.finish_job_as_warp()) {
    load_job_scales<K, KIND>(pipe, params, pipe.job_slot().job);
    // The barriers of the output steps count on this warp, though they have no scales.
    wait_for_steps(pipe, K::PANELS);
    pass_steps(pipe, K::PANELS);
  }
  wait_for_copies();
  if (pipe.cluster > 1)
    wait_until_all_empty(pipe);
}

template <class K>
MG_DEVICE void load_scales(const Pipeline<K> &pipe, const mg_sm90_params &params) {
  if (params.scale_kind == MG_PLAIN_SCALES)
    load_scales_of_kind<K, MG_PLAIN_SCALES>(pipe, params);
  else if (!K::FULL || params.scale_kind == MG_COPIED_SCALES)
    load_scales_of_kind<K, MG_COPIED_SCALES>(pipe, params);
  else
    load_scales_of_kind<K, MG_CONVERTED_SCALES>(pipe, params);
}

#endif
