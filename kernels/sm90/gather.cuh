// Gathers a tile's tokens from wherever they lie. Hopper's TMA cannot, so the operand loader's
// lanes copy them, 8 lanes to a row:
//
//     operand loader --landed--> storer --full--> consumers
//
// wgmma reads such copies only after a proxy fence. The storer is idle during k steps, so it issues
// the fence and then arrives in the loader's place. The mainloop thus knows nothing of gathering.
#ifndef MG_KERNELS_SM90_GATHER_CUH
#define MG_KERNELS_SM90_GATHER_CUH

#include "kernels/sm90/pipeline.cuh"

// For the operand loader's warp, before a tile's first step. Its last row fills up the list.
template <class K>
MG_DEVICE void list_sources(const Pipeline<K> &pipe, const mg_gemm &gemm, const mg_tile &tile) {
  constexpr int ROUNDS = mg_ceil_div(K::ROWS, 32);
  const int32_t lane = (int32_t)(thread_id_here() % 32);
  int32_t sources[ROUNDS];
#pragma unroll
  for (int i = 0; i < ROUNDS; i++)
    sources[i] = gemm.input_rows[tile.row + mg_min(32 * i + lane, tile.rows - 1)];
#pragma unroll
  for (int i = 0; i < ROUNDS; i++)
    pipe.control().sources[32 * i + lane] = sources[i];
  __syncwarp();
}

// A lane keeps to one chunk of four neighbouring rows in every 16, whose sources are one load.
// Further rows of the stage keep what they held: no output depends on them.
template <class K>
MG_DEVICE void gather_tokens(const Pipeline<K> &pipe, const mg_gemm &gemm, uint32_t to,
                             int32_t rows, int32_t k) {
  constexpr int32_t ROUND_ROWS = 16;
  const uint32_t lane = thread_id_here() % 32;
  const int32_t my_row = (int32_t)(lane / 8 * 4);
  const int32_t col = k + (int32_t)(lane % 8 * CHUNK_BYTES);
  const bool blank = col >= gemm.k;
  const uint8_t *from = gemm.input + (blank ? 0 : col);
  const uint4 *list = (const uint4 *)(pipe.control().sources + my_row);
  to += swizzled_offset(my_row, lane % 8);
  asm volatile("" : "+l"(from)); // This keeps the sum, which would be redone for each row.
  uint4 four = list[0];
#pragma unroll
  for (int32_t row = 0; row < K::ROWS; row += ROUND_ROWS) {
    if (row >= rows)
      break;
    const uint32_t sources[] = {four.x, four.y, four.z, four.w};
    if (row + ROUND_ROWS < K::ROWS)
      four = list[(row + ROUND_ROWS) / 4];
#pragma unroll
    for (uint32_t i = 0; i < 4; i++)
      copy_chunk_if(row < rows - my_row, (to ^ i * CHUNK_BYTES) + (row + i) * MG_ROW_BYTES,
                    from + (uint64_t)sources[i] * (uint32_t)gemm.input_stride, blank);
  }
}

// Both roles count the k steps in a cursor of their own.
template <class K>
MG_DEVICE void announce_gathered(const Pipeline<K> &pipe, mg_cursor &landed) {
  barrier_arrive_after_copies(pipe.landed(landed.slot));
  landed = mg_advance(landed, 1, MG_STAGES);
}

template <class K>
MG_DEVICE void relay_gathered(const Pipeline<K> &pipe, mg_cursor &landed) {
  barrier_wait(pipe.landed(landed.slot), landed.phase);
  publish_to_async();
  barrier_arrive(pipe.loaded(pipe.step.slot));
  landed = mg_advance(landed, 1, MG_STAGES);
}

#endif
