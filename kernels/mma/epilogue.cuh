// A warp rounds its sums, turns them into rows of the output, and stores or activates those. It
// goes by 16 tokens, through the shared memory of the weights that it has just multiplied.
#ifndef MG_KERNELS_MMA_EPILOGUE_CUH
#define MG_KERNELS_MMA_EPILOGUE_CUH

#include "kernels/mma/stages.cuh"
#include "kernels/stages/activate.cuh"

constexpr int TURNED_TOKENS = 2 * MG_ATOM_TOKENS;

using Sums = float[MG_MMA_MOST_ROWS / MG_ATOM_TOKENS][MG_WARP_ATOMS][4];

struct Turntable {
  uint4 columns[2][MG_WARP_N + 2]; // Each has 8 tokens. The last two are against bank conflicts.

  MG_DEVICE void put(const float (*sums)[MG_WARP_ATOMS][4], const float2 *scales, mg_type type,
                     Lane lane) {
#pragma unroll
    for (int i = 0; i < 4 * MG_WARP_ATOMS; i++) {
      const int octet = i / 4, atom = i / 2 % 2, half = i % 2;
      const float *pair = sums[octet][atom] + (half ? 2 : 0);
      const float scale = half ? scales[atom].y : scales[atom].x;
      const float scaled[] = {pair[0] * scale, pair[1] * scale};
      ((uint32_t *)&columns[octet][atom * MG_ATOM_ROWS + 8 * half])[lane.id] =
          type == MG_FP16 ? round_pair<MG_FP16>(scaled) : round_pair<MG_BF16>(scaled);
    }
  }

  // A lane gets a vector of token_of(lane). The even lanes' starts at `col`, and the odd ones'
  // `apart` further on.
  MG_DEVICE uint4 take(uint32_t col, uint32_t apart, Lane lane) const {
    const uint32_t matrix = lane.id / 8, taker = lane.id % 8 / 2;
    return load_transposed_matrices(
        &columns[taker / 2][col + taker % 2 * apart + 2 * matrix + lane.id % 2]);
  }

  static MG_DEVICE int32_t token_of(Lane lane) {
    return (int32_t)(lane.quad + lane.in_quad / 2 * MG_ATOM_TOKENS);
  }
};

// `col` is the lane's first of the output. Unless they are gated, `two` are 16 columns apart.
MG_DEVICE void write_vectors(const mg_deal &deal, int32_t expert, int32_t row, int32_t col,
                             GateUp two) {
  const mg_gemm &gemm = deal.gemm;
  const int32_t end = deal.output_cols < gemm.n ? col + 1 : col + MG_WARP_N;
#pragma unroll 1
  for (; col < mg_min(end, deal.output_cols); col += MG_ATOM_ROWS, two.bits[0] = two.bits[1])
    if (gemm.activation.width)
      store_16_bits(gemm.activation.output, row, col,
                    activate_vector<AnyActivation>(gemm.activation, two, 1, expert, col));
    else
      *(uint4 *)(gemm.output + row * gemm.output_stride + col) = two.bits[0];
}

template <class Format>
MG_DEVICE void write_tile(const Stage<Format> &stage, const mg_tile &tile, const Sums &sums) {
  const mg_deal &deal = stage.params.deal;
  const Warp warp = Warp::here();
  WarpStep<Format> &spent = stage.weights(warp);
  static_assert(sizeof(Turntable) <= sizeof spent.values);
  const mg_activation &how = deal.gemm.activation;
  const bool alternates = how.width && how.gating == MG_ALTERNATING;
  const uint32_t apart = alternates ? 2 * VECTOR_COLS : VECTOR_COLS;
  const int32_t col = tile.col + warp.first_col(deal) + (int32_t)warp.lane.id % 2 * VECTOR_COLS;
  const int32_t first_row = mg_output_row(&deal.gemm, tile.expert, tile.row);
  float2 scales[MG_WARP_ATOMS];
#pragma unroll
  for (int i = 0; i < MG_WARP_ATOMS; i++)
    scales[i] = Format::row_scales(spent.scales[i], warp.atom(deal, tile, i).row - deal.gemm.n / 2);
  auto &table = *(Turntable *)spent.values;
#pragma unroll 1
  for (int32_t first = 0; first < warp_uniform(tile.rows); first += TURNED_TOKENS) {
    __syncwarp();
#pragma unroll
    for (int known = 0; known < MG_MMA_MOST_ROWS; known += TURNED_TOKENS)
      if (first == known) // Registers have no index at run time.
        table.put(sums + known / MG_ATOM_TOKENS, scales, deal.gemm.output_type, warp.lane);
    __syncwarp();
    const GateUp two = {{table.take(0, apart, warp.lane),
                         table.take(alternates ? VECTOR_COLS : MG_ATOM_ROWS, apart, warp.lane)}};
    if (const int32_t token = first + Turntable::token_of(warp.lane); token < tile.rows)
      write_vectors(deal, tile.expert, first_row + token, col, two);
  }
}

#endif
