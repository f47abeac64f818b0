// The consumers' loop over k. While one warp group promotes, the other has the tensor cores. That
// leaves no slack, so a group does nothing but promote between its wait and its next wgmma.
#ifndef MG_KERNELS_SM90_MAINLOOP_CUH
#define MG_KERNELS_SM90_MAINLOOP_CUH

#include "kernels/sm90/product.cuh"

template <class K>
MG_DEVICE void release_step(const Pipeline<K> &pipe, uint32_t lane, uint32_t slot) {
  __syncwarp();
  if (lane < pipe.cluster)
    barrier_arrive_in(lane, pipe.empty(slot));
}

// A tall tile is bound by the mainloop, so it waits for the next step while the tensor cores work.
// A short one is bound by memory, so it only looks, and releases the step before it first.
template <class K, int HEIGHT>
MG_DEVICE Stage look_ahead(Pipeline<K> &pipe, const Consumer &me) {
  constexpr bool WAITS = HEIGHT >= 3 * MG_WGMMA_M;
  const uint32_t at = pipe.place(mg_stage_bytes(K::WEIGHT_BYTES, HEIGHT));
  Stage stage = {me.ring_units + at / DESCRIPTOR_UNIT_BYTES, pipe.scales(pipe.scale_slot), at,
                 WAITS};
  // This fence keeps the address arithmetic ahead of wgmma's wait, where it costs nothing.
  asm volatile("" : "+r"(stage.units), "+r"(stage.scales));
  if constexpr (WAITS)
    barrier_wait(pipe.full(pipe.step.slot), pipe.step.phase);
  else
    stage.arrived = barrier_test(pipe.full(pipe.step.slot), pipe.step.phase);
  return stage;
}

// Multiplies one part of a step. It calls in_shadow() while its last wgmmas run, and done_reading()
// once they have finished.
template <class K, int HEIGHT, class Shadow, class Done>
MG_DEVICE void multiply_part(const Consumer &me, Stage stage, float *sums, Shadow in_shadow,
                             Done done_reading) {
  using B = Bands<K, HEIGHT>;
  // Registers hold the product of only one tall atom, so an early one borrows the main one's.
  Value<K> main_values[B::Main::VALUES];
  Value<K> remainder_values[mg_max(B::Remainder::VALUES, 1)];
  Value<K> half_values[mg_max(B::Half::VALUES, 1)];
  Product<K, typename B::Early> early{main_values};
  Product<K, typename B::Remainder> remainder{remainder_values};
  Product<K, typename B::Half> half{half_values};
  Product<K, typename B::Main> main{main_values};
  early.start(me, stage);
  keep_loads_below();
  float weight_scale = K::BLOCKS == 1 && B::Early::PRESENT ? read_weight_scale<K>(stage) : 0;
  early.read_scales(me, stage, weight_scale);
  early.template wait<0>();
  early.promote(sums);

  remainder.start(me, stage);
  half.start(me, stage);
  main.start(me, stage);
  keep_loads_below();
  // The tallest tiles have no register to keep it in.
  if constexpr (K::BLOCKS == 1 && (!B::Early::PRESENT || B::Remainder::PRESENT))
    weight_scale = read_weight_scale<K>(stage);
  remainder.read_scales(me, stage, weight_scale);
  remainder.template wait<1 + B::Half::PRESENT>();
  remainder.promote(sums);
  half.read_scales(me, stage, weight_scale);
  main.read_scales(me, stage, weight_scale);
  in_shadow();

  half.template wait<1>();
  half.promote(sums);
  main.template wait<0>();
  done_reading();
  main.promote(sums);
}

template <class K, int HEIGHT>
MG_DEVICE void multiply_steps(Pipeline<K> &pipe, uint32_t group, int32_t steps, float *sums) {
  const Consumer me = make_consumer(group, pipe.ring);
  Stage stage = look_ahead<K, HEIGHT>(pipe, me);
#pragma unroll 1
  do {
    const uint32_t slot = pipe.step.slot;
    if (!stage.arrived)
      barrier_wait(pipe.full(slot), pipe.step.phase);
#pragma unroll 1
    for (int part = 1; part < K::PARTS; part++) {
      multiply_part<K, HEIGHT>(me, stage, sums, [] {}, [] {});
      stage.units += K::GROUP / DESCRIPTOR_UNIT_BYTES;
      stage.scales += sizeof(float);
    }
    const auto move_on = [&] {
      pipe.next_step(stage.at + mg_stage_bytes(K::WEIGHT_BYTES, HEIGHT));
      pipe.follow_scales();
      stage = look_ahead<K, HEIGHT>(pipe, me);
    };
    multiply_part<K, HEIGHT>(me, stage, sums, move_on, [&] { release_step(pipe, me.lane, slot); });
  } while (--steps);
}

#endif
