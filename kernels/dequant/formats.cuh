// How each format of weights comes into shared memory, and from there into wgmma's operand A.
//
// A step is 128 along k, in four blocks of 32. A format has:
//
//     Stored         a step of a shelf, in shared memory
//     request        starts to load one, and counts its bytes on a barrier
//     a constructor  for one thread and one shelf of a tile
//     open           begins a step. Blocks past the end of k decode to something finite.
//     decode         a block's two fragments
//     decode_fours   the same, with k in the order of place_fours, if that is less work
//     row_scale      what is left to multiply a row's sums by
//
// Plain weights also have a ScaleCopier. The four threads of a quad have the same two rows. Where
// scales take work to convert, each converts those of one block, and the others fetch them from it.
#ifndef MG_KERNELS_DEQUANT_FORMATS_CUH
#define MG_KERNELS_DEQUANT_FORMATS_CUH

#include "kernels/cuda/hopper.cuh"
#include "kernels/dequant/params.h"
#include "kernels/operands/atoms.cuh"

#include <type_traits>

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
  const CUtensorMap *plain_weights;
};

// A thread of a warp group.
struct Thread {
  uint32_t id;
  uint32_t quad = id / 4;
  uint32_t in_quad = id % 4;

  MG_DEVICE int32_t row(int half) const { return (int32_t)(id / 32 * 16 + quad % 8) + 8 * half; }
};

MG_DEVICE const uint8_t *packed_expert(const mg_deal &deal, Shelf shelf) {
  return deal.gemm.weights + shelf.expert * deal.weights.expert_bytes;
}

// ---- NVFP4 and INT4 ----

template <class Record>
struct __align__(128) Nibbles {
  mg_nibble_block blocks[STEP_BLOCKS];
  Record records[STEP_BLOCKS]; // INT4's lie closer together than UINT4's.
};

template <class Record>
MG_DEVICE void request_nibbles(const mg_deal &deal, Request from, Nibbles<Record> &to) {
  const int32_t k = deal.gemm.k;
  const int32_t cols = mg_min(k - from.k, MG_GROUP_K);
  const int32_t first_record = from.k >> deal.weights.scale_shift;
  const int32_t records = ((from.k + cols - 1) >> deal.weights.scale_shift) + 1 - first_record;
  const int32_t record_bytes = mg_record_bytes(deal.gemm.weight_type);
  const uint8_t *shelf = packed_expert(deal, from.shelf) + sizeof(mg_expert_header) +
                         mg_div(from.shelf.row, MG_SHELF_ROWS) * deal.weights.shelf_bytes;
  barrier_expect(from.barrier, mg_blocks_bytes(cols) + records * record_bytes);
  bulk_load(shared_address(to.blocks), shelf + mg_blocks_bytes(from.k), mg_blocks_bytes(cols),
            from.barrier, from.policy);
  bulk_load(shared_address(to.records), shelf + (mg_blocks_bytes(k) + first_record * record_bytes),
            records * record_bytes, from.barrier, from.policy);
}

template <mg_type INPUT>
struct Nvfp4 {
  using Stored = Nibbles<mg_nvfp4_record>;

  Thread thread;
  uint2 scales; // Of this thread's block, by group.

  static MG_DEVICE void request(const mg_deal &deal, Request from, Stored &to) {
    request_nibbles(deal, from, to);
    if (from.k == 0)
      prefetch_to_l2(packed_expert(deal, from.shelf)); // For row_scale.
  }

  MG_DEVICE Nvfp4(const mg_deal &, Shelf, Thread mine) : thread(mine) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &stored, int32_t k) {
    const bool is_present = k + BLOCK_K * (int32_t)thread.in_quad < deal.gemm.k;
    scales = raise_nvfp4_scales(
        is_present ? *(const uint32_t *)stored.records[thread.in_quad].scales[thread.quad] : 0);
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const uint2 words = *(const uint2 *)stored.blocks[block].words[thread.id];
    decode_nvfp4<INPUT>(words.x, from_quad(scales.x, block), fragments[0]);
    decode_nvfp4<INPUT>(words.y, from_quad(scales.y, block), fragments[1]);
  }

  static MG_DEVICE float row_scale(const mg_deal &deal, Shelf shelf, int32_t row) {
    const auto *header = (const mg_expert_header *)packed_expert(deal, shelf);
    return NVFP4_LEFT * __ldg(&header->global_scales[row >= deal.gemm.n / 2]);
  }
};

template <mg_type INPUT>
struct Int4 {
  using Stored = Nibbles<mg_int4_record>;

  Thread thread;
  bool has_zero_points;
  int32_t shift; // From a block to its record.
  int32_t last_block;

  static MG_DEVICE void request(const mg_deal &deal, Request from, Stored &to) {
    request_nibbles(deal, from, to);
  }

  MG_DEVICE Int4(const mg_deal &deal, Shelf, Thread mine)
      : thread(mine), has_zero_points(deal.gemm.weight_type == MG_UINT4),
        shift(deal.weights.scale_shift - 5) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &, int32_t k) {
    last_block = mg_div(deal.gemm.k - k, BLOCK_K) - 1;
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const int32_t number = mg_min(block, last_block) >> shift;
    const int32_t offset = number * mg_record_bytes(has_zero_points ? MG_UINT4 : MG_INT4);
    const auto &record = *(const mg_int4_record *)((const char *)stored.records + offset);
    const uint32_t scales = *(const uint32_t *)record.scales[thread.quad];
    const uint32_t zeros =
        raise_zero_points<INPUT>(has_zero_points, record.zero_points[thread.quad]);
    const uint2 words = *(const uint2 *)stored.blocks[block].words[thread.id];
    decode_int4<INPUT>(words.x, zeros, fragments[0]);
    decode_int4<INPUT>(words.y, zeros, fragments[1]);
    scale_fragments<INPUT>(fragments, scales);
  }

  static MG_DEVICE float row_scale(const mg_deal &, Shelf, int32_t) { return 1; }
};

// ---- MXFP4 ----

// Its layout is that of operand A for 8-bit inputs, so for wgmma a thread takes its values from two
// others' words. BF16 holds any of them with its scale, whether or not the shelf is wide.
template <mg_type INPUT>
struct Mxfp4 {
  struct __align__(128) Stored {
    mg_mxfp4_chunk chunk;
    uint8_t row_scales[MG_SHELF_ROWS];
  };

  Thread thread;
  uint32_t scales; // Of this thread's block.

  static MG_DEVICE void request(const mg_deal &deal, Request from, Stored &to) {
    const auto *header =
        (const mg_shelf_header *)(packed_expert(deal, from.shelf) +
                                  mg_div(from.shelf.row, MG_SHELF_ROWS) * deal.weights.shelf_bytes);
    barrier_expect(from.barrier, sizeof to.chunk + sizeof to.row_scales);
    bulk_load(shared_address(&to.chunk), mg_chunks_of(header) + mg_div(from.k, MG_GROUP_K),
              sizeof to.chunk, from.barrier, from.policy);
    bulk_load(shared_address(to.row_scales), header, sizeof to.row_scales, from.barrier,
              evict_normal_policy());
  }

  MG_DEVICE Mxfp4(const mg_deal &, Shelf, Thread mine) : thread(mine) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &stored, int32_t k) {
    const auto &exponents = stored.chunk.exponents[thread.quad];
    const bool is_present = k + BLOCK_K * (int32_t)thread.in_quad < deal.gemm.k;
    const uint32_t both =
        mxfp4_scales(exponents[0][thread.in_quad] | exponents[1][thread.in_quad] << 16,
                     stored.row_scales[thread.row(0)] | stored.row_scales[thread.row(1)] << 16);
    scales = is_present ? both : 0;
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
        const uint2 pairs =
            decode_mxfp4(magnitudes >> 16 * i, signs << 4 * i, repeat_half(both, half));
        fragments[i][half] = convert_pair<MG_BF16, INPUT>(pairs.x);
        fragments[i][2 + half] = convert_pair<MG_BF16, INPUT>(pairs.y);
      }
    }
  }

  MG_DEVICE void decode_fours(const Stored &stored, int block, Fragment *fragments) const {
    const uint32_t both = from_quad(scales, block);
    uint32_t words[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const uint2 two = ((const uint2 *)stored.chunk.words[half][thread.id])[block / 2];
      words[half] = block % 2 ? two.y : two.x;
    }
    const Mxfp4Fours fours(words);
    place_fours(fragments, [&](int i) {
      const uint2 pairs =
          decode_mxfp4(fours.magnitudes[i], fours.signs[i], repeat_half(both, i % 2));
      return uint2{convert_pair<MG_BF16, INPUT>(pairs.x), convert_pair<MG_BF16, INPUT>(pairs.y)};
    });
  }

  static MG_DEVICE float row_scale(const mg_deal &, Shelf, int32_t) { return 1; }
};

// ---- E4M3 and INT8 ----

// Scales that change along k come with their step, and multiply the values in FP32.
template <mg_type TYPE, mg_type INPUT>
struct Bytes {
  struct __align__(1024) Stored {
    uint8_t rows[MG_SHELF_ROWS][MG_ROW_BYTES]; // Swizzled.
    // cp.async moves no less than a word, so these are the words that hold the blocks' scales. If
    // one holds them all, it is the first.
    uint32_t scales[STEP_BLOCKS][MG_SHELF_ROWS];
  };

  Thread thread;
  uint32_t places; // The low bytes of the addresses of its rows' scales, in each half.
  float scales[2]; // Of this thread's block.

  static MG_DEVICE void request(const mg_deal &, Request from, Stored &to) {
    barrier_expect(from.barrier, sizeof to.rows);
    tma_load(shared_address(&to), from.plain_weights, {from.k, from.shelf.row, from.shelf.expert},
             from.barrier, from.policy);
  }

  static MG_DEVICE const char *scale_at(const mg_deal &deal, Shelf shelf, int32_t row) {
    const mg_weights &weights = deal.weights;
    const int32_t block = mg_quotient(mg_min(shelf.row + row, deal.gemm.n - 1), weights.scale_rows);
    return (const char *)weights.scales.data +
           mg_scale_index(&weights.scales, shelf.expert, block, 0) * weights.scale_bytes;
  }

  // Bytes from a row's first scale to that of `col`.
  static MG_DEVICE int64_t scale_offset(const mg_deal &deal, int32_t col) {
    const mg_weights &weights = deal.weights;
    return mg_quotient(mg_min(col, deal.gemm.k - 1), weights.scale_cols) *
           weights.scales.group_stride * weights.scale_bytes;
  }

  // A lane copies those of two rows of each shelf.
  template <int SHELVES>
  struct ScaleCopier {
    const char *firsts[SHELVES][2];

    // Lane i has shelf i.
    MG_DEVICE ScaleCopier(const mg_deal &deal, Shelf mine) {
#pragma unroll
      for (int i = 0; i < 2 * SHELVES; i++)
        firsts[i / 2][i % 2] =
            scale_at(deal, {mine.expert, __shfl_sync(ALL_LANES, mine.row, i / 2)},
                     (int32_t)lane_id() + i % 2 * 32);
    }

    MG_DEVICE void copy(const mg_deal &deal, int32_t k, Stored (&to)[SHELVES]) const {
      const int32_t word_cols = deal.weights.step_in_word ? MG_GROUP_K : BLOCK_K;
#pragma unroll 1
      for (int32_t word = 0, end = word_cols; end <= MG_GROUP_K; word++, end += word_cols) {
        const int64_t offset = scale_offset(deal, k + end - 1);
#pragma unroll
        for (int i = 0; i < 2 * SHELVES; i++)
          copy_word_through(shared_address(&to[i / 2].scales[word][lane_id() + i % 2 * 32]),
                            firsts[i / 2][i % 2] + offset, deal.weights.scale_bytes);
      }
    }
  };

  MG_DEVICE Bytes(const mg_deal &deal, Shelf shelf, Thread mine)
      : thread(mine), places((uint8_t)(uintptr_t)scale_at(deal, shelf, thread.row(0)) |
                             (uint8_t)(uintptr_t)scale_at(deal, shelf, thread.row(1)) << 16) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &stored, int32_t k) {
    const mg_scales &all = deal.weights.scales;
    const auto offset = (uint32_t)scale_offset(deal, k + BLOCK_K * (int32_t)thread.in_quad);
    const uint32_t word = deal.weights.step_in_word ? 0 : thread.in_quad;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const uint32_t before = ((places >> 16 * half) + offset) % sizeof(uint32_t);
      const uint32_t bits = stored.scales[word][thread.row(half)] >> 8 * before;
      scales[half] = all.group_stride ? scale_of_bits(bits, all.grouping.type) : 1;
    }
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const float both[] = {from_quad(scales[0], block), from_quad(scales[1], block)};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const uint32_t chunk = (2 * block + i / 4) ^ thread.quad % 8;
      const uint8_t *row = stored.rows[thread.row(i % 2)];
      const uint32_t bytes =
          *(const uint16_t *)(row + (16 * chunk + i / 2 % 2 * 8 + 2 * thread.in_quad));
      fragments[i / 4][i % 4] =
          scale_pair(TYPE == MG_INT8 ? int8_pair_to_fp16(bytes, 0x4140) : e4m3_pair_to_fp16(bytes),
                     both[i % 2]);
    }
  }

  static MG_DEVICE uint4 read_fours(const Stored &stored, int block, Thread thread) {
    const uint32_t row = thread.id / 32 * 16 + thread.id % 16;
    const uint32_t chunk = 2 * block + thread.id / 16 % 2;
    return load_four_matrices((const uint4 *)stored.rows[row] + (chunk ^ row % 8));
  }

  MG_DEVICE void decode_fours(const Stored &stored, int block, Fragment *fragments) const {
    const float both[] = {from_quad(scales[0], block), from_quad(scales[1], block)};
    const uint4 four = read_fours(stored, block, thread);
    const Fragment bytes = {four.x, four.y, four.z, four.w};
    place_fours(fragments, [&](int i) {
      const uint2 pairs = bytes_to_fp16<TYPE>(bytes[i]);
      return uint2{scale_pair(pairs.x, both[i % 2]), scale_pair(pairs.y, both[i % 2])};
    });
  }

  static MG_DEVICE uint32_t scale_pair(uint32_t fp16, float scale) {
    const float2 two = unpack_pair<MG_FP16>(fp16);
    const float scaled[] = {two.x * scale, two.y * scale};
    return round_pair<INPUT>(scaled);
  }

  static MG_DEVICE float row_scale(const mg_deal &deal, Shelf shelf, int32_t row) {
    const mg_scales &all = deal.gemm.weight_scales;
    return all.group_stride
               ? 1
               : mg_scale_value(scale_at(deal, shelf, row - shelf.row), all.grouping.type, 0);
  }
};

template <mg_type WEIGHTS, mg_type INPUT>
using FormatOf =
    std::conditional_t<WEIGHTS == MG_NVFP4, Nvfp4<INPUT>,
                       std::conditional_t<WEIGHTS == MG_INT4, Int4<INPUT>,
                                          std::conditional_t<WEIGHTS == MG_MXFP4, Mxfp4<INPUT>,
                                                             Bytes<WEIGHTS, INPUT>>>>;

#endif
