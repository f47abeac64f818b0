// Each warp streams its weights through a ring of its own. It asks for the next as soon as it has
// used a load, whichever pass that is for, so memory stays busy while the CTAs wait for each other.
#ifndef MG_KERNELS_DECODE_RING_CUH
#define MG_KERNELS_DECODE_RING_CUH

#include "kernels/decode/inputs.cuh"

MG_DEVICE const uint8_t *shuffle_pointer(const uint8_t *pointer, int32_t lane) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (const uint8_t *)__shfl_sync(ALL_LANES, (uintptr_t)pointer, lane);
}

// A load that a warp is to ask for. Its lanes work out 32 at a time.
template <class Format>
struct Order {
  static constexpr int STEPS = MG_LOAD_BYTES / sizeof(typename Format::Values);

  Source source;
  int32_t k;
  Label label;

  // `number` counts the loads of the pass. Its last window may reach past the end of k.
  static MG_DEVICE Order of(const mg_decode_params &params, const Pass &pass, int32_t warp,
                            int32_t number) {
    const mg_phase &phase = params.phases[pass.number];
    const int32_t terms_before = mg_quotient(number, phase.window_loads);
    const int32_t col = (number - terms_before * phase.window_loads.value) * STEPS * MG_GROUP_K;
    const int32_t k = pass.first_col + col;
    const int32_t atom = pass.is_up() ? terms_before : mg_div(terms_before, pass.terms());
    const Term term = pass.term(params, atom, terms_before - atom * pass.terms());
    const Atom place = {control().roster.live[term.live], term.row};
    const int32_t fit = mg_div(col, MG_FITTED_COLS) * phase.input_rows.value;
    const int32_t steps = mg_ceil_div(mg_max(phase.weights.shape.k - k, 0), MG_GROUP_K);
    return {Format::source(phase.weights, place),
            k,
            {shared_address(&control().roster.choosers[term.live]),
             shared_address(Fit<Format>::at(params, fit)),
             shared_address(Partials{params}.of(atom + warp, 0)), (uint8_t)(col % MG_FITTED_COLS),
             (uint8_t)mg_min(steps, STEPS), (int16_t)(term.row - phase.weights.shape.n / 2)}};
  }
};

template <class Format>
struct Ring {
  using Values = typename Format::Values;
  using Scales = typename Format::Scales;
  static constexpr int STEPS = Order<Format>::STEPS;
  static_assert(STEPS * sizeof(Scales) <= MG_LOAD_SCALE_BYTES);

  const mg_decode_params &params;
  int32_t warp;
  Lane lane;
  uint32_t memory = warp_uniform(shared_address(shared_memory(0)));
  int32_t slot = 0; // Of the oldest load.

  // The rest say what to ask for next.
  Pass pass = {};
  Span unordered = {}; // The warp's loads of the pass that no lane has yet.
  Span owners = {};    // The lanes whose orders are still open.
  Order<Format> order = {};
  typename Format::Copier copier = {};

  MG_DEVICE uint32_t place() const { return warp * params.layout.depth + slot; }
  MG_DEVICE Values *values() const {
    return (Values *)shared_pointer(memory + MG_ONE_LAUNCH_CONTROL_BYTES + place() * MG_LOAD_BYTES);
  }
  MG_DEVICE Scales *scales() const {
    return (Scales *)shared_pointer(memory + params.layout.scales_at +
                                    place() * MG_LOAD_SCALE_BYTES);
  }
  MG_DEVICE Label &label() const { return ((Control *)shared_pointer(memory))->labels[place()]; }

  // Returns false if no pass has another load for this warp.
  MG_DEVICE bool make_orders() {
#pragma unroll 1
    while (unordered.begin >= unordered.end) {
      if (pass.number != NO_PHASE)
        pass = pass.next(params);
      if (pass.number == NO_PHASE)
        return false;
      unordered = pass.stint(params, warp);
    }
    owners = {0, mg_min(unordered.end - unordered.begin, 32)};
    order = Order<Format>::of(params, pass, warp,
                              unordered.begin + mg_min((int32_t)lane.id, owners.end - 1));
    copier = Format::Copier::of(params.phases[pass.number].weights, lane);
    unordered.begin += owners.end;
    return true;
  }

  MG_DEVICE void place_order(int32_t owner) const {
    const auto theirs = [&](int32_t value) { return __shfl_sync(ALL_LANES, value, owner); };
    const int32_t first = theirs(order.k);
    const int32_t steps = theirs(order.label.steps);
    const Source source = {shuffle_pointer(order.source.values, owner),
                           shuffle_pointer(order.source.scales, owner),
                           mg_is_packed(Format::WEIGHTS) ? theirs(order.source.others) : 0};
    if ((int32_t)lane.id == owner)
      label() = order.label;
#pragma unroll
    for (int32_t step = 0, k = first; step < STEPS; step++, k += MG_GROUP_K)
      if (step < steps) {
        copier.copy(source, k, values()[step]);
        copier.copy(source, k, scales()[step]);
      }
  }

  // Fills the slot, and moves on. It always commits, so that the count of commits tells a slot.
  MG_DEVICE void request() {
    __syncwarp();
    if (owners.begin < owners.end || make_orders())
      place_order(owners.begin++);
    commit_copies();
    slot = slot + 1 == params.layout.depth ? 0 : slot + 1;
  }

  // Waits for the oldest load.
  MG_DEVICE Label take() const {
    wait_for_commits<MG_MOST_LOADS - 1>(params.layout.depth - 1);
    __syncwarp();
    return label();
  }

  // Drops what is in flight, and fills the ring from `first` on.
  MG_DEVICE void start(const Pass &first) {
    wait_for_copies();
    pass = first;
    unordered = pass.stint(params, warp);
    owners = {};
#pragma unroll 1
    for (int32_t i = 0; i < params.layout.depth; i++)
      request();
  }
};

#endif
