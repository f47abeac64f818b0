// The consumers' loop over k for INT8 whose scales do not change along it. The tensor cores' sums
// are exact, so they are promoted only once.
#ifndef MG_KERNELS_SM90_INTEGER_MAINLOOP_CUH
#define MG_KERNELS_SM90_INTEGER_MAINLOOP_CUH

#include "kernels/sm90/mainloop.cuh"

constexpr int32_t MOST_EXACT_STEPS = INT32_MAX / (MG_GROUP_K * INT8_MIN * INT8_MIN);

template <class K, int HEIGHT>
MG_DEVICE void multiply_integer_steps(Pipeline<K> &pipe, uint32_t group, int32_t steps,
                                      float *sums) {
  using B = Bands<K, HEIGHT>;
  int32_t early_values[mg_max(B::Early::VALUES, 1)] = {};
  int32_t remainder_values[mg_max(B::Remainder::VALUES, 1)] = {};
  int32_t half_values[mg_max(B::Half::VALUES, 1)] = {};
  int32_t main_values[B::Main::VALUES] = {};
  Product<K, typename B::Early> early{early_values};
  Product<K, typename B::Remainder> remainder{remainder_values};
  Product<K, typename B::Half> half{half_values};
  Product<K, typename B::Main> main{main_values};
  const auto for_each_atom = [&](auto visit) {
    visit(early), visit(remainder), visit(half), visit(main);
  };
  const Consumer me = make_consumer(group, pipe.ring);
  Stage stage = look_ahead<K, HEIGHT>(pipe, me);
#pragma unroll 1
  do {
    const uint32_t slot = pipe.step.slot;
    if (!stage.arrived)
      barrier_wait(pipe.full(slot), pipe.step.phase);
    for_each_atom([&](auto &product) { product.start(me, stage, true); });
    pipe.next_step(stage.at + mg_stage_bytes(K::WEIGHT_BYTES, HEIGHT));
    stage = look_ahead<K, HEIGHT>(pipe, me);
    for_each_atom([](auto &product) { product.template wait<0>(); });
    release_step(pipe, me.lane, slot);
  } while (--steps);
  const float weight_scale = read_weight_scale<K>(stage);
  for_each_atom([&](auto &product) {
    product.read_scales(me, stage, weight_scale);
    product.promote(sums);
  });
}

#endif
