// The consumers' loop over k. Tensor cores keep only about 14 bits of an FP8 sum, so the product of
// each step is scaled and added to FP32 sums ("promoted"). While one warp group promotes, the other
// has the tensor cores: whatever a group does between its wait and its next wgmma must be brief.
#ifndef MG_KERNELS_SM90_MAINLOOP_CUH
#define MG_KERNELS_SM90_MAINLOOP_CUH

#include "kernels/sm90/bands.cuh"
#include "kernels/sm90/pipeline.cuh"

// What a consumer thread knows of itself.
struct Consumer {
  uint32_t group;
  uint32_t lane;
  uint32_t ring_units;  // The ring's address, for descriptors.
  uint32_t row_scales;  // Byte offset of its first scale within a tall or half atom's scales,
  uint32_t pair_scales; // and within a swapped atom's.
};

MG_DEVICE Consumer make_consumer(uint32_t group, uint32_t ring) {
  const uint32_t thread = thread_id_here();
  const uint32_t lane = thread % 32;
  const uint32_t row = thread / 32 % MG_GROUP_WARPS * 16 + lane / 4;
  return {group, lane, descriptor_units(ring), row * SCALE_ROW_BYTES,
          lane % 4 * 2 * SCALE_ROW_BYTES};
}

// One k step, as it lies in shared memory.
struct Stage {
  uint32_t units; // Of its operands, for descriptors.
  uint32_t scales;
};

// One atom's product over one step, from its start to its promotion.
template <class K, class A, bool PRESENT = A::PRESENT>
struct Product {
  static constexpr int SCALE_PAIRS = A::SWAPPED ? A::M / MG_ROW_STEP : 1;
  float (&values)[A::VALUES];
  float2 scales[SCALE_PAIRS];

  MG_DEVICE void start(const Consumer &me, const Stage &stage) {
    constexpr uint32_t ROW_UNITS = MG_ROW_BYTES / DESCRIPTOR_UNIT_BYTES;
    constexpr mg_walk WALK = A::placement(0).k;
    const uint32_t first = stage.units + A::placement(me.group).k.origin / DESCRIPTOR_UNIT_BYTES;
    const uint32_t weights = first + A::col(me.group) * ROW_UNITS;
    const uint32_t tokens = first + (K::TILE_N + A::row(me.group)) * ROW_UNITS;
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < WALK.count; i++) {
      const uint32_t along_k = i * WALK.step / DESCRIPTOR_UNIT_BYTES;
      wgmma_e4m3(values, matrix_descriptor((A::SWAPPED ? weights : tokens) + along_k),
                 matrix_descriptor((A::SWAPPED ? tokens : weights) + along_k), i > 0);
    }
    wgmma_commit();
  }

  MG_DEVICE void read_scales(const Consumer &me, const Stage &stage) {
    constexpr uint32_t EIGHT_ROWS = MG_ROW_STEP * SCALE_ROW_BYTES;
    constexpr uint32_t TO_SECOND = A::SWAPPED ? SCALE_ROW_BYTES : EIGHT_ROWS;
    __syncwarp(); // Or ptxas puts these loads between the wgmmas, which then wait for them.
    const float weight_scale = load_float(stage.scales + K::ROWS * SCALE_ROW_BYTES);
    const uint32_t first = stage.scales + A::row(me.group) * SCALE_ROW_BYTES +
                           (A::SWAPPED ? me.pair_scales : me.row_scales);
#pragma unroll
    for (int i = 0; i < SCALE_PAIRS; i++)
      scales[i] = {weight_scale * load_float(first + i * EIGHT_ROWS),
                   weight_scale * load_float(first + i * EIGHT_ROWS + TO_SECOND)};
  }

  // Waits until at most LATER products, all started after this one, are unfinished.
  template <int LATER>
  MG_DEVICE void wait() {
    wgmma_wait<LATER>();
    pin_registers<A::VALUES>(values);
  }

  MG_DEVICE void promote(float *tile_sums) const {
    float *sums = tile_sums + A::FIRST_VALUE;
#pragma unroll
    for (int i = 0; i < A::VALUES; i++) {
      const float2 pair = scales[A::SWAPPED ? i / 4 : 0];
      const bool second = A::SWAPPED ? i % 2 : i / 2 % 2;
      sums[i] = fmaf(values[i], second ? pair.y : pair.x, sums[i]);
    }
    pin_registers<A::VALUES>(sums);
  }
};

template <class K, class A>
struct Product<K, A, false> {
  const float *values;
  MG_DEVICE void start(const Consumer &, const Stage &) {}
  MG_DEVICE void read_scales(const Consumer &, const Stage &) {}
  template <int LATER>
  MG_DEVICE void wait() {}
  MG_DEVICE void promote(float *) const {}
};

template <class K>
MG_DEVICE void release_step(const Pipeline<K> &pipe, const Consumer &me, uint32_t slot) {
  __syncwarp();
  if (me.lane < pipe.cluster)
    barrier_arrive_in(me.lane, pipe.empty(slot));
}

template <class K, int HEIGHT>
MG_DEVICE void multiply_steps(Pipeline<K> &pipe, uint32_t group, int32_t steps, float *sums) {
  using B = Bands<K, HEIGHT>;
  constexpr uint32_t BYTES = mg_stage_bytes(K::TILE_N, HEIGHT);

  const Consumer me = make_consumer(group, pipe.ring);

  // Registers hold the product of only one tall atom, so an early one borrows the main one's.
  float main_values[B::Main::VALUES];
  float spill_values[mg_max(B::Spill::VALUES, 1)];
  float half_values[mg_max(B::Half::VALUES, 1)];

  uint32_t at = pipe.place(BYTES);
  Stage next = {me.ring_units + at / DESCRIPTOR_UNIT_BYTES, pipe.scales(pipe.scale_slot)};
  // A tall tile is bound by this loop, so it waits for the next step while the tensor cores work.
  // A short one is bound by memory, so it only looks, and releases its own step first.
  constexpr bool WAITS_AHEAD = HEIGHT >= 3 * MG_WGMMA_M;
  bool ready = WAITS_AHEAD;
  if (WAITS_AHEAD)
    barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
#pragma unroll 1
  do {
    const uint32_t slot = pipe.step.slot;
    const Stage stage = next;
    if (!ready)
      barrier_wait(pipe.full(slot), pipe.step.phase);

    Product<K, typename B::Early> early{main_values};
    Product<K, typename B::Spill> spill{spill_values};
    Product<K, typename B::Half> half{half_values};
    Product<K, typename B::Main> main{main_values};
    early.start(me, stage);
    early.read_scales(me, stage);
    early.template wait<0>();
    early.promote(sums);

    spill.start(me, stage);
    half.start(me, stage);
    main.start(me, stage);
    spill.read_scales(me, stage);
    spill.template wait<1 + B::Half::PRESENT>();
    spill.promote(sums);
    half.read_scales(me, stage);
    main.read_scales(me, stage);

    // Find the next step while the tensor cores work.
    pipe.next_step(at + BYTES);
    pipe.next_scales(1);
    at = pipe.place(BYTES);
    next = {me.ring_units + at / DESCRIPTOR_UNIT_BYTES, pipe.scales(pipe.scale_slot)};
    asm volatile(""
                 : "+r"(next.units), "+r"(next.scales)); // Or they are worked out after the wait.
    if (WAITS_AHEAD)
      barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
    else
      ready = barrier_test(pipe.full(pipe.step.slot), pipe.step.phase);

    half.template wait<1>();
    half.promote(sums);
    main.template wait<0>();
    release_step(pipe, me, slot);
    main.promote(sums);
  } while (--steps);
}

#endif
