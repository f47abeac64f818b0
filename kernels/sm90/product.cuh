// One atom's product over one part of a k step: its wgmmas, its scales and its promotion.
//
// Tensor cores keep only about 14 bits of an FP8 sum, so the product of each step is scaled and
// added to FP32 sums ("promoted").
#ifndef MG_KERNELS_SM90_PRODUCT_CUH
#define MG_KERNELS_SM90_PRODUCT_CUH

#include "kernels/sm90/bands.cuh"
#include "kernels/sm90/pipeline.cuh"

#include <type_traits>

// What a consumer thread knows of itself.
struct Consumer {
  uint32_t group;
  uint32_t lane;
  uint32_t ring_units;  // The ring's address, for descriptors.
  uint32_t row_scales;  // Byte offset of its first scale within a tall or half atom's scales,
  uint32_t pair_scales; // and within a swapped atom's.
};

MG_DEVICE Consumer make_consumer(uint32_t group, uint32_t ring) {
  const uint32_t thread = thread_id_here();
  const uint32_t lane = thread % 32;
  const uint32_t row = thread / 32 % MG_GROUP_WARPS * 16 + lane / 4;
  return {group, lane, descriptor_units(ring), row * SCALE_ROW_BYTES,
          lane % 4 * 2 * SCALE_ROW_BYTES};
}

// One k step, as it lies in shared memory.
struct Stage {
  uint32_t units; // Of its operands, for descriptors.
  uint32_t scales;
  uint32_t at; // In the ring.
  bool arrived;
};

// What wgmma adds up.
template <class K>
using Value = std::conditional_t<K::INPUT == MG_INT8, int32_t, float>;

// That of the tile's first block of weights, or of the one `offset` bytes of scales later.
template <class K>
MG_DEVICE float read_weight_scale(const Stage &stage, uint32_t offset = 0) {
  return K::PACKED ? 1 : load_float(stage.scales + K::ROWS * SCALE_ROW_BYTES + offset);
}

template <class K, class A, bool PRESENT = A::PRESENT>
struct Product {
  // A thread has one for every 8 rows of a swapped atom, and for each block of weights of another.
  static constexpr int SCALE_PAIRS = A::SWAPPED      ? A::M / MG_ROW_STEP
                                     : K::BLOCKS > 1 ? A::N / K::GROUP
                                                     : 1;
  Value<K> (&values)[A::VALUES];
  float2 scales[SCALE_PAIRS];

  // With COUNT wgmmas along k. It replaces the values, unless it `adds` to them.
  template <int COUNT = A::placement(0).k.count>
  MG_DEVICE void start(const Consumer &me, const Stage &stage, bool adds = false) {
    constexpr uint32_t ROW_UNITS = MG_ROW_BYTES / DESCRIPTOR_UNIT_BYTES;
    constexpr mg_walk WALK = A::placement(0).k;
    const uint32_t first = stage.units + A::placement(me.group).k.origin / DESCRIPTOR_UNIT_BYTES;
    const uint32_t weights = first + A::col(me.group) * ROW_UNITS;
    const uint32_t tokens = first + (K::TILE_N + A::row(me.group)) * ROW_UNITS;
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
      const uint32_t along_k = i * WALK.step / DESCRIPTOR_UNIT_BYTES;
      wgmma(values, matrix_descriptor((A::SWAPPED ? weights : tokens) + along_k),
            matrix_descriptor((A::SWAPPED ? tokens : weights) + along_k), adds || i > 0);
    }
    wgmma_commit();
  }

  // The atoms of a tile with one block of weights share its `weight_scale`. Others read their own.
  MG_DEVICE void read_scales(const Consumer &me, const Stage &stage, float weight_scale) {
    constexpr uint32_t EIGHT_ROWS = MG_ROW_STEP * SCALE_ROW_BYTES;
    constexpr uint32_t TO_SECOND = A::SWAPPED ? SCALE_ROW_BYTES : EIGHT_ROWS;
    const uint32_t first = stage.scales + A::row(me.group) * SCALE_ROW_BYTES +
                           (A::SWAPPED ? me.pair_scales : me.row_scales);
    // A swapped atom's thread has the columns where it would have the rows of a tall one.
    const uint32_t col =
        A::col(me.group) + (A::SWAPPED && K::GROUP < A::N ? me.row_scales / SCALE_ROW_BYTES : 0);
    float2 pair;
#pragma unroll
    for (int i = 0; i < SCALE_PAIRS; i++) {
      if (K::BLOCKS > 1 && (i == 0 || !A::SWAPPED))
        weight_scale = read_weight_scale<K>(stage, (col / K::GROUP + i) * SCALE_ROW_BYTES);
      if (i == 0 || A::SWAPPED)
        pair = {load_float(first + i * EIGHT_ROWS), load_float(first + i * EIGHT_ROWS + TO_SECOND)};
      scales[i] = {weight_scale * pair.x, weight_scale * pair.y};
    }
  }

  // Waits until at most LATER products, all started after this one, are unfinished.
  template <int LATER>
  MG_DEVICE void wait() {
    wgmma_wait<LATER>();
    pin_registers<A::VALUES>(values);
  }

  MG_DEVICE void promote(float *tile_sums) const {
    float *sums = tile_sums + A::FIRST_VALUE;
#pragma unroll
    for (int i = 0; i < A::VALUES; i++) {
      const float2 pair = scales[i / (A::VALUES / SCALE_PAIRS)];
      const bool second = A::SWAPPED ? i % 2 : i / 2 % 2;
      sums[i] = fmaf((float)values[i], second ? pair.y : pair.x, sums[i]);
    }
    pin_registers<A::VALUES>(sums);
  }
};

// An atom that the tile lacks.
template <class K, class A>
struct Product<K, A, false> {
  const Value<K> *values;
  MG_DEVICE void start(const Consumer &, const Stage &, bool = false) {}
  MG_DEVICE void read_scales(const Consumer &, const Stage &, float) {}
  template <int LATER>
  MG_DEVICE void wait() {}
  MG_DEVICE void promote(float *) const {}
};

// Keeps ptxas from moving loads of scales between the wgmmas above, which would wait for them.
MG_DEVICE void keep_loads_below() {
  __syncwarp();
}

#endif
