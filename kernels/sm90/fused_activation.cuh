// w13's fused epilogue: it activates and quantizes a tile, which thus never leaves the SMs as BF16.
//
// A group of 128 activations needs 256 of w13's columns, which is the tile of a whole cluster.
// Without a gate, that tile makes two groups. Each CTA stages its columns as for a plain GEMM. Its
// consumers then take a share of the rows, reading them from every CTA's shared memory, and release
// the output steps themselves:
//
//     loaders --full--> consumers --shared--> the cluster's consumers --empty--> loaders
//
// The sums are dead by then, so the mainloop loses no register, and one copy serves all heights.
#ifndef MG_KERNELS_SM90_FUSED_ACTIVATION_CUH
#define MG_KERNELS_SM90_FUSED_ACTIVATION_CUH

#include "kernels/sm90/epilogue.cuh"
#include "kernels/sm90/mainloop.cuh"
#include "kernels/stages/activate.cuh"

// A thread takes two vectors of a row, half a scale group apart, so that they share the work on
// their scale and their loads meet no bank conflict.
constexpr int THREAD_VECTORS = 2;
constexpr int ROW_LANES = GROUP_LANES / THREAD_VECTORS;

template <class K>
constexpr int VECTORS_APART = K::GROUP / THREAD_VECTORS;

// What one thread needs to activate its columns of vectors.
struct ActivationShare {
  uint32_t sources[THREAD_VECTORS][2]; // Of the gate and up vectors, in row 0 of some CTA's panel.
  int32_t col;                         // Of its first activations.
  int32_t expert;
  int32_t first_row; // Of the output.
  int32_t rows;
};

template <class K>
MG_DEVICE uint32_t find_vector(const Pipeline<K> &pipe, uint32_t first_panel, uint32_t panel_bytes,
                               uint32_t cluster_col) {
  const uint32_t col = cluster_col % K::TILE_N;
  const uint32_t panel = col < MG_PANEL_COLS ? first_panel
                                             : mg_ring_place(first_panel + panel_bytes, panel_bytes,
                                                             Shared<K>::RING_BYTES);
  return address_in(cluster_col / K::TILE_N,
                    pipe.ring + panel + staged_offset(0, col % MG_PANEL_COLS));
}

// The first of the activations that the cluster's tile makes.
template <class K>
MG_DEVICE int32_t first_activation(const Pipeline<K> &pipe, const mg_sm90_params &params) {
  return (pipe.job_slot().job.tile.col - params.col_shifts[cluster_rank()]) >>
         (params.gemm.activation.gating == MG_ALTERNATING);
}

// Of the 128 activations that lie `skipped` after that one.
template <class K>
MG_DEVICE ActivationShare find_share(const Pipeline<K> &pipe, const mg_sm90_params &params,
                                     uint32_t first_panel, int32_t skipped) {
  const mg_activation &how = params.gemm.activation;
  const Job &job = pipe.job_slot().job;
  const int32_t first_col = first_activation(pipe, params);
  const uint32_t at = thread_id_here() % ROW_LANES * VECTOR_COLS;
  ActivationShare share = {{},
                           first_col + skipped +
                               (int32_t)(at + at / VECTORS_APART<K> * VECTORS_APART<K>),
                           job.tile.expert,
                           mg_output_row(&params.gemm, job.tile.expert, job.tile.row),
                           warp_uniform(job.tile.rows)};
  const uint32_t panel_bytes = mg_panel_bytes(job.height);
#pragma unroll
  for (int i = 0; i < THREAD_VECTORS; i++) {
    const int32_t col = readable_col(share.col + i * VECTORS_APART<K>, how.width);
    const int2 cols = gate_up_cols(how.gating, col - first_col, MG_GROUP_K);
    share.sources[i][0] = find_vector(pipe, first_panel, panel_bytes, cols.x);
    share.sources[i][1] = find_vector(pipe, first_panel, panel_bytes, cols.y);
  }
  return share;
}

struct StagedRow {
  GateUp vectors[THREAD_VECTORS];
  float weight;
};

// Past the last row it repeats that one.
template <class Form>
MG_DEVICE StagedRow read_staged(const mg_activation &how, const ActivationShare &share,
                                int32_t wanted_row) {
  const uint32_t row = mg_min(wanted_row, share.rows - 1);
  const uint32_t swizzle = row % MG_ROW_STEP * CHUNK_BYTES;
  StagedRow staged;
#pragma unroll
  for (int i = 0; i < 2 * THREAD_VECTORS; i++)
    staged.vectors[i / 2].bits[i % 2] =
        i % 2 && Form::gating(how) == MG_UNGATED
            ? uint4{}
            : load_from_cluster((share.sources[i / 2][i % 2] ^ swizzle) + row * MG_ROW_BYTES);
  staged.weight = row_weight(how, share.first_row + (int32_t)row);
  return staged;
}

// Each quarter of a warp takes a row at a time. A warp has few others to hide its latencies behind,
// so it reads the next row while it quantizes this one. It reads nothing that it will not use,
// since only a use shows that a read has left the other CTA, which may then exit.
template <class K, class Form>
MG_DEVICE void activate_rows(const mg_activation &how, const ActivationShare &share) {
  constexpr int CLUSTER = MG_GATED_TILE_N / K::TILE_N;
  constexpr int WARP_ROWS = 32 / ROW_LANES;
  constexpr int ROWS_APART = WARP_ROWS * CLUSTER * K::CONSUMER_WARPS;
  constexpr int SCALE_LANES = VECTORS_APART<K> / VECTOR_COLS;
  const uint32_t thread = thread_id_here();
  const int32_t quarter = (int32_t)(thread % 32 / ROW_LANES);
  int32_t first = WARP_ROWS * (int32_t)warp_uniform(thread / 32 * CLUSTER + cluster_rank());
  const mg_quantized &to = how.output;
  const float given = given_scale(to.rule);
  const mg_quantizer rule = {K::INPUT, to.rule.group, to.rule.power_of_two, nullptr};
  if (first >= share.rows)
    return;
  StagedRow staged = read_staged<Form>(how, share, first + quarter);
#pragma unroll 1
  for (; first < share.rows; first += ROWS_APART) {
    const int32_t row = first + quarter;
    Vector vectors[THREAD_VECTORS];
#pragma unroll
    for (int i = 0; i < THREAD_VECTORS; i++)
      vectors[i] = activate_vector<Form>(how, staged.vectors[i], staged.weight, share.expert,
                                         readable_col(share.col + i * VECTORS_APART<K>, how.width));
    float amax = larger(vector_amax(vectors[0]), vector_amax(vectors[1]));
    pin_register(amax);
    if (first + ROWS_APART < share.rows)
      staged = read_staged<Form>(how, share, row + ROWS_APART);
    const Divisor scale = group_scale(rule, share_amax<SCALE_LANES>(amax, SCALE_LANES), given);
#pragma unroll
    for (int i = 0; i < THREAD_VECTORS; i++) {
      const int32_t col = share.col + i * VECTORS_APART<K>;
      const QuantizedVector vector = quantize_activations(K::INPUT, vectors[i], scale);
      if (row < share.rows && col < how.width)
        i ? store_values(to, share.first_row + row, col, vector.bits)
          : store_quantized(to, share.first_row + row, col, vector);
    }
  }
}

template <class K>
MG_DEVICE void activate_any(const Pipeline<K> &pipe, const mg_sm90_params &params,
                            uint32_t first_panel, ActivationShare share) {
  const mg_activation &how = params.gemm.activation;
#pragma unroll 1
  for (int32_t skipped = MG_GROUP_K;; skipped += MG_GROUP_K) {
    activate_rows<K, AnyActivation>(how, share);
    if (mg_w13_cols(how.gating, skipped) == MG_GATED_TILE_N ||
        warp_uniform(first_activation(pipe, params)) + skipped >= how.width)
      return;
    share = find_share(pipe, params, first_panel, skipped);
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
  const ActivationShare share = find_share(pipe, params, first_panel, 0);
  barrier_acquire(pipe.shared(), pipe.job % 2);

  if (K::FULL && !mg_is_swiglu(&how))
    activate_any(pipe, params, first_panel, share);
  else if (how.gating == MG_ALTERNATING)
    how.bias.data ? activate_rows<K, Swiglu<MG_ALTERNATING, true>>(how, share)
                  : activate_rows<K, Swiglu<MG_ALTERNATING, false>>(how, share);
  else
    how.bias.data ? activate_rows<K, Swiglu<MG_STACKED, true>>(how, share)
                  : activate_rows<K, Swiglu<MG_STACKED, false>>(how, share);
#pragma unroll
  for (uint32_t back = K::PANELS; back > 0; back--)
    release_step(pipe, lane, mg_advance(pipe.step, MG_STAGES - back, MG_STAGES).slot);
}

#endif
