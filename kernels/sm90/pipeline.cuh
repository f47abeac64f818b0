// The shared memory and the barriers through which the roles of a CTA hand work on.
//
// The scheduler posts jobs. A job is a run of k steps and then an output step for each panel of 64
// columns. Every step has its place in the ring (see ring.h):
//
//     k step:       loaders --full--> consumers --empty--> loaders
//     output step:  loaders --full--> consumers --staged--> storer --empty--> loaders
//
// A decoder may stand between loaders and consumers (decoder.cuh), and a layer's w13 may change
// either step (gather.cuh, fused_activation.cuh).
//
// Reaching for the shared memory of a CTA that has exited is a fault, and a cluster barrier does
// not wait for arrivals that are on their way. So a CTA outlives its peers' accesses by seeing each
// of them complete a barrier: its scale loader waits for the last `empty`, and its scheduler for
// the last `done`. All else that peers send, some role needs anyway. The storer's closing cluster
// barrier adds what PTX and racecheck ask for behind a peer's loads.
#ifndef MG_KERNELS_SM90_PIPELINE_CUH
#define MG_KERNELS_SM90_PIPELINE_CUH

#include "kernels/cuda/numbering.cuh"
#include "kernels/cuda/ragged.cuh"
#include "kernels/profile.h"
#include "kernels/sm90/params.h"
#include "kernels/sm90/ring.h"
#include "kernels/sm90/scale_layout.cuh"
#include "kernels/sm90/workspace.h"

#include <stddef.h>

// One of the two instances of a row of MG_SM90_KERNELS. See mg_needs_full_instance.
template <bool FULL_, mg_type WEIGHTS_, int GROUP_, int ROWS_, bool TALL_, int N_GROUPS_,
          int K_GROUPS_, mg_dealing K_DEALING_, int CTAS_, int REGISTERS_>
struct Kernel {
  static constexpr bool FULL = FULL_;
  static constexpr mg_type WEIGHTS = WEIGHTS_;
  static constexpr int GROUP = GROUP_;
  static constexpr int ROWS = ROWS_;
  static constexpr bool TALL = TALL_;
  static constexpr int N_GROUPS = N_GROUPS_;
  static constexpr int K_GROUPS = K_GROUPS_;
  static constexpr mg_dealing K_DEALING = K_DEALING_;
  static constexpr int CTAS = CTAS_;
  static constexpr int REGISTERS = REGISTERS_;

  static constexpr mg_type INPUT = WEIGHTS == MG_INT8 ? MG_INT8 : MG_E4M3;
  static constexpr bool PACKED = mg_is_packed(WEIGHTS);
  static constexpr bool FOLDED = WEIGHTS == MG_MXFP4; // Its shelves have headers, with row scales.
  static constexpr bool HAS_DECODER = mg_has_decoder(WEIGHTS, TALL); // See decoder.cuh.
  static constexpr bool ALWAYS_DECODES = PACKED && !HAS_DECODER;
  static constexpr int PARTS = MG_GROUP_K / GROUP; // Of a step, each with scales of its own.
  static constexpr int TILE_N = MG_WGMMA_M * N_GROUPS;
  static constexpr int BLOCKS = PACKED ? 1 : mg_ceil_div(TILE_N, GROUP); // Weight scales of a part.
  // A step's weights as they are loaded, and their room in the stage.
  static constexpr int LOADED_BYTES = mg_step_weight_bytes(WEIGHTS, TILE_N);
  static constexpr int WEIGHT_BYTES = HAS_DECODER ? TILE_N * MG_ROW_BYTES : LOADED_BYTES;
  static constexpr int LOADED_AT = WEIGHT_BYTES - LOADED_BYTES; // These two are within a stage.
  static constexpr int TOKENS_AT = mg_stage_bytes(WEIGHT_BYTES, 0);
  static constexpr int PANELS = TILE_N / MG_PANEL_COLS;
  static constexpr int CONSUMER_WARPS = N_GROUPS * K_GROUPS * MG_GROUP_WARPS;
  static constexpr int CONSUMER_THREADS = CONSUMER_WARPS * 32;
  static constexpr int PRODUCER_THREADS = (1 + HAS_DECODER) * MG_GROUP_THREADS;
  static constexpr int THREADS = CONSUMER_THREADS + PRODUCER_THREADS;

  // Whether the consumers decode a tile's weights, in their registers.
  static MG_PORTABLE bool decodes(int32_t height) {
    return ALWAYS_DECODES || (HAS_DECODER && !mg_needs_decoder(height, GROUP));
  }

  static MG_DEVICE mg_row_cut cut(mg_row_cut) { return mg_kernel_cut(WEIGHTS, GROUP, ROWS, TALL); }

  static_assert(PANELS <= 2);
  static_assert(!PACKED || K_GROUPS == 1);
  static_assert((CONSUMER_THREADS * REGISTERS + PRODUCER_THREADS * MG_PRODUCER_REGISTERS) * CTAS <=
                MG_SM_REGISTERS);
};

// One slice of one tile. A job of height 0 ends the kernel.
struct Job {
  mg_tile tile;
  mg_slice slice;
  int32_t height;
};

struct JobSlot {
  uint64_t posted;
  uint64_t staged[2]; // For each panel.
  uint64_t done;      // Used in the cluster's first CTA, whose scheduler serves them all.
  Job job;
  int32_t arrived_last; // Of the slices of a split tile.
};

enum NamedBarrier { OWNERS = CONSUMERS + 1, PRODUCERS, DECODERS, BARRIERS_READY, TILES_NUMBERED };

// The loader takes about as long for these steps as the scheduler does to find a job.
constexpr int32_t NOTICE_STEPS = 4;
constexpr uint32_t JOB_SLOTS = 4;
constexpr uint32_t CHUNK_BYTES = 16;
constexpr uint32_t SCALE_ARRIVALS = 32 + 1; // At each step. See pass_steps.

// The consumers' warps, two loaders, the storer, and the decoder's warps.
template <class K>
constexpr uint32_t JOB_READERS = K::CONSUMER_WARPS + 3 + K::HAS_DECODER * MG_GROUP_WARPS;

template <class K>
struct Control {
  alignas(float4) uint8_t scales[ScaleLayout<K>::BYTES];
  alignas(float4) float channel_scales[JOB_SLOTS][K::TILE_N];
  alignas(int4) int32_t sources[4][mg_round_up(K::ROWS, 32) / 4]; // See Gatherer.

  uint64_t landed[MG_STAGES]; // Gathered rows, by the count of k steps.
  uint64_t loaded[K::HAS_DECODER ? MG_STAGES : 1];
  uint64_t full[MG_STAGES];
  uint64_t empty[MG_STAGES];
  uint64_t wants_job; // The loader will soon need another job.
  uint64_t shared;    // Every CTA of the cluster has staged its panels.
  uint64_t zeroed;    // The counters may be used. It has one phase.
  JobSlot jobs[JOB_SLOTS];

  int32_t tiles_before[mg_resident_segments(K::TALL) + 1];
  int32_t warp_totals[K::CONSUMER_WARPS];
  float k_group_sums[K::K_GROUPS > 1 ? K::TILE_N * K::ROWS : 1];
};

template <class K>
struct Shared {
  static constexpr uint32_t SWIZZLE_BYTES = MG_ROW_STEP * MG_ROW_BYTES;
  static constexpr uint32_t RING_BYTES =
      (MG_SM90_SHARED_BYTES / K::CTAS - MG_RESERVED_SHARED_BYTES - sizeof(Control<K>)) /
      SWIZZLE_BYTES * SWIZZLE_BYTES;
  static_assert(RING_BYTES >= 4 * mg_stage_bytes(K::WEIGHT_BYTES, K::ROWS));
  static_assert(!K::TALL || K::PARTS > 1 ||
                    RING_BYTES >=
                        2 * mg_panel_bytes(256) + 3 * mg_stage_bytes(K::WEIGHT_BYTES, 256),
                "three steps of the next tile load while a full one is stored");

  uint8_t ring[RING_BYTES];
  Control<K> control;
};

// One role's view of the pipeline, and its own place in it.
template <class K>
struct Pipeline {
  uint32_t ring; // The address of Shared<K>.
  uint32_t cluster;
  uint32_t scale_step; // See mg_sm90_params.
  uint32_t job = 0;    // How many this role has finished.
  mg_cursor step = {};
  uint32_t ring_end = 0; // Of the step before `step`.
  // Counts the parts of k steps alone, so that the scales of whole tiles stay in fours. A scale
  // slot thus comes round no sooner than a barrier slot.
  uint32_t scale_slot = 0;

  MG_DEVICE uint32_t job_phase() const { return job / JOB_SLOTS % 2; }

  MG_DEVICE uint32_t field(uint32_t offset) const { return ring + Shared<K>::RING_BYTES + offset; }
  MG_DEVICE Control<K> &control() const {
    return *(Control<K> *)__cvta_shared_to_generic(field(0));
  }
  MG_DEVICE uint32_t barrier(uint32_t offset, uint32_t slot) const {
    return field(offset) + slot * sizeof(uint64_t);
  }
  MG_DEVICE uint32_t full(uint32_t slot) const { return barrier(offsetof(Control<K>, full), slot); }
  // What the loaders arrive at.
  MG_DEVICE uint32_t loaded(uint32_t slot) const {
    return K::HAS_DECODER ? barrier(offsetof(Control<K>, loaded), slot) : full(slot);
  }
  MG_DEVICE uint32_t landed(uint32_t slot) const {
    return barrier(offsetof(Control<K>, landed), slot);
  }
  MG_DEVICE uint32_t empty(uint32_t slot) const {
    return barrier(offsetof(Control<K>, empty), slot);
  }
  MG_DEVICE uint32_t job_field(uint32_t offset) const {
    return field(offsetof(Control<K>, jobs)) + job % JOB_SLOTS * (uint32_t)sizeof(JobSlot) + offset;
  }
  MG_DEVICE JobSlot &job_slot() const { return *(JobSlot *)__cvta_shared_to_generic(job_field(0)); }
  MG_DEVICE uint32_t posted() const { return job_field(offsetof(JobSlot, posted)); }
  MG_DEVICE uint32_t staged(uint32_t panel) const {
    return job_field(offsetof(JobSlot, staged) + panel * sizeof(uint64_t));
  }
  MG_DEVICE uint32_t done() const { return job_field(offsetof(JobSlot, done)); }
  MG_DEVICE uint32_t wants_job() const { return field(offsetof(Control<K>, wants_job)); }
  MG_DEVICE uint32_t shared() const { return field(offsetof(Control<K>, shared)); }
  MG_DEVICE uint32_t zeroed() const { return field(offsetof(Control<K>, zeroed)); }
  MG_DEVICE uint32_t scales(uint32_t slot) const {
    return field(offsetof(Control<K>, scales)) + ScaleLayout<K>::slot_offset(slot);
  }
  MG_DEVICE uint32_t channel_scales() const {
    return field(offsetof(Control<K>, channel_scales)) +
           job % JOB_SLOTS * K::TILE_N * sizeof(float);
  }

  // Where in the ring the current step lies, if it has `bytes`.
  MG_DEVICE uint32_t place(uint32_t bytes) const {
    return mg_ring_place(ring_end, bytes, Shared<K>::RING_BYTES);
  }

  MG_DEVICE void next_step(uint32_t step_end) {
    ring_end = step_end;
    step = mg_advance(step, 1, MG_STAGES);
  }

  MG_DEVICE uint32_t later_scale_slot(uint32_t parts) const {
    return mg_advance({scale_slot, 0}, parts, ScaleLayout<K>::SLOTS).slot;
  }
  MG_DEVICE void next_scales(uint32_t steps) { scale_slot = later_scale_slot(steps * K::PARTS); }

  // For a consumer, after each k step.
  MG_DEVICE void follow_scales() { next_scales(K::PARTS > 1 ? 1 : scale_step); }

  // With MXFP4, the headers of the job's shelves take the place of its channel scales.
  MG_DEVICE const mg_shelf_header *shelves() const {
    return (const mg_shelf_header *)__cvta_shared_to_generic(channel_scales());
  }

  // The job, which another CTA may have sent, stays valid until this role finishes it.
  MG_DEVICE const Job &wait_for_job() const {
    barrier_acquire(posted(), job_phase());
    return job_slot().job;
  }

  // For a role that is one thread.
  MG_DEVICE void finish_job() {
    barrier_arrive_in(0, done());
    job++;
  }

  MG_DEVICE void finish_job_as_warp() {
    __syncwarp();
    if (elect_one())
      barrier_arrive_in(0, done());
    job++;
  }
};

// Whether the scheduler waits for the loader before it takes another unit. That keeps neighbouring
// tiles, which share L2, in step. Very short jobs leave no time for it.
MG_DEVICE bool is_paced(const mg_sm90_params &params) {
  return params.config.queue && params.steps > NOTICE_STEPS;
}

template <class K>
MG_DEVICE bool gathers(const mg_gemm &gemm) {
  return K::FULL && gemm.input_rows;
}

// Whether a job's scales are the same in all its steps, and so take one slot.
template <class K>
MG_DEVICE bool has_constant_scales(const mg_sm90_params &params) {
  return K::PARTS == 1 && !params.scale_step;
}

// Multicast writes to every CTA of the cluster, so a step is empty only when all have released it.
template <class K>
MG_DEVICE void init_barriers(Pipeline<K> pipe, const mg_gemm &gemm) {
#pragma unroll
  for (uint32_t slot = 0; slot < MG_STAGES; slot++) {
    barrier_init(pipe.loaded(slot), 1 + SCALE_ARRIVALS); // With the operand loader.
    if constexpr (K::HAS_DECODER)
      barrier_init(pipe.full(slot), MG_GROUP_WARPS);
    barrier_init(pipe.empty(slot), K::CONSUMER_WARPS * pipe.cluster);
    if (gathers<K>(gemm))
      barrier_init(pipe.landed(slot), 32);
  }
#pragma unroll
  for (pipe.job = 0; pipe.job < JOB_SLOTS; pipe.job++) {
    barrier_init(pipe.posted(), 1);
    for (int panel = 0; panel < K::PANELS; panel++)
      barrier_init(pipe.staged(panel), K::CONSUMER_WARPS);
    barrier_init(pipe.done(), JOB_READERS<K> * pipe.cluster);
  }
  barrier_init(pipe.wants_job(), 1);
  barrier_init(pipe.shared(), K::CONSUMER_WARPS * pipe.cluster);
  barrier_init(pipe.zeroed(), 1);
  publish_barriers();
}

// The offset, under the 128-byte swizzle, of a row's 16-byte chunk.
MG_DEVICE uint32_t swizzled_offset(uint32_t row, uint32_t chunk) {
  return row * MG_ROW_BYTES + (chunk ^ (row % MG_ROW_STEP)) * CHUNK_BYTES;
}

#endif
