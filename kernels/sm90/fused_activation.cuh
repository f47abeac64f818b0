// w13's fused epilogue: it activates and quantizes a tile, which thus never leaves the SMs as BF16.
//
// A group of 128 activations needs 256 of w13's columns, which is the tile of a whole cluster. Each
// CTA stages its columns as for a plain GEMM. Its consumers then take a share of the rows, reading
// them from every CTA's shared memory, and release the output steps themselves:
//
//     loaders --full--> consumers --shared--> the cluster's consumers --empty--> loaders
//
// The sums are dead by then, so the mainloop loses no register, and one copy serves all heights.
#ifndef MG_KERNELS_SM90_FUSED_ACTIVATION_CUH
#define MG_KERNELS_SM90_FUSED_ACTIVATION_CUH

#include "kernels/simt/activate.cuh"
#include "kernels/sm90/epilogue.cuh"
#include "kernels/sm90/mainloop.cuh"

// What one thread needs to activate its column of pieces.
struct ActivationShare {
  uint32_t sources[2]; // Of its gate and up pieces, in row 0 of some CTA's panel.
  int32_t col;         // Of the activations.
  int32_t expert;
  int32_t first_row; // Of the output.
  int32_t rows;
};

template <class K>
MG_DEVICE uint32_t find_piece(const Pipeline<K> &pipe, uint32_t first_panel, uint32_t panel_bytes,
                              uint32_t cluster_col) {
  const uint32_t col = cluster_col % K::TILE_N;
  const uint32_t panel = col < MG_STORE_COLS ? first_panel
                                             : mg_ring_place(first_panel + panel_bytes, panel_bytes,
                                                             Shared<K>::RING_BYTES);
  return address_in(cluster_col / K::TILE_N,
                    pipe.ring + panel + staged_offset(0, col % MG_STORE_COLS));
}

template <class K>
MG_DEVICE ActivationShare find_share(const Pipeline<K> &pipe, const mg_sm90_params &params,
                                     uint32_t first_panel) {
  const mg_activation &how = params.gemm.activation;
  const Job &job = pipe.job_slot().job;
  const int32_t first_col = (job.tile.col - params.col_shifts[cluster_rank()]) >> how.alternating;
  const int32_t col = first_col + (int32_t)(thread_id_here() % GROUP_LANES) * PIECE_COLS;
  const int2 cols =
      gate_up_cols(how.alternating, readable_col(col, how.width) - first_col, MG_GROUP_K);
  const uint32_t panel_bytes = mg_panel_bytes(job.height);
  return {{find_piece(pipe, first_panel, panel_bytes, cols.x),
           find_piece(pipe, first_panel, panel_bytes, cols.y)},
          col,
          job.tile.expert,
          mg_output_row(&params.gemm, job.tile.expert, job.tile.row),
          warp_uniform(job.tile.rows)};
}

struct StagedPiece {
  GateUp gate_up;
  float weight;
};

// Past the last row it repeats that one.
MG_DEVICE StagedPiece read_staged(const mg_activation &how, const ActivationShare &share,
                                  int32_t wanted_row) {
  const uint32_t row = mg_min(wanted_row, share.rows - 1);
  const uint32_t swizzle = row % MG_ROW_STEP * CHUNK_BYTES;
  return {{{load_from_cluster((share.sources[0] ^ swizzle) + row * MG_ROW_BYTES),
            load_from_cluster((share.sources[1] ^ swizzle) + row * MG_ROW_BYTES)}},
          row_weight(how, share.first_row + (int32_t)row)};
}

// Each half of a warp takes a row at a time. A warp has few others to hide its latencies behind, so
// it reads ahead, and in tall tiles works on two rows at once.
template <class K, bool ALTERNATING, bool BIASED>
MG_DEVICE void activate_rows(const mg_activation &how, const ActivationShare &share) {
  constexpr int BATCH = K::TALL ? 2 : 1;
  constexpr int CLUSTER = MG_GATED_TILE_N / K::TILE_N;
  constexpr int ROWS_APART = 2 * CLUSTER * K::CONSUMER_WARPS;
  const uint32_t thread = thread_id_here();
  const int32_t half = (int32_t)(thread % 32 / GROUP_LANES);
  int32_t row = 2 * (int32_t)warp_uniform(thread / 32 * CLUSTER + cluster_rank());
  const mg_quantizer rule = {K::INPUT, how.output.rule.group, how.output.rule.power_of_two,
                             nullptr};
  const float scale = given_scale(how.output.rule);
  StagedPiece next[BATCH];
#pragma unroll
  for (int i = 0; i < BATCH; i++)
    next[i] = read_staged(how, share, row + half + i * ROWS_APART);
#pragma unroll 1
  for (; row < share.rows; row += BATCH * ROWS_APART) {
    StagedPiece now[BATCH];
    QuantizedPiece pieces[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      now[i] = next[i];
      next[i] = read_staged(how, share, row + half + (BATCH + i) * ROWS_APART);
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      pieces[i] = quantize_piece(
          rule,
          activate_piece<ALTERNATING, BIASED>(how, now[i].gate_up, now[i].weight, share.expert,
                                              readable_col(share.col, how.width)),
          scale);
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const int32_t my_row = row + half + i * ROWS_APART;
      if (my_row < share.rows && share.col < how.width)
        store_quantized(how.output, share.first_row + my_row, share.col, pieces[i]);
    }
  }
}

// For every consumer, once it has staged the job's panels from `first_panel` on.
template <class K>
MG_DEVICE void activate_tile(const Pipeline<K> &pipe, const mg_sm90_params &params,
                             uint32_t first_panel) {
  const mg_activation &how = params.gemm.activation;
  const uint32_t lane = thread_id_here() % 32;
  if (lane < pipe.cluster)
    barrier_release_to(lane, pipe.shared());
  const ActivationShare share = find_share(pipe, params, first_panel);
  barrier_acquire(pipe.shared(), pipe.job_phase());

  if (how.alternating)
    how.bias.data ? activate_rows<K, true, true>(how, share)
                  : activate_rows<K, true, false>(how, share);
  else
    how.bias.data ? activate_rows<K, false, true>(how, share)
                  : activate_rows<K, false, false>(how, share);
#pragma unroll
  for (uint32_t back = K::PANELS; back > 0; back--)
    release_step(pipe, lane, mg_advance(pipe.step, MG_STAGES - back, MG_STAGES).slot);
}

#endif
