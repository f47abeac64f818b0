// The warps that bring a tile's tokens. Rows past the tile's hold anything, and reach only sums
// that are dropped. Past the end of k there are zeros.
#ifndef MG_KERNELS_DEQUANT_TOKEN_LOADER_CUH
#define MG_KERNELS_DEQUANT_TOKEN_LOADER_CUH

#include "kernels/cuda/latch.cuh"
#include "kernels/dequant/pipeline.cuh"

// A job's tokens, as uniform values.
struct TokenJob {
  int32_t row;
  int32_t rows;
  Span cols;
  int32_t panels = rows <= SHORT_ROWS ? 2 : 1; // In a slot.

  MG_DEVICE explicit TokenJob(const JobReader &jobs)
      : row(warp_uniform(jobs.job().tile.row)), rows(jobs.rows), cols(jobs.cols) {}

  // Calls visit(k) for each slot, with the cursor at it.
  template <int SLOTS, class Visit>
  MG_DEVICE void for_each_slot(Cursor<SLOTS> &tokens, Visit visit) const {
#pragma unroll 1
    for (int32_t k = cols.begin; k < cols.end; k += panels * PANEL_K, tokens.advance())
      visit(k);
  }
};

// The same, for the warp that fills the slots. Before the last, it claims a split tile's counter.
template <int SLOTS, class Fill>
MG_DEVICE void fill_slots(const mg_deal &deal, const JobReader &jobs, Cursor<SLOTS> &tokens,
                          Fill fill) {
  const TokenJob job(jobs);
  job.for_each_slot(tokens, [&](int32_t k) {
    if (jobs.is_split && k + job.panels * PANEL_K >= job.cols.end && lane_id() == 0)
      claim_latch(counter_of(deal, jobs.job().slice));
    fill(job, k);
  });
}

// ---- The gatherers, since TMA cannot ----

// A thread copies the same 16 bytes of every eighth row, swizzled as wgmma wants them.
template <int PANELS, class K>
MG_DEVICE void gather_job(Shared<K> &shared, const mg_gemm &gemm, const TokenJob &job,
                          Cursor<K::TOKEN_SLOTS> &tokens) {
  static_assert(GATHER_THREADS == MG_ROW_BYTES / sizeof(uint4) * MG_ROW_STEP);
  constexpr int MOST_ROWS = MG_DEQUANT_ROWS / PANELS / MG_ROW_STEP;
  const uint32_t thread = thread_id_here() % GATHER_THREADS;
  const uint32_t row = thread / 8, chunk = thread % 8;
  const uint32_t pitch = (uint32_t)gemm.input_stride * sizeof(uint16_t);
  uint32_t sources[MOST_ROWS];
#pragma unroll
  for (int i = 0; i < MOST_ROWS; i++)
    sources[i] = gemm.input_rows[job.row + mg_min((int32_t)row + i * MG_ROW_STEP, job.rows - 1)];
  job.for_each_slot(tokens, [&](int32_t k) {
    const int32_t col = k + (int32_t)chunk * VECTOR_COLS;
    const uint8_t *from = gemm.input + col * sizeof(uint16_t);
    const uint32_t to = shared_address(shared.tokens[tokens.slot]) + row * MG_ROW_BYTES +
                        (chunk ^ row) * sizeof(uint4);
    tokens.wait_until_empty();
#pragma unroll
    for (int i = 0; i < MOST_ROWS; i++) {
      if (i % 4 == 1 && i * MG_ROW_STEP >= job.rows)
        break;
      const uint8_t *row_start = step_rows(from, sources[i], pitch);
#pragma unroll
      for (int panel = 0; panel < PANELS; panel++)
        copy_chunk_ahead_if(
            i * MG_ROW_STEP < job.rows, to + (panel * SHORT_ROWS + i * MG_ROW_STEP) * MG_ROW_BYTES,
            row_start + (size_t)panel * MG_ROW_BYTES, col + panel * PANEL_K >= gemm.k);
    }
    barrier_arrive_after_copies(shared_address(&shared.landed[tokens.slot]));
  });
}

template <class K>
MG_DEVICE void gather_tokens(Shared<K> &shared, const mg_deal &deal) {
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};
#pragma unroll 1
  for (JobReader jobs(shared); jobs.wait(deal); jobs.finish())
    if (const TokenJob job(jobs); K::ROWS == SHORT_ROWS || job.panels == 2)
      gather_job<2>(shared, deal.gemm, job, tokens);
    else
      gather_job<1>(shared, deal.gemm, job, tokens);
  wait_for_copies();
}

// wgmma sees their copies only after a fence. That waits for all of its thread's earlier accesses,
// so neither they nor the consumers can make it.
template <class K>
MG_DEVICE void relay_tokens(Shared<K> &shared, const mg_deal &deal, const JobReader &jobs,
                            Cursor<K::TOKEN_SLOTS> &tokens) {
  fill_slots(deal, jobs, tokens, [&](const TokenJob &, int32_t) {
    barrier_wait(shared_address(&shared.landed[tokens.slot]), tokens.phase);
    publish_to_async();
    tokens.fill();
  });
}

// ---- The token loader ----

template <class K>
MG_DEVICE void load_slot(Shared<K> &shared, const mg_dequant_maps &maps, const TokenJob &job,
                         int32_t k, const Cursor<K::TOKEN_SLOTS> &tokens) {
  const bool is_tall = job.rows > 2 * MG_ROW_STEP;
  const int32_t box_rows = is_tall ? MG_DEQUANT_TALL_BOX_ROWS : MG_ROW_STEP;
  const int32_t height = (job.rows + box_rows - 1) & -box_rows;
  const uint32_t slot = shared_address(shared.tokens[tokens.slot]);
  tokens.wait_until_empty();
  __syncwarp();
  if (!elect_one())
    return;
  barrier_expect(tokens.full(), job.panels * height * MG_ROW_BYTES);
#pragma unroll 1
  for (int32_t row = 0; row < height; row += box_rows) {
    const uint32_t to = slot + row * MG_ROW_BYTES;
    tma_load(to, &maps.tokens[is_tall], {k, job.row + row, 0}, tokens.full());
    if (job.panels == 2)
      tma_load(to + SHORT_ROWS * MG_ROW_BYTES, &maps.tokens[is_tall],
               {k + PANEL_K, job.row + row, 0}, tokens.full());
  }
}

template <class K>
MG_DEVICE void load_tokens(Shared<K> &shared, const mg_deal &deal, const mg_dequant_maps &maps) {
  Cursor<K::TOKEN_SLOTS> tokens = {shared.token_ring};
#pragma unroll 1
  for (JobReader jobs(shared); jobs.wait(deal); jobs.finish())
    fill_slots(deal, jobs, tokens,
               [&](const TokenJob &job, int32_t k) { load_slot(shared, maps, job, k, tokens); });
}

#endif
