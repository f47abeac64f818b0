// The consumers' loop over k for MXFP4 and INT4. Each thread decodes its part of the weights to
// E4M3 in registers, which are wgmma's operand A. MXFP4's scales are folded into those, and INT4's
// join the promotion.
#ifndef MG_KERNELS_SM90_PACKED_MAINLOOP_CUH
#define MG_KERNELS_SM90_PACKED_MAINLOOP_CUH

#include "kernels/operands/words.cuh"
#include "kernels/sm90/mainloop.cuh"
#include "kernels/sm90/mxfp4_decode.cuh"

// A thread's operand A for each group of a step.
struct Fragments {
  uint32_t of[MG_CHUNK_GROUPS][4];
  uint32_t scales; // INT4's, of its two rows.
};

// One thread's view of the current step.
template <class K, int HEIGHT>
struct PackedStep {
  using Chunk = std::conditional_t<K::FOLDED, mg_mxfp4_chunk, mg_int4_chunk>;
  static constexpr int VALUES = Bands<K, HEIGHT>::VALUES;
  static constexpr uint32_t BYTES = mg_stage_bytes(K::WEIGHT_BYTES, HEIGHT);
  uint32_t at; // In the ring.
  uint32_t slot;
  uint32_t chunk;
  uint32_t tokens; // For descriptors.
  uint32_t scales;

  // Waits for the step, and moves the pipeline past it.
  MG_DEVICE PackedStep(Pipeline<K> &pipe, uint32_t group, uint32_t bytes = BYTES)
      : at(pipe.place(bytes)), slot(pipe.step.slot),
        chunk(pipe.ring + at + K::LOADED_AT + group * sizeof(Chunk)),
        tokens(descriptor_units(pipe.ring) + (at + K::TOKENS_AT) / DESCRIPTOR_UNIT_BYTES),
        scales(pipe.scales(pipe.scale_slot)) {
    barrier_wait(pipe.full(slot), pipe.step.phase);
    pipe.next_step(at + bytes);
    pipe.follow_scales();
  }

  MG_DEVICE const Chunk &weights() const { return *(const Chunk *)__cvta_shared_to_generic(chunk); }

  MG_DEVICE void decode(uint32_t thread, Fragments &fragments) const {
    if constexpr (K::FOLDED) {
      const PackedWords packed = read_packed(weights(), thread);
#pragma unroll
      for (int group = 0; group < MG_CHUNK_GROUPS; group++)
        decode_group(packed, group, fragments.of[group]);
    } else {
      fragments.scales = weights().scales[thread / 4];
#pragma unroll
      for (int block = 0; block < STEP_BLOCKS; block++)
        decode_int4_bytes((const uint2 *)weights().blocks[block].words[thread & ~3U], thread % 4,
                          fragments.of[block]);
    }
  }

  MG_DEVICE uint64_t tokens_of(uint32_t group) const {
    return matrix_descriptor(tokens + group * MG_MXFP4_GROUP / DESCRIPTOR_UNIT_BYTES);
  }

  // Those of the thread's tokens among 16, from token 16 * `i` on.
  MG_DEVICE float4 input_scales(uint32_t thread, uint32_t part, int i) const {
    using Layout = ScaleLayout<K>;
    const uint32_t first = scales + Layout::slot_offset(part) + Layout::row_offset(16 * i) +
                           thread % 4 * Layout::row_offset(2);
    if constexpr (K::ALWAYS_DECODES)
      return load_float4(first);
    const auto read = [&](int row) {
      return 16 * i + row < HEIGHT ? load_float(first + Layout::row_offset(row)) : 0;
    };
    return {read(0), read(1), read(8), read(9)};
  }
};

// Which of input_scales(thread, part, i / 8) belongs to value `i`.
MG_DEVICE float scale_of_value(float4 four, int i) {
  return i % 8 < 4 ? (i % 2 ? four.y : four.x) : (i % 2 ? four.w : four.z);
}

// Multiplies `step`, whose weights are in `now`. Meanwhile, unless that was the last, it makes
// `step` the next one and decodes that into `next`.
template <class K, int HEIGHT>
MG_DEVICE void multiply_decoded(Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t group,
                                uint32_t thread, PackedStep<K, HEIGHT> &step, bool last,
                                Fragments &now, Fragments &next, float *sums) {
  constexpr int VALUES = PackedStep<K, HEIGHT>::VALUES;
  constexpr int PART_GROUPS = MG_CHUNK_GROUPS / K::PARTS;
  constexpr int PART_FOURS = mg_ceil_div(VALUES, 8); // Of input scales.
  constexpr int FOURS = K::PARTS * PART_FOURS;
  constexpr int AHEAD = mg_min(FOURS, K::REGISTERS > 128 ? 4 : 2); // Of them, which registers hold.
  const PackedStep<K, HEIGHT> current = step;
  const auto read_four = [&](int i) {
    return current.input_scales(thread, i / PART_FOURS, i % PART_FOURS);
  };
  float values[K::PARTS][VALUES];
  pin_registers<4 * MG_CHUNK_GROUPS>(now.of[0]);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < MG_CHUNK_GROUPS; i++)
    wgmma(values[i / PART_GROUPS], now.of[i], current.tokens_of(i), i % PART_GROUPS > 0);
  wgmma_commit();
  float4 scales[FOURS] = {read_four(0)};
  if (last) {
    clear_registers<4 * MG_CHUNK_GROUPS>(next.of[0]); // Clearing frees their registers.
    next.scales = 0;
  } else {
    step = PackedStep<K, HEIGHT>(pipe, group);
    step.decode(thread, next);
  }
#pragma unroll
  for (int i = 1; i < AHEAD; i++)
    scales[i] = read_four(i);
  float2 rows = {1, 1};
  if constexpr (!K::FOLDED) {
    rows = unpack_int4_scales(now.scales, gemm.weight_scales.grouping.type);
    rows = {INT4_LEFT * rows.x, INT4_LEFT * rows.y};
  }
  wgmma_wait<0>();
  pin_registers<K::PARTS * VALUES>(values[0]);
  pin_registers<4 * MG_CHUNK_GROUPS>(now.of[0]);
#pragma unroll
  for (int part = 0; part < K::PARTS; part++)
#pragma unroll
    for (int i = 0; i < VALUES; i++) {
      const int four = part * PART_FOURS + i / 8;
      if (i % 8 == 0 && four + AHEAD < FOURS)
        scales[four + AHEAD] = read_four(four + AHEAD);
      sums[i] = fmaf(values[part][i] * (i / 2 % 2 ? rows.y : rows.x),
                     scale_of_value(scales[four], i), sums[i]);
    }
  pin_registers<VALUES>(sums);
  release_step(pipe, thread % 32, current.slot);
}

// As multiply_wide_step, for a step with an outlying group.
template <class K, int TOP>
MG_DEVICE void multiply_packed_wide_step(int32_t height, Pipeline<K> &pipe, uint32_t warp_group,
                                         float *sums) {
  constexpr int VALUES = PackedStep<K, TOP>::VALUES;
  const uint32_t thread = thread_id_here() % MG_GROUP_THREADS;
  const PackedStep<K, TOP> step(pipe, warp_group, mg_stage_bytes(K::WEIGHT_BYTES, height));
  // Beside a wide shelf it may be another, whose groups of zeros have any exponent.
  const bool is_wide = !K::HAS_DECODER || pipe.shelves()[warp_group].wide;
#pragma unroll 1
  for (uint32_t group = 0; group < MG_CHUNK_GROUPS; group++) {
    uint32_t fragment[4];
    float weight_scales[2];
    float values[VALUES];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      decode_word(step.weights().words[half][thread][group], MG_E8M0_ONE, fragment + half);
      const uint8_t exponent = step.weights().exponents[thread / 4][half][group];
      weight_scales[half] = is_wide || mg_folds(exponent) ? mg_e8m0_value(exponent) : 1;
    }
    pin_registers<4>(fragment);
    wgmma_fence();
    wgmma(values, fragment, step.tokens_of(group), 0);
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers<VALUES>(values);
    const uint32_t part = K::PARTS > 1 ? group / (MG_CHUNK_GROUPS / K::PARTS) : 0;
    float4 scales = {};
#pragma unroll
    for (int i = 0; i < VALUES; i++) {
      scales = i % 8 ? scales : step.input_scales(thread, part, i / 8);
      const float input = scale_of_value(scales, i), weight = weight_scales[i / 2 % 2];
      // A kernel's short and tall tiles must round alike.
      sums[i] = K::HAS_DECODER ? fmaf(values[i] * weight, input, sums[i])
                               : fmaf(values[i] * input, weight, sums[i]);
    }
  }
  release_step(pipe, thread % 32, step.slot);
}

template <class K, int HEIGHT>
MG_DEVICE void multiply_packed_steps(Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t group,
                                     int32_t steps, float *sums) {
  const uint32_t thread = thread_id_here() % MG_GROUP_THREADS;
  PackedStep<K, HEIGHT> step(pipe, group);
  Fragments even;
  Fragments odd;
  step.decode(thread, even);
#pragma unroll 1
  for (;; steps -= 2) {
    multiply_decoded(pipe, gemm, group, thread, step, steps == 1, even, odd, sums);
    if (steps == 1)
      return;
    multiply_decoded(pipe, gemm, group, thread, step, steps == 2, odd, even, sums);
    if (steps == 2)
      return;
  }
}

#endif
