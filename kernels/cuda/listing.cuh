// Fills the segment table, where segments are too many or too irregular for each CTA to find them
// itself. The consumers of the first CTA to come do it for all.
#ifndef MG_KERNELS_CUDA_LISTING_CUH
#define MG_KERNELS_CUDA_LISTING_CUH

#include "kernels/cuda/ampere.cuh"
#include "kernels/cuda/latch.cuh"
#include "kernels/cuda/numbering.cuh"

// With row ids, a segment is a run of equal, local ids, cut at the ends of the window. A word has a
// bit for each of 32 rows.
struct alignas(uint64_t) EdgeWord {
  uint32_t begins; // A run's first row,
  uint32_t ends;   // and the row after its last.
};

constexpr int32_t WORDS_IN_FLIGHT = 16; // Of each warp.

// Each CTA asks for a few lines, so that memory's latency overlaps the latch's.
MG_DEVICE void prefetch_row_ids(const mg_routing &routing, Span window) {
  constexpr int32_t LINE_ROWS = LINE_BYTES / sizeof(int32_t);
  const int32_t offset = (int32_t)(threadIdx.x * gridDim.x + blockIdx.x) * LINE_ROWS;
  if (offset < window.end - window.begin)
    prefetch_to_l2(routing.index + window.begin + offset);
}

// Rows outside the window count as foreign. As unsigned numbers, so do the row and the id -1.
template <class K>
MG_DEVICE void mark_edges(const int32_t *ids, uint32_t rows, uint32_t experts, EdgeWord *words) {
#pragma unroll 1
  for (uint32_t word = threadIdx.x / 32 * WORDS_IN_FLIGHT; word * 32 <= rows;
       word += K::CONSUMER_WARPS * WORDS_IN_FLIGHT) {
    const uint32_t first_row = word * 32 + lane_id();
    const int32_t *first = ids + first_row;
    uint32_t id[WORDS_IN_FLIGHT];
    uint32_t before[WORDS_IN_FLIGHT];
#pragma unroll
    for (int32_t i = 0, offset = 0; i < WORDS_IN_FLIGHT; i++, offset += 32) {
      id[i] = first_row + offset < rows ? first[offset] : experts;
      before[i] = first_row + offset - 1 < rows ? first[offset - 1] : experts;
    }
#pragma unroll
    for (uint32_t i = 0; i < WORDS_IN_FLIGHT; i++) {
      const EdgeWord edges = {__ballot_sync(ALL_LANES, id[i] != before[i] && id[i] < experts),
                              __ballot_sync(ALL_LANES, id[i] != before[i] && before[i] < experts)};
      if (lane_id() == 0 && (word + i) * 32 <= rows)
        words[word + i] = edges;
    }
  }
}

template <class K, template <class> class Pipeline>
MG_DEVICE int32_t list_runs(const Pipeline<K> &pipe, const mg_routing &routing, Span window,
                            const mg_segment_table &table) {
  EdgeWord *words = (EdgeWord *)table.tiles_before; // Not yet in use, and longer than the window.
  mg_segment *runs = table.segments;
  const int32_t rows = window.end - window.begin;
  mark_edges<K>(routing.index + window.begin, rows, routing.experts, words);
  sync_consumers<K>();

  const Span span = my_span<K::CONSUMER_THREADS>(rows / 32 + 1);
  int32_t count = 0;
#pragma unroll 1
  for (int32_t word = span.begin; word < span.end; word++)
    count += __popc(words[word].begins);
  int32_t run = sum_before<K::CONSUMER_THREADS>(count, MG_WINDOW_ROWS, pipe.control().warp_totals);
#pragma unroll 1
  for (int32_t word = span.begin; word < span.end; word++) {
    const EdgeWord edges = words[word];
#pragma unroll 1
    for (uint32_t left = edges.begins | edges.ends; left; left &= left - 1) {
      const int32_t bit = MG_LOWEST_BIT(left);
      const int32_t row = window.begin + word * 32 + bit;
      if (edges.ends >> bit & 1)
        runs[run - 1].end = row;
      if (edges.begins >> bit & 1) {
        runs[run].begin = row; // Field by field, since another thread may write its end.
        runs[run].clamped = false;
        runs[run++].expert = routing.index[row];
      }
    }
  }
  if (threadIdx.x == K::CONSUMER_THREADS - 1)
    *table.count = run;
  sync_consumers<K>();
  return *table.count;
}

template <class K>
MG_DEVICE int32_t list_experts(const mg_routing &routing, const mg_segment_table &table) {
#pragma unroll 1
  for (int32_t expert = (int32_t)threadIdx.x; expert < routing.experts;
       expert += K::CONSUMER_THREADS)
    table.segments[expert] = mg_expert_segment(&routing, expert);
  if (threadIdx.x == 0)
    *table.count = routing.experts;
  sync_consumers<K>();
  return routing.experts;
}

// For all consumers of every CTA. Once a cluster's first thread returns, the table is ready.
// Inlined, it slows short runs that never take it by up to 0.7%.
template <class K, template <class> class Pipeline>
__device__ __noinline__ void open_table(Pipeline<K> pipe, TileSource source, Span window) {
  const mg_segment_table &table = source.table;
  const bool by_row = source.routing.layout == MG_ROW_IDS;
  if (by_row)
    prefetch_row_ids(source.routing, window);
  if (cluster_rank() != 0) // It schedules nothing.
    return;
  const bool first =
      named_any<CONSUMERS, K::CONSUMER_THREADS>(threadIdx.x == 0 && claim_latch(table.latch));
  if (first) {
    const int32_t segments = by_row ? list_runs(pipe, source.routing, window, table)
                                    : list_experts<K>(source.routing, table);
    number_tiles(pipe, source, segments, table.tiles_before);
    sync_consumers<K>();
  }
  if (threadIdx.x == 0)
    pass_latch(table.latch, first, gridDim.x / pipe.cluster);
  __syncwarp();
}

MG_DEVICE void wait_for_index(bool is_early) {
  if (is_early)
    acquire_early();
  else
    wait_for_earlier_kernels();
}

// For all consumers. It numbers the tiles in the workspace's table, or else in control().
template <class K, template <class> class Pipeline, class Params>
MG_DEVICE void index_tiles(const Pipeline<K> &pipe, const Params &params) {
  const TileSource source = tile_source(params);
  if (source.table.count)
    open_table(pipe, source, {params.window_begin, params.window_end});
  else
    number_tiles(pipe, source, source.routing.experts, pipe.control().tiles_before);
}

#endif
