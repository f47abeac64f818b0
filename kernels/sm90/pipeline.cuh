// The shared memory and the barriers through which the roles of a CTA hand work on.
//
// The scheduler posts jobs. A job is a run of k steps and then one output step, and each step has
// its place in the ring (see ring.h):
//
//     k step:       loaders --full--> consumers --empty--> loaders
//     output step:  loaders --full--> consumers --staged--> storer --empty--> loaders
#ifndef MG_KERNELS_SM90_PIPELINE_CUH
#define MG_KERNELS_SM90_PIPELINE_CUH

#include "kernels/sm90/params.h"
#include "kernels/sm90/ptx.cuh"
#include "kernels/sm90/ring.h"
#include "kernels/sm90/workspace.h"

#include <stddef.h>

// One row of MG_SM90_KERNELS.
template <int ROWS_, bool TALL_, int N_GROUPS_, int K_GROUPS_, mg_dealing K_DEALING_, int CTAS_,
          int REGISTERS_>
struct Kernel {
  static constexpr int ROWS = ROWS_;
  static constexpr bool TALL = TALL_;
  static constexpr int N_GROUPS = N_GROUPS_;
  static constexpr int K_GROUPS = K_GROUPS_;
  static constexpr mg_dealing K_DEALING = K_DEALING_;
  static constexpr int CTAS = CTAS_;
  static constexpr int REGISTERS = REGISTERS_;

  static constexpr int TILE_N = MG_WGMMA_M * N_GROUPS;
  static constexpr int CONSUMER_WARPS = N_GROUPS * K_GROUPS * MG_GROUP_WARPS;
  static constexpr int CONSUMER_THREADS = CONSUMER_WARPS * 32;
  static constexpr int THREADS = CONSUMER_THREADS + MG_GROUP_THREADS;
  static_assert(MG_BLOCK_N % TILE_N == 0, "a tile has one weight scale in each step");
  static_assert((CONSUMER_THREADS * REGISTERS + MG_GROUP_THREADS * MG_PRODUCER_REGISTERS) * CTAS <=
                MG_SM_REGISTERS);
};

// One slice of one tile. A job with no rows ends the kernel.
struct Job {
  mg_tile tile;
  mg_slice slice;
};

constexpr uint32_t JOB_SLOTS = 4;
constexpr uint32_t SCALE_TEAM_LANES = 8; // Load the scales of one step.
constexpr uint32_t PRODUCER_READERS = 3; // Of each job: two loaders and the storer.

template <class K>
struct Control {
  // Each row's input scale, then the weight scale. The pitch puts the steps that the scale loader
  // writes at once in different banks.
  static constexpr int WEIGHT_SCALE = K::ROWS;
  static constexpr int SCALE_PITCH = mg_round_up(K::ROWS, 32) + SCALE_TEAM_LANES;
  float scales[MG_STAGES][SCALE_PITCH];

  uint64_t full[MG_STAGES];
  uint64_t empty[MG_STAGES];
  uint64_t posted[JOB_SLOTS];
  uint64_t staged[JOB_SLOTS];
  uint64_t done[JOB_SLOTS]; // Used in the cluster's first CTA, whose scheduler serves them all.
  uint64_t hungry;          // The loader will soon need another job.

  Job jobs[JOB_SLOTS];
  int32_t arrived_last[JOB_SLOTS]; // Of the slices of a split tile.
  uint32_t step_starts[MG_STAGES];
  int32_t blocks_before[MG_RESIDENT_SEGMENTS + 1];
  int32_t warp_totals[K::THREADS / 32];
  float k_group_sums[K::K_GROUPS > 1 ? K::TILE_N *K::ROWS : 1];
};

template <class K>
struct Shared {
  static constexpr uint32_t SM_BYTES = 228 * 1024;
  static constexpr uint32_t SYSTEM_BYTES = 1024; // Of each CTA.
  static constexpr uint32_t SWIZZLE_BYTES = MG_ROW_STEP * MG_ROW_BYTES;
  static constexpr uint32_t RING_BYTES =
      (SM_BYTES / K::CTAS - SYSTEM_BYTES - sizeof(Control<K>)) / SWIZZLE_BYTES * SWIZZLE_BYTES;
  static_assert(RING_BYTES >= 4 * mg_stage_bytes(K::TILE_N, K::ROWS));

  uint8_t ring[RING_BYTES];
  Control<K> control;
};

// One role's view of the pipeline, and its own place in it.
template <class K>
struct Pipeline {
  uint32_t ring; // The address of Shared<K>.
  uint32_t cluster;
  uint32_t job; // How many this role has finished.
  mg_cursor step;
  uint32_t ring_end; // Of the step before `step`.

  MG_DEVICE uint32_t job_slot() const { return job % JOB_SLOTS; }
  MG_DEVICE uint32_t job_phase() const { return job / JOB_SLOTS % 2; }

  MG_DEVICE uint32_t field(size_t offset) const { return ring + Shared<K>::RING_BYTES + offset; }
  MG_DEVICE Control<K> &control() const {
    return *(Control<K> *)__cvta_shared_to_generic(field(0));
  }
  MG_DEVICE uint32_t barrier(size_t offset, uint32_t slot) const {
    return field(offset) + slot * sizeof(uint64_t);
  }
  MG_DEVICE uint32_t full(uint32_t slot) const { return barrier(offsetof(Control<K>, full), slot); }
  MG_DEVICE uint32_t empty(uint32_t slot) const {
    return barrier(offsetof(Control<K>, empty), slot);
  }
  MG_DEVICE uint32_t posted() const { return barrier(offsetof(Control<K>, posted), job_slot()); }
  MG_DEVICE uint32_t staged() const { return barrier(offsetof(Control<K>, staged), job_slot()); }
  MG_DEVICE uint32_t done() const { return barrier(offsetof(Control<K>, done), job_slot()); }
  MG_DEVICE uint32_t hungry() const { return field(offsetof(Control<K>, hungry)); }
  MG_DEVICE uint32_t scales(uint32_t slot) const {
    return field(offsetof(Control<K>, scales)) + slot * Control<K>::SCALE_PITCH * sizeof(float);
  }

  // Where in the ring the current step lies, if it has `bytes`.
  MG_DEVICE uint32_t place(uint32_t bytes) const {
    return mg_ring_place(ring_end, bytes, Shared<K>::RING_BYTES);
  }

  MG_DEVICE void next_step(uint32_t step_end) {
    ring_end = step_end;
    step = mg_advance(step, 1, MG_STAGES);
  }

  // The job stays valid until this role finishes it.
  MG_DEVICE const Job &wait_for_job() const {
    barrier_wait(posted(), job_phase());
    return control().jobs[job_slot()];
  }

  // One thread of each warp `signals`.
  MG_DEVICE void finish_job(bool signals) {
    if (signals)
      barrier_arrive_in(0, done());
    job++;
  }
};

// Called by a whole warp, whose lanes take a slot each. Multicast writes to every CTA of the
// cluster, so a step is empty only when all of them have released it.
template <class K>
MG_DEVICE void init_barriers(Pipeline<K> pipe) {
  const uint32_t lane = lane_id();
  if (lane < MG_STAGES) {
    barrier_init(pipe.full(lane), 1 + SCALE_TEAM_LANES);
    barrier_init(pipe.empty(lane), K::CONSUMER_WARPS * pipe.cluster);
  }
  pipe.job = lane;
  if (lane < JOB_SLOTS) {
    barrier_init(pipe.posted(), 1);
    barrier_init(pipe.staged(), K::CONSUMER_WARPS);
    barrier_init(pipe.done(), (K::CONSUMER_WARPS + PRODUCER_READERS) * pipe.cluster);
  }
  if (lane == 0)
    barrier_init(pipe.hungry(), 1);
  publish_barriers();
}

// The box coordinates that move `count` rows from `row` on. See mg_tensor_maps.
MG_DEVICE int3 ragged_box(int32_t col, int32_t row, int32_t count, int32_t box_rows) {
  const int32_t moved = mg_min(count, box_rows);
  return make_int3(col, box_rows - moved, row + moved);
}

#endif
