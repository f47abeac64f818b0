// How each format of weights comes into shared memory, and from there into wgmma's operand A.
//
// A step is 128 along k, in four blocks of 32. A format has:
//
//     Stored         a step of a shelf, in shared memory
//     request        starts to load one, and counts its bytes on a barrier
//     a constructor  for one thread and one shelf of a tile
//     open           begins a step. Blocks past the end of k decode to something finite.
//     decode         a block's two fragments
//     row_scale      what is left to multiply a row's sums by
//
// The four threads of a quad have the same two rows. Where scales take work to convert, each
// converts those of one block, and the others fetch them from it.
#ifndef MG_KERNELS_DEQUANT_FORMATS_CUH
#define MG_KERNELS_DEQUANT_FORMATS_CUH

#include "kernels/cuda/hopper.cuh"
#include "kernels/cuda/pairs.cuh"
#include "kernels/cuda/vectors.cuh"
#include "kernels/dequant/params.h"

#include <type_traits>

constexpr int BLOCK_K = MG_PACKED_K_STEP;
constexpr int STEP_BLOCKS = MG_GROUP_K / BLOCK_K;

// Four pairs, as scales/formats/nibbles.h orders them. Pair i is of row i % 2 of the thread's two.
using Fragment = uint32_t[4];

// 64 rows of weights, of which some may lie past n.
struct Shelf {
  int32_t expert;
  int32_t row;
};

struct Request {
  Shelf shelf;
  int32_t k;
  uint32_t barrier;
  uint64_t policy;
};

// A thread of a warp group.
struct Thread {
  uint32_t id;
  uint32_t quad = id / 4;
  uint32_t in_quad = id % 4;

  MG_DEVICE int32_t row(int half) const { return (int32_t)(id / 32 * 16 + quad % 8) + 8 * half; }
};

MG_DEVICE uint32_t shared_address(const void *pointer) {
  return (uint32_t)__cvta_generic_to_shared(pointer);
}

template <class T>
MG_DEVICE T from_quad(T value, int thread) {
  return __shfl_sync(ALL_LANES, value, thread, 4);
}

// It rounds only what FP16 cannot hold.
template <mg_type INPUT>
MG_DEVICE uint32_t from_bf16(uint32_t pair) {
  const float2 both = unpack_pair<MG_BF16>(pair);
  const float values[] = {both.x, both.y};
  return INPUT == MG_BF16 ? pair : round_pair<INPUT>(values);
}

MG_DEVICE const uint8_t *packed_expert(const mg_dequant_params &params, Shelf shelf) {
  return params.gemm.weights + shelf.expert * params.expert_bytes;
}

// ---- NVFP4 and INT4 ----

template <class Record>
struct __align__(128) Nibbles {
  mg_nibble_block blocks[STEP_BLOCKS];
  Record records[STEP_BLOCKS]; // INT4's lie closer together than UINT4's.
};

template <class Record>
MG_DEVICE void request_nibbles(const mg_dequant_params &params, Request from, Nibbles<Record> &to) {
  const int32_t k = params.gemm.k;
  const int32_t cols = mg_min(k - from.k, MG_GROUP_K);
  const int32_t first_record = from.k >> params.record_shift;
  const int32_t records = ((from.k + cols - 1) >> params.record_shift) + 1 - first_record;
  const int32_t record_bytes = mg_record_bytes(params.gemm.weight_type);
  const uint8_t *shelf = packed_expert(params, from.shelf) + sizeof(mg_expert_header) +
                         mg_div(from.shelf.row, MG_SHELF_ROWS) * params.shelf_bytes;
  barrier_expect(from.barrier, mg_blocks_bytes(cols) + records * record_bytes);
  bulk_load(shared_address(to.blocks), shelf + mg_blocks_bytes(from.k), mg_blocks_bytes(cols),
            from.barrier, from.policy);
  bulk_load(shared_address(to.records), shelf + (mg_blocks_bytes(k) + first_record * record_bytes),
            records * record_bytes, from.barrier, from.policy);
}

// A value's bits, put into a BF16, are 2^-126 times it. Scales undo all of that but LEFT, which
// BF16 has no room for. The products are exact in FP16 too.
template <mg_type INPUT>
struct Nvfp4 {
  using Stored = Nibbles<mg_nvfp4_record>;
  static constexpr float LEFT = 0x1p7F;

  Thread thread;
  uint32_t scales[2]; // Of this thread's block, by group.

  static MG_DEVICE void request(const mg_dequant_params &params, Request from, Stored &to) {
    request_nibbles(params, from, to);
    if (from.k == 0)
      prefetch_to_l2(packed_expert(params, from.shelf)); // For row_scale.
  }

  MG_DEVICE Nvfp4(const mg_dequant_params &, Shelf, Thread mine, int32_t) : thread(mine) {}

  MG_DEVICE void open(const mg_dequant_params &params, const Stored &stored, int32_t k) {
    const bool is_present = k + BLOCK_K * (int32_t)thread.in_quad < params.gemm.k;
    const uint2 four = e4m3_to_fp16(
        is_present ? *(const uint32_t *)stored.records[thread.in_quad].scales[thread.quad] : 0);
#pragma unroll
    for (int group = 0; group < 2; group++) {
      const float2 two = unpack_pair<MG_FP16>(group ? four.y : four.x);
      const float raised[] = {two.x * (0x1p126F / LEFT), two.y * (0x1p126F / LEFT)};
      scales[group] = round_pair<MG_BF16>(raised);
    }
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const uint2 words = *(const uint2 *)stored.blocks[block].words[thread.id];
#pragma unroll
    for (int group = 0; group < 2; group++) {
      const uint32_t word = group ? words.y : words.x;
      const uint32_t both = from_quad(scales[group], block);
      // See mg_place_of_bit. The product moves two bits of the last pair, and keeps the others.
      const uint32_t pairs[] = {word, word << 3, word << 6, (word >> 7 & 0x00D800D8) * 0x821};
#pragma unroll
      for (int i = 0; i < 4; i++)
        fragments[group][i] = from_bf16<INPUT>(
            multiply_pairs<MG_BF16>(pairs[i] & 0x81C081C0, repeat_half(both, i % 2)));
    }
  }

  static MG_DEVICE float row_scale(const mg_dequant_params &params, Shelf shelf, int32_t row) {
    const auto *header = (const mg_expert_header *)packed_expert(params, shelf);
    return LEFT * __ldg(&header->global_scales[row >= params.gemm.n / 2]);
  }
};

// A nibble in the low bits of a power of two whose last place is 1 adds itself to that.
template <mg_type INPUT>
struct Int4 {
  using Stored = Nibbles<mg_int4_record>;
  static constexpr uint32_t BASE = INPUT == MG_BF16 ? 0x43004300 : 0x64006400;

  Thread thread;
  bool has_zero_points;
  int32_t shift; // From a block to its record.
  int32_t last_block;

  static MG_DEVICE void request(const mg_dequant_params &params, Request from, Stored &to) {
    request_nibbles(params, from, to);
  }

  MG_DEVICE Int4(const mg_dequant_params &params, Shelf, Thread mine, int32_t)
      : thread(mine), has_zero_points(params.gemm.weight_type == MG_UINT4),
        shift(params.record_shift - 5) {}

  MG_DEVICE void open(const mg_dequant_params &params, const Stored &, int32_t k) {
    last_block = mg_div(params.gemm.k - k, BLOCK_K) - 1;
  }

  // (bits & 0x000F000F) | BASE. With two constants, ptxas would take two instructions.
  static MG_DEVICE uint32_t raise(uint32_t bits) {
    asm("lop3.b32 %0, %0, 0x000F000F, %1, 0xEA;" : "+r"(bits) : "r"(BASE));
    return bits;
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const int32_t number = mg_min(block, last_block) >> shift;
    const int32_t offset = number * mg_record_bytes(has_zero_points ? MG_UINT4 : MG_INT4);
    const auto &record = *(const mg_int4_record *)((const char *)stored.records + offset);
    const uint32_t scales = *(const uint32_t *)record.scales[thread.quad];
    const uint32_t zeros = raise(
        0x1001 * (has_zero_points ? record.zero_points[thread.quad] : 0x11 * MG_INT4_ZERO_POINT));
    const uint2 words = *(const uint2 *)stored.blocks[block].words[thread.id];
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const uint32_t codes = raise((i < 4 ? words.x : words.y) >> i % 4 * 4);
      fragments[i / 4][i % 4] = multiply_pairs<INPUT>(
          subtract_pairs<INPUT>(codes, repeat_half(zeros, i % 2)), repeat_half(scales, i % 2));
    }
  }

  static MG_DEVICE float row_scale(const mg_dequant_params &, Shelf, int32_t) { return 1; }
};

// ---- MXFP4 ----

// Its layout is that of operand A for 8-bit inputs, so a thread takes its values from two others'
// words. BF16 holds any of them with its scale, whether or not the shelf is wide.
template <mg_type INPUT>
struct Mxfp4 {
  struct __align__(128) Stored {
    mg_mxfp4_chunk chunk;
    uint8_t row_scales[MG_SHELF_ROWS];
  };

  Thread thread;
  uint32_t scales; // Of this thread's block.

  static MG_DEVICE void request(const mg_dequant_params &params, Request from, Stored &to) {
    const auto *header =
        (const mg_shelf_header *)(packed_expert(params, from.shelf) +
                                  mg_div(from.shelf.row, MG_SHELF_ROWS) * params.shelf_bytes);
    barrier_expect(from.barrier, sizeof to.chunk + sizeof to.row_scales);
    bulk_load(shared_address(&to.chunk), mg_chunks_of(header) + mg_div(from.k, MG_GROUP_K),
              sizeof to.chunk, from.barrier, from.policy);
    bulk_load(shared_address(to.row_scales), header, sizeof to.row_scales, from.barrier,
              evict_normal_policy());
  }

  MG_DEVICE Mxfp4(const mg_dequant_params &, Shelf, Thread mine, int32_t) : thread(mine) {}

  MG_DEVICE void open(const mg_dequant_params &params, const Stored &stored, int32_t k) {
    const auto &exponents = stored.chunk.exponents[thread.quad];
    const bool is_present = k + BLOCK_K * (int32_t)thread.in_quad < params.gemm.k;
    const uint32_t both =
        mxfp4_scales(exponents[0][thread.in_quad] | exponents[1][thread.in_quad] << 16,
                     stored.row_scales[thread.row(0)] | stored.row_scales[thread.row(1)] << 16);
    scales = is_present ? both : 0;
  }

  // Tables give the high and the low byte of each magnitude. See mg_place_of_value.
  static MG_DEVICE uint2 widen_four(uint32_t magnitudes, uint32_t signs) {
    const uint32_t high = select_bytes(0x3F3F3F00, 0x40404040, magnitudes) | (signs & 0x80808080);
    const uint32_t low = select_bytes(0xC0800000, 0xC0804000, magnitudes);
    return {select_bytes(low, high, 0x5140), select_bytes(low, high, 0x7362)};
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const uint32_t both = from_quad(scales, block);
    const uint32_t first = 4 * thread.quad + thread.in_quad / 2;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const auto word_of = [&](uint32_t owner) {
        const uint2 two = ((const uint2 *)stored.chunk.words[half][owner])[block / 2];
        return block % 2 ? two.y : two.x;
      };
      const uint32_t near = word_of(first), far = word_of(first + 2);
      const uint32_t magnitudes =
          select_bytes(near, far, 0x6240 + thread.id % 2 * 0x1111) & 0x77777777;
      const uint32_t signs = select_bytes(near, far, 0x5410 + thread.id % 2 * 0x2222);
#pragma unroll
      for (int i = 0; i < 2; i++) {
        const uint2 pairs = widen_four(magnitudes >> 16 * i, signs << 4 * i);
        fragments[i][half] =
            from_bf16<INPUT>(multiply_pairs<MG_BF16>(pairs.x, repeat_half(both, half)));
        fragments[i][2 + half] =
            from_bf16<INPUT>(multiply_pairs<MG_BF16>(pairs.y, repeat_half(both, half)));
      }
    }
  }

  static MG_DEVICE float row_scale(const mg_dequant_params &, Shelf, int32_t) { return 1; }
};

// ---- E4M3 and INT8 ----

// One of 1, 2 or 4 bytes. Without a branch, nothing waits for it until it is used.
MG_DEVICE uint32_t load_element(const void *array, int64_t index, int32_t bytes) {
  uint32_t bits = 0;
  asm volatile("{ .reg .pred one, two, four; setp.eq.s32 one, %2, 1; setp.eq.s32 two, %2, 2; "
               "setp.eq.s32 four, %2, 4;"
               "@one ld.global.nc.u8 %0, [%1]; @two ld.global.nc.u16 %0, [%1]; @four "
               "ld.global.nc.u32 %0, [%1]; }"
               : "+r"(bits)
               : "l"((const char *)array + index * bytes), "r"(bytes));
  return bits;
}

MG_DEVICE float scale_of_bits(uint32_t bits, mg_type type) {
  const float e8m0 = mg_e8m0_value((uint8_t)bits), fp16 = unpack_pair<MG_FP16>(bits).x;
  const float others = __uint_as_float(bits << (type == MG_BF16 ? 16 : 0));
  return type == MG_E8M0 ? e8m0 : type == MG_FP16 ? fp16 : others;
}

// Scales that change along k are read a step ahead, and multiply the values in FP32.
template <mg_type TYPE, mg_type INPUT>
struct Bytes {
  struct __align__(1024) Stored {
    uint8_t rows[MG_SHELF_ROWS][MG_ROW_BYTES]; // Swizzled.
  };

  Thread thread;
  int64_t first_scales[2]; // By row.
  float scales[2];         // Of this thread's block,
  uint32_t next_bits[2];   // and of that in the next step. To convert them would wait for them.

  static MG_DEVICE void request(const mg_dequant_params &params, Request from, Stored &to) {
    barrier_expect(from.barrier, sizeof to);
    tma_load(shared_address(&to), &params.plain_weights,
             {from.k, from.shelf.row, from.shelf.expert}, from.barrier, from.policy);
  }

  static MG_DEVICE int64_t first_scale(const mg_dequant_params &params, Shelf shelf, int32_t row) {
    const int32_t block = mg_quotient(mg_min(row, params.gemm.n - 1), params.scale_rows);
    return mg_scale_index(&params.gemm.weight_scales, shelf.expert, block, 0);
  }

  MG_DEVICE Bytes(const mg_dequant_params &params, Shelf shelf, Thread mine, int32_t k)
      : thread(mine), first_scales{first_scale(params, shelf, shelf.row + thread.row(0)),
                                   first_scale(params, shelf, shelf.row + thread.row(1))} {
    read_scales(params, k);
  }

  MG_DEVICE void read_scales(const mg_dequant_params &params, int32_t k) {
    const mg_scales &all = params.gemm.weight_scales;
    const int32_t col = mg_min(k + BLOCK_K * (int32_t)thread.in_quad, params.gemm.k - 1);
    const int64_t along = mg_quotient(col, params.scale_cols) * all.group_stride;
#pragma unroll
    for (int half = 0; half < 2; half++)
      next_bits[half] =
          load_element(all.data, first_scales[half] + along, mg_type_bytes(all.grouping.type));
  }

  MG_DEVICE void open(const mg_dequant_params &params, const Stored &, int32_t k) {
    const mg_scales &all = params.gemm.weight_scales;
#pragma unroll
    for (int half = 0; half < 2; half++)
      scales[half] = all.group_stride ? scale_of_bits(next_bits[half], all.grouping.type) : 1;
    read_scales(params, k + MG_GROUP_K);
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const float both[] = {from_quad(scales[0], block), from_quad(scales[1], block)};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const uint32_t chunk = (2 * block + i / 4) ^ thread.quad % 8;
      const uint8_t *row = stored.rows[thread.row(i % 2)];
      const uint32_t bytes =
          *(const uint16_t *)(row + (16 * chunk + i / 2 % 2 * 8 + 2 * thread.in_quad));
      const float2 two = unpack_pair<MG_FP16>(TYPE == MG_INT8 ? int8_pair_to_fp16(bytes, 0x4140)
                                                              : e4m3_pair_to_fp16(bytes));
      const float scaled[] = {two.x * both[i % 2], two.y * both[i % 2]};
      fragments[i / 4][i % 4] = round_pair<INPUT>(scaled);
    }
  }

  static MG_DEVICE float row_scale(const mg_dequant_params &params, Shelf shelf, int32_t row) {
    const mg_scales &all = params.gemm.weight_scales;
    return all.group_stride
               ? 1
               : mg_scale_value(all.data, all.grouping.type, first_scale(params, shelf, row));
  }
};

template <mg_type WEIGHTS, mg_type INPUT>
using FormatOf =
    std::conditional_t<WEIGHTS == MG_NVFP4, Nvfp4<INPUT>,
                       std::conditional_t<WEIGHTS == MG_INT4, Int4<INPUT>,
                                          std::conditional_t<WEIGHTS == MG_MXFP4, Mxfp4<INPUT>,
                                                             Bytes<WEIGHTS, INPUT>>>>;

#endif
