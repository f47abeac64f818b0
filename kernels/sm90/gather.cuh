// Gathers a tile's tokens from wherever they lie. Hopper's TMA cannot, so the operand loader's
// lanes copy them, 8 lanes to a row:
//
//     operand loader --landed--> storer --full--> consumers
//
// wgmma reads such copies only after a proxy fence. The storer is idle during k steps, so it issues
// the fence and then arrives in the loader's place. The mainloop thus knows nothing of gathering.
//
// Nothing multicasts such copies. So the CTAs of a cluster each gather a share of the rows, which
// their storers send on to the others.
#ifndef MG_KERNELS_SM90_GATHER_CUH
#define MG_KERNELS_SM90_GATHER_CUH

#include "kernels/sm90/pipeline.cuh"

// The rows of a tile that this CTA gathers.
struct GatherShare {
  int32_t first;
  int32_t rows;
  bool is_sent;

  static MG_DEVICE GatherShare of(int32_t all_rows, uint32_t cluster) {
    if (!mg_shares_gathering(all_rows, (int32_t)cluster))
      return {0, all_rows, false};
    const int32_t each = mg_round_up(((all_rows - 1) >> cluster / 2) + 1, MG_ROW_STEP);
    const int32_t first = mg_min((int32_t)cluster_rank() * each, all_rows);
    return {first, mg_min(all_rows - first, each), true};
  }
};

// The operand loader's part, for one job. A lane keeps to one chunk of every fourth row. The tile's
// last row is repeated up to a multiple of 8.
//
// Beside the consumers, an instruction takes this warp 5 cycles, and a branch 20. So a copy has one
// for its address, and no condition.
template <class K>
struct Gatherer {
  static constexpr int ROWS_APART = 32 * CHUNK_BYTES / MG_ROW_BYTES;
  int32_t rows;        // That it copies,
  uint32_t sent_bytes; // and of a step from the other CTAs.
  const int32_t *sources;
  const uint8_t *from;
  uint32_t offset; // In the stage.
  int32_t left;    // Of a row, from this lane's chunk on.

  // Lists the share's input rows, with each lane's side by side.
  MG_DEVICE void open(const Pipeline<K> &pipe, const mg_gemm &gemm, const mg_tile &tile,
                      int32_t k) {
    constexpr int ROUNDS = mg_ceil_div(K::ROWS, 32);
    const int32_t all_rows = warp_uniform(tile.rows);
    const GatherShare share = GatherShare::of(all_rows, pipe.cluster);
    const uint32_t lane = thread_id_here() % 32, chunk = lane % 8, row = lane / 8;
    const int32_t mine = share.first + (int32_t)(ROWS_APART * chunk + row);
    int32_t *list = pipe.control().sources[row];
    int32_t found[ROUNDS];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++)
      found[i] = gemm.input_rows[tile.row + mg_min(32 * i + mine, all_rows - 1)];
#pragma unroll
    for (int i = 0; i < ROUNDS; i++)
      list[8 * i + chunk] = found[i];
    __syncwarp();
    const int32_t col = k + (int32_t)(chunk * CHUNK_BYTES);
    rows = mg_round_up(share.rows, MG_ROW_STEP);
    sent_bytes = (all_rows - share.rows) * MG_ROW_BYTES;
    sources = list;
    from = gemm.input + col;
    offset = K::TOKENS_AT + share.first * MG_ROW_BYTES + swizzled_offset(row, chunk);
    left = gemm.k - col;
  }

  // Moves `list` and `to` past them.
  template <int ROWS>
  MG_DEVICE void copy_rows(uint32_t pitch, const int32_t *&list, uint32_t &to) const {
    constexpr int COPIES = ROWS / ROWS_APART;
    int32_t listed[COPIES];
    memcpy(listed, __builtin_assume_aligned(list, mg_min(sizeof listed, sizeof(int4))),
           sizeof listed);
#pragma unroll
    for (uint32_t i = 0; i < COPIES; i++)
      copy_chunk_ahead_if(true,
                          (to ^ i % 2 * ROWS_APART * CHUNK_BYTES) + i * ROWS_APART * MG_ROW_BYTES,
                          step_rows(from, listed[i], pitch), left <= 0);
    list += COPIES;
    to += ROWS * MG_ROW_BYTES;
  }

  MG_DEVICE void copy_step(const mg_gemm &gemm, uint32_t stage) {
    const auto pitch = (uint32_t)gemm.input_stride;
    const int32_t *list = sources;
    uint32_t to = stage + offset;
    if constexpr (K::ROWS >= 64)
#pragma unroll 1
      for (int32_t count = rows; count >= 64; count -= 64)
        copy_rows<64>(pitch, list, to);
    if (rows & 32)
      copy_rows<32>(pitch, list, to);
    if (rows & 16)
      copy_rows<16>(pitch, list, to);
    if (rows & 8)
      copy_rows<8>(pitch, list, to);
    from += MG_ROW_BYTES;
    left -= MG_ROW_BYTES;
  }
};

// Both roles count the k steps in a cursor of their own.
template <class K>
MG_DEVICE void announce_gathered(const Pipeline<K> &pipe, mg_cursor &landed) {
  barrier_arrive_after_copies(pipe.landed(landed.slot));
  landed = mg_advance(landed, 1, MG_STAGES);
}

template <class K>
MG_DEVICE void relay_gathered(const Pipeline<K> &pipe, mg_cursor &landed, uint32_t stage,
                              const GatherShare &share) {
  barrier_wait(pipe.landed(landed.slot), landed.phase);
  publish_to_async();
#pragma unroll 1
  for (uint32_t other = share.is_sent && share.rows ? pipe.cluster - 1 : 0; other > 0; other--)
    bulk_send(cluster_rank() ^ other, stage + K::TOKENS_AT + share.first * MG_ROW_BYTES,
              share.rows * MG_ROW_BYTES, pipe.loaded(pipe.step.slot));
  barrier_arrive(pipe.loaded(pipe.step.slot));
  landed = mg_advance(landed, 1, MG_STAGES);
}

#endif
