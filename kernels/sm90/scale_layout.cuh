// Where scales lie in shared memory. Each part of a k step has a slot, with a scale for each row.
#ifndef MG_KERNELS_SM90_SCALE_LAYOUT_CUH
#define MG_KERNELS_SM90_SCALE_LAYOUT_CUH

#include "kernels/cuda/threads.cuh"
#include "kernels/sm90/geometry.h"

constexpr int32_t SCALE_BATCH = 4; // Slots that are loaded together.
constexpr uint32_t SCALE_ROW_BYTES = SCALE_BATCH * sizeof(float);

// A row's scales for a batch lie side by side, as they mostly do in memory, so that one instruction
// copies them. Those of the blocks of weights come after the last row's.
template <class K, bool ALWAYS_DECODES = K::ALWAYS_DECODES>
struct ScaleLayout {
  static constexpr uint32_t SLOTS = MG_STAGES * K::PARTS;
  static constexpr uint32_t BATCH_BYTES = (K::ROWS + K::BLOCKS) * SCALE_ROW_BYTES;
  static constexpr uint32_t BYTES = SLOTS / SCALE_BATCH * BATCH_BYTES;

  static MG_DEVICE uint32_t slot_offset(uint32_t slot) {
    return slot / SCALE_BATCH * BATCH_BYTES + slot % SCALE_BATCH * (uint32_t)sizeof(float);
  }
  static MG_DEVICE uint32_t row_offset(uint32_t row) { return row * SCALE_ROW_BYTES; }
};

// Consumers that always decode have only the swapped form, whose threads need a scale for every
// fourth row. So a thread's scales for 16 rows lie side by side, and one instruction reads them.
template <class K>
struct ScaleLayout<K, true> {
  static constexpr uint32_t SLOTS = MG_STAGES * K::PARTS;
  static constexpr uint32_t SLOT_BYTES =
      (mg_round_up(K::ROWS, 32) + 16) * sizeof(float); // Staggers the banks.
  static constexpr uint32_t BYTES = SLOTS * SLOT_BYTES;

  static MG_DEVICE uint32_t slot_offset(uint32_t slot) { return slot * SLOT_BYTES; }
  static MG_DEVICE uint32_t row_offset(uint32_t row) {
    return (row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2) * (uint32_t)sizeof(float);
  }
};

#endif
