// The ring of stages in shared memory, and what a warp has of a tile.
#ifndef MG_KERNELS_MMA_STAGES_CUH
#define MG_KERNELS_MMA_STAGES_CUH

#include "kernels/mma/jobs.cuh"
#include "kernels/operands/product.cuh"
#include "kernels/schedule/group_map.h"

struct Warp {
  uint32_t id;
  Lane lane;

  // Registers have no room to keep what follows from it from step to step.
  static MG_DEVICE Warp here() {
    const uint32_t thread = thread_id_here();
    return {thread / 32, {thread % 32}};
  }

  // The first of its columns of the output, within the tile.
  MG_DEVICE int32_t first_col(const mg_deal &deal) const {
    const int32_t cols = deal.output_cols < deal.gemm.n ? MG_WARP_N / 2 : MG_WARP_N;
    return mg_walk_axis({MG_MMA_MOST_WARPS * cols, cols, MG_MMA_MOST_WARPS, MG_BLOCKED}, id).origin;
  }

  // To activate stacked rows, it takes an atom of gate and that of up. Past n it repeats the last.
  MG_DEVICE Atom atom(const mg_deal &deal, const mg_tile &tile, int32_t which) const {
    const mg_activation &how = deal.gemm.activation;
    const int32_t col = tile.col + first_col(deal);
    const int32_t row = !how.width || how.gating == MG_UNGATED ? col + which * MG_ATOM_ROWS
                        : how.gating == MG_STACKED             ? col + which * how.width
                                                               : 2 * col + which * MG_ATOM_ROWS;
    return {tile.expert, mg_min(row, deal.gemm.n - MG_ATOM_ROWS)};
  }
};

// Only its warp writes and reads this.
template <class Format>
struct __align__(16) WarpStep {
  typename Format::Values values[MG_WARP_ATOMS];
  typename Format::Scales scales[MG_WARP_ATOMS];
};

using InputScales = LooseScales<STEP_BLOCKS * MG_MOST_SCALED_TOKENS>;
static_assert(sizeof(InputScales) == MG_INPUT_SCALE_BYTES);

template <class Format>
struct Stage {
  static constexpr uint32_t WARP_BYTES = mg_warp_step_bytes(Format::WEIGHTS);
  static constexpr uint32_t PITCH = mg_token_pitch(Format::WEIGHTS, Format::INPUT);
  static_assert(sizeof(WarpStep<Format>) <= WARP_BYTES);

  const mg_mma_params &params;
  uint32_t first = warp_uniform(shared_address(shared_memory()) + MG_MMA_CONTROL_BYTES);
  uint32_t address = first;

  MG_DEVICE Control &control() const {
    return *(Control *)shared_pointer(first - MG_MMA_CONTROL_BYTES);
  }
  MG_DEVICE uint8_t *start() const { return shared_pointer(address); }

  MG_DEVICE WarpStep<Format> &weights(Warp warp) const {
    return *(WarpStep<Format> *)(start() + (uint32_t)(warp.id * WARP_BYTES));
  }
  MG_DEVICE uint8_t *token(uint32_t row) const {
    return start() + (params.stage.tokens_at + row * PITCH);
  }
  MG_DEVICE InputScales &input_scales() const {
    return *(InputScales *)(start() + params.stage.scales_at);
  }

  MG_DEVICE void advance() {
    address += params.stage.bytes;
    address = address == first + params.stages * params.stage.bytes ? first : address;
  }
};

#endif
