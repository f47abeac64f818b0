// How the work is cut up.
//
// Going up, the atoms of all live experts are shared among the CTAs. Going down, those of the
// output are, and each has a term for every live expert. A CTA takes its share a round of atoms at
// a time, and a round in a pass for each window of k. A pass's loads are cut evenly among the
// warps, wherever that falls.
#ifndef MG_KERNELS_DECODE_PASSES_CUH
#define MG_KERNELS_DECODE_PASSES_CUH

#include "kernels/cuda/scan.cuh"
#include "kernels/decode/roster.cuh"
#include "kernels/operands/product.cuh"

constexpr int32_t TAKEN = -2; // For a share: the CTA came so late that another has it.
constexpr int32_t NO_PHASE = 2;

// What a load of weights is for. Places are addresses in shared memory.
struct __align__(16) Label {
  uint32_t choosers;
  uint32_t fit;      // Of the first row of inputs.
  uint32_t partial;  // Of the first token.
  uint8_t in_fit;    // Columns.
  uint8_t steps;     // That begin before the end of k.
  int16_t past_half; // For row_scales.
};

// Shared memory starts with this.
struct Control {
  Roster roster;
  Label labels[WARPS * MG_MOST_LOADS];
  Span partial_spans[MG_ROUND_ATOMS];
  int32_t share; // Of the up phase, to do next.
};
static_assert(sizeof(Control) <= MG_ONE_LAUNCH_CONTROL_BYTES);

MG_DEVICE uint8_t *shared_memory(uint32_t offset) {
  extern __shared__ __align__(128) uint8_t memory[];
  return memory + offset;
}

MG_DEVICE Control &control() {
  return *(Control *)shared_memory(0);
}

// Where an atom's term lies.
struct Term {
  int32_t live;
  int32_t row;
};

struct Pass {
  int32_t number; // Of its phase.
  Span atoms;     // What is left of the share.
  int32_t first_col;
  int32_t live_count;

  static MG_DEVICE Pass first(const mg_decode_params &params, int32_t number, int32_t share,
                              int32_t live_count) {
    const mg_phase &phase = params.phases[number];
    const int32_t experts = number == MG_UP_PHASE ? live_count : 1;
    const int32_t pairs =
        share == TAKEN ? 0 : experts * phase.expert_atoms.value >> phase.pair_shift;
    return {number,
            {mg_quotient(pairs * share, params.ctas) << phase.pair_shift,
             mg_quotient(pairs * (share + 1), params.ctas) << phase.pair_shift},
            0,
            live_count};
  }

  MG_DEVICE Pass next(const mg_decode_params &params) const {
    const int32_t col = first_col + params.layout.window_cols[number];
    if (col < params.phases[number].weights.shape.k)
      return {number, atoms, col, live_count};
    if (atoms.begin + params.layout.round_atoms < atoms.end)
      return {number, {atoms.begin + params.layout.round_atoms, atoms.end}, 0, live_count};
    return is_up() ? first(params, MG_DOWN_PHASE, (int32_t)blockIdx.x, live_count)
                   : Pass{NO_PHASE, {}, 0, live_count};
  }

  MG_DEVICE bool is_up() const { return number == MG_UP_PHASE; }
  MG_DEVICE int32_t terms() const { return is_up() ? 1 : live_count; }

  MG_DEVICE int32_t round_atoms(const mg_decode_params &params) const {
    return mg_min(atoms.end - atoms.begin, params.layout.round_atoms);
  }
  MG_DEVICE int32_t atom_loads(const mg_decode_params &params) const {
    return terms() * params.phases[number].window_loads.value;
  }
  MG_DEVICE int32_t warp_loads(const mg_decode_params &params) const {
    return mg_ceil_div(round_atoms(params) * atom_loads(params), WARPS);
  }

  // A warp's loads. It may end before it begins.
  MG_DEVICE Span stint(const mg_decode_params &params, int32_t warp) const {
    const int32_t each = warp_loads(params);
    return {warp * each, mg_min((warp + 1) * each, round_atoms(params) * atom_loads(params))};
  }

  // `atom` is within the round. Stacked atoms of gate and up take turns.
  MG_DEVICE Term term(const mg_decode_params &params, int32_t atom, int32_t which) const {
    const mg_phase &phase = params.phases[number];
    const int32_t live = mg_quotient(atoms.begin + atom, phase.expert_atoms);
    const int32_t place = atoms.begin + atom - live * phase.expert_atoms.value;
    return {live + which, (place >> phase.pair_shift) * MG_ATOM_ROWS +
                              (place & phase.pair_shift) * params.layer.activation.width};
  }
};

// A warp has a partial sum, of 16 rows for every token, for each atom that it touches. Its number
// is the atom's within the round plus the warp's, which no other pair has.
struct Partials {
  const mg_decode_params &params;

  // By quad, with both of its rows.
  MG_DEVICE float2 *of(int32_t number, int32_t token) const {
    return (float2 *)shared_memory(params.layout.partials_at) +
           (uint32_t)((number * params.layer.tokens + token) * MG_ATOM_ROWS / 2);
  }

  // For the whole CTA.
  MG_DEVICE void open_round(const Pass &pass) const {
    const auto thread = (int32_t)thread_id_here();
    const int32_t atoms = pass.round_atoms(params), loads = pass.atom_loads(params);
#pragma unroll 1
    for (auto *four = (float4 *)of(0, 0) + thread; four < (float4 *)of(atoms + WARPS, 0);
         four += THREADS)
      *four = {};
    if (const int32_t each = pass.warp_loads(params); thread < atoms)
      control().partial_spans[thread] = loads
                                            ? Span{thread + mg_div(thread * loads, each),
                                                   thread + mg_ceil_div((thread + 1) * loads, each)}
                                            : Span{};
  }

  MG_DEVICE float total(int32_t atom, int32_t token, int32_t row) const {
    const Span span = control().partial_spans[atom];
    float sum = 0;
#pragma unroll 1
    for (int32_t first = span.begin; first < span.end; first += 8)
#pragma unroll
      for (int32_t i = 0; i < 8; i++)
        sum += first + i < span.end ? ((float *)&of(first + i, token)[row % 8])[row / 8] : 0;
    return sum;
  }
};

#endif
