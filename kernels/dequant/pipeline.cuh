// The shared memory through which the roles of a CTA hand work on. It is four rings:
//
//     jobs     weight loader --> all other roles
//     weights  weight loader --> consumers    a slot is a step
//     tokens   token loader --> consumers     a slot is a panel, or a short tile's step
//     output   consumers --> storer           its one slot is a tile, unless they activate that
//
// With rings of their own, short tiles have as many weights in flight as memory needs, and tall
// ones still have room for their tokens.
#ifndef MG_KERNELS_DEQUANT_PIPELINE_CUH
#define MG_KERNELS_DEQUANT_PIPELINE_CUH

#include "kernels/cuda/numbering.cuh"
#include "kernels/cuda/slices.cuh"
#include "kernels/dequant/mxfp8.cuh"

constexpr int PANEL_K = MG_ROW_BYTES / sizeof(uint16_t); // Half a step.
constexpr int SHORT_ROWS = MG_DEQUANT_ROWS / 2;
constexpr int TOKEN_SLOT_BYTES = MG_DEQUANT_ROWS * MG_ROW_BYTES;
constexpr int CONTROL_BYTES = 5632; // Of Shared, from its jobs on.
constexpr int GATHER_WARPS = 2;
constexpr int GATHER_THREADS = 32 * GATHER_WARPS;

// A row of MG_DEQUANT_KERNELS. Those of E4M3 by BF16 have a second instance, for MXFP8.
template <bool MXFP8_, mg_type WEIGHTS_, mg_type INPUT_, int TILE_N_, int ROWS_, int GROUPS,
          int REGISTERS_>
struct Kernel {
  static constexpr bool MXFP8 = MXFP8_;
  using Format = std::conditional_t<MXFP8, Mxfp8, FormatOf<WEIGHTS_, INPUT_>>;
  static constexpr mg_type WEIGHTS = WEIGHTS_, INPUT = INPUT_;
  static constexpr int TILE_N = TILE_N_, ROWS = ROWS_;
  static constexpr int SHELVES = TILE_N / MG_SHELF_ROWS;
  static constexpr int GROUP_SHELVES = SHELVES / GROUPS;
  static constexpr int CONSUMER_WARPS = GROUPS * MG_GROUP_WARPS;
  static constexpr int CONSUMER_THREADS = 32 * CONSUMER_WARPS;
  static constexpr int THREADS = CONSUMER_THREADS + MG_GROUP_THREADS;

  // The roles share out the registers that the CTA starts with.
  static constexpr int REGISTERS = REGISTERS_;
  static constexpr int PRODUCER_REGISTERS = 56;
  static_assert(CONSUMER_THREADS * REGISTERS + MG_GROUP_THREADS * PRODUCER_REGISTERS <=
                MG_SM_REGISTERS / THREADS / 8 * 8 * THREADS);

  // The weights get what is left of shared memory.
  static constexpr int BYTES = MG_SM90_SHARED_BYTES - MG_RESERVED_SHARED_BYTES;
  static constexpr int OUTPUT_BYTES = sizeof(uint16_t) * ROWS * TILE_N;
  static constexpr int SLOT_BYTES = SHELVES * sizeof(typename Format::Stored);
  static constexpr int TOKEN_SLOTS = SLOT_BYTES > 32 << 10 ? 3 : TILE_N == 128 ? 6 : 4;
  static constexpr int WEIGHT_SLOTS =
      (BYTES - CONTROL_BYTES - TOKEN_SLOTS * TOKEN_SLOT_BYTES - OUTPUT_BYTES) / SLOT_BYTES;

  static MG_DEVICE mg_row_cut cut(mg_row_cut) { return mg_dequant_cut(ROWS); }

  // The consumers, as slices.cuh sees them.
  static constexpr int SPARE_REGISTERS = ROWS / 2;
  static MG_DEVICE void sync() { sync_consumers<Kernel>(); }
  static MG_DEVICE bool any(bool vote) { return named_any<CONSUMERS, CONSUMER_THREADS>(vote); }
};

template <int SLOTS>
struct Ring {
  uint64_t full[SLOTS];
  uint64_t empty[SLOTS];
  uint32_t zero; // See release_after_loads.

  MG_DEVICE void init(uint32_t fillers, uint32_t emptiers) {
    if (lane_id() == 0)
      zero = 0;
    if (lane_id() < SLOTS) {
      barrier_init(shared_address(&full[lane_id()]), fillers);
      barrier_init(shared_address(&empty[lane_id()]), emptiers);
    }
  }
};

// A role's place in a ring.
template <int SLOTS>
struct Cursor {
  Ring<SLOTS> &ring;
  uint32_t slot = 0;
  uint32_t phase = 0;

  MG_DEVICE uint32_t full() const { return shared_address(&ring.full[slot]); }
  MG_DEVICE bool is_full() const { return barrier_test(full(), phase); }
  MG_DEVICE void wait_until_full() const { barrier_wait(full(), phase); }
  MG_DEVICE void wait_until_empty() const {
    barrier_wait(shared_address(&ring.empty[slot]), phase ^ 1);
  }

  MG_DEVICE void advance() {
#ifdef __clang_analyzer__
    __builtin_assume(slot < SLOTS); // Or it takes the next 0 for an overflow.
#endif
    slot = slot + 1 == SLOTS ? 0 : slot + 1;
    phase ^= slot == 0;
  }

  MG_DEVICE Cursor next() const {
    Cursor later = *this;
    later.advance();
    return later;
  }

  // These three are for a whole warp. After a release, it moves on.
  MG_DEVICE void fill() const { barrier_arrive_as_warp(full()); }
  MG_DEVICE void release() {
    barrier_arrive_as_warp(shared_address(&ring.empty[slot]));
    advance();
  }

  // An arrival can overtake loads from shared memory, and TMA would then overwrite what they have
  // yet to read. Loads return in order, so this one's address waits for one more.
  MG_DEVICE void release_after_loads() {
    __syncwarp();
    barrier_arrive_as_warp(shared_address(&ring.empty[slot]) + *(volatile uint32_t *)&ring.zero);
    advance();
  }
};

constexpr int JOB_SLOTS = 16;

template <class K>
struct Shared {
  alignas(1024) uint8_t tokens[K::TOKEN_SLOTS][TOKEN_SLOT_BYTES];
  uint4 output[K::SHELVES][K::ROWS][MG_SHELF_ROWS / VECTOR_COLS]; // See staged_vector.
  typename K::Format::Stored weights[K::WEIGHT_SLOTS][K::SHELVES];
  Job jobs[JOB_SLOTS]; // One without rows ends the kernel.
  Ring<JOB_SLOTS> job_ring;
  Ring<K::WEIGHT_SLOTS> weight_ring;
  Ring<K::TOKEN_SLOTS> token_ring;
  Ring<1> output_ring;
  uint64_t landed[K::TOKEN_SLOTS];  // What the gatherers have copied.
  uint64_t numbered;                // The consumers have numbered the tiles.
  bool is_whole[K::CONSUMER_WARPS]; // The output is. Another CTA may finish a split tile.
  mg_partition partition;           // The weight loader has no registers for it.
  int32_t warp_totals[K::CONSUMER_WARPS];
  int32_t tiles_before[MG_DEALT_SEGMENTS + 1];
};

// As numbering.cuh sees it.
template <class K>
struct Pipeline {
  static constexpr uint32_t cluster = 1;

  static MG_DEVICE Shared<K> &control() {
    static_assert(sizeof(Shared<K>) <= K::BYTES);
    extern __shared__ __align__(1024) uint8_t memory[];
    return *(Shared<K> *)memory;
  }
};

// Gives a whole warp the jobs of its CTA. It makes what steers them uniform all at once, since each
// trip to a uniform register takes 70 cycles.
struct JobReader {
  const Job *all;
  Cursor<JOB_SLOTS> cursor;
  int32_t rows = 0;
  Span cols = {}; // Along k. The last step lacks its second panel if k ends in the first.
  bool is_split = false;

  template <class K>
  MG_DEVICE explicit JobReader(Shared<K> &shared) : all(shared.jobs), cursor{shared.job_ring} {}

  MG_DEVICE const Job &job() const { return all[cursor.slot]; }

  // Returns false after the last.
  MG_DEVICE bool wait(const mg_deal &deal) {
    cursor.wait_until_full();
    const Job whole = job();
    rows = warp_uniform(whole.tile.rows);
    cols = {warp_uniform(whole.slice.begin) * MG_GROUP_K,
            mg_min(warp_uniform(whole.slice.end) * MG_GROUP_K, mg_round_up(deal.gemm.k, PANEL_K))};
    is_split = warp_uniform(whole.slice.peers) > 1;
    return rows;
  }

  MG_DEVICE void finish() { cursor.release(); }
};

// The weights of a tile's shelf. An activated tile of stacked rows has gate's in its first half,
// and up's in the other. The row is n if no column of the output needs the shelf.
template <class K>
MG_DEVICE Shelf shelf_of(const mg_deal &deal, const mg_tile &tile, int32_t number) {
  const mg_activation &how = deal.gemm.activation;
  const int32_t n = deal.gemm.n;
  if (how.width && how.gating == MG_STACKED) {
    const int32_t col = tile.col + number % (K::SHELVES / 2) * MG_SHELF_ROWS;
    return {tile.expert, col < how.width ? col + (number < K::SHELVES / 2 ? 0 : how.width) : n};
  }
  const int32_t first = how.width && how.gating == MG_ALTERNATING ? 2 * tile.col : tile.col;
  return {tile.expert, mg_min(first + number * MG_SHELF_ROWS, n)};
}

#endif
