// How each format of weights comes into shared memory, and from there into wgmma's operand A.
//
// A step is 128 along k, in four blocks of 32. A format has:
//
//     Stored         a step of a shelf, in shared memory
//     Source         where a shelf lies. It starts to `load` a step, which has so many `bytes`.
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

  // Whether its block of the step at `k` lies before the end.
  MG_DEVICE bool has_block(const mg_deal &deal, int32_t k) const {
    return BLOCK_K * (int32_t)in_quad < deal.gemm.k - k;
  }
};

MG_DEVICE const uint8_t *packed_expert(const mg_deal &deal, Shelf shelf) {
  return deal.gemm.weights + shelf.expert * deal.weights.expert_bytes;
}

// Past n, the last shelf stands in.
MG_DEVICE const uint8_t *packed_shelf(const mg_deal &deal, Shelf shelf) {
  return packed_expert(deal, shelf) +
         mg_div(mg_min(shelf.row, deal.gemm.n - 1), MG_SHELF_ROWS) * deal.weights.shelf_bytes;
}

// ---- NVFP4 and INT4 ----

template <class Record>
struct __align__(128) Nibbles {
  mg_nibble_block blocks[STEP_BLOCKS];
  Record records[STEP_BLOCKS]; // INT4's lie closer together than UINT4's.
};

struct NibbleSource {
  const uint8_t *shelf;

  // A step's bytes, and where in a shelf its records start.
  struct Step {
    uint32_t blocks;
    uint32_t records;
    uint32_t first_record;

    MG_DEVICE Step(const mg_deal &deal, int32_t k) {
      const int32_t end = mg_min(k + MG_GROUP_K, deal.gemm.k), shift = deal.weights.scale_shift;
      const int32_t record_bytes = mg_record_bytes(deal.gemm.weight_type);
      blocks = mg_blocks_bytes(end - k);
      records = (((end - 1) >> shift) + 1 - (k >> shift)) * record_bytes;
      first_record = mg_blocks_bytes(deal.gemm.k) + (k >> shift) * record_bytes;
    }
  };

  static MG_DEVICE NibbleSource of(const mg_deal &deal, Shelf shelf) {
    return {packed_shelf(deal, shelf) + sizeof(mg_expert_header)};
  }

  static MG_DEVICE uint32_t bytes(const mg_deal &deal, int32_t k) {
    const Step step(deal, k);
    return step.blocks + step.records;
  }

  template <class Record>
  MG_DEVICE void load(const mg_deal &deal, Request from, Nibbles<Record> &to) const {
    const Step step(deal, from.k);
    bulk_load(shared_address(to.blocks), shelf + (uint32_t)mg_blocks_bytes(from.k), step.blocks,
              from.barrier, from.policy);
    bulk_load(shared_address(to.records), shelf + step.first_record, step.records, from.barrier,
              from.policy);
  }
};

template <mg_type INPUT>
struct Nvfp4 {
  using Stored = Nibbles<mg_nvfp4_record>;

  struct Source : NibbleSource {
    static MG_DEVICE Source of(const mg_deal &deal, Shelf shelf) {
      prefetch_to_l2(packed_expert(deal, shelf)); // For row_scale.
      return {NibbleSource::of(deal, shelf)};
    }
  };

  Thread thread;
  uint2 scales; // Of this thread's block, by group.

  MG_DEVICE Nvfp4(const mg_deal &, Shelf, Thread mine) : thread(mine) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &stored, int32_t k) {
    scales = raise_nvfp4_scales(
        thread.has_block(deal, k)
            ? *(const uint32_t *)stored.records[thread.in_quad].scales[thread.quad]
            : 0);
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
  using Source = NibbleSource;

  Thread thread;
  bool has_zero_points;
  uint32_t record_offset; // These three are of this thread's block.
  uint32_t scales;
  uint32_t zero_points;

  MG_DEVICE Int4(const mg_deal &deal, Shelf, Thread mine)
      : thread(mine), has_zero_points(deal.gemm.weight_type == MG_UINT4),
        record_offset((BLOCK_K * thread.in_quad >> deal.weights.scale_shift) *
                      mg_record_bytes(has_zero_points ? MG_UINT4 : MG_INT4)) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &stored, int32_t k) {
    const auto &record = *(const mg_int4_record *)((const char *)stored.records + record_offset);
    scales = thread.has_block(deal, k) ? *(const uint32_t *)record.scales[thread.quad] : 0;
    zero_points = raise_zero_points<INPUT>(has_zero_points, record.zero_points[thread.quad]);
  }

  MG_DEVICE void decode(const Stored &stored, int block, Fragment *fragments) const {
    const uint32_t zeros = from_quad(zero_points, block);
    const uint2 words = *(const uint2 *)stored.blocks[block].words[thread.id];
    decode_int4<INPUT>(words.x, zeros, fragments[0]);
    decode_int4<INPUT>(words.y, zeros, fragments[1]);
    scale_fragments<INPUT>(fragments, from_quad(scales, block));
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

  struct Source {
    const mg_shelf_header *header;

    static MG_DEVICE Source of(const mg_deal &deal, Shelf shelf) {
      return {(const mg_shelf_header *)packed_shelf(deal, shelf)};
    }

    static MG_DEVICE uint32_t bytes(const mg_deal &, int32_t) {
      return sizeof Stored::chunk + sizeof Stored::row_scales;
    }

    MG_DEVICE void load(const mg_deal &, Request from, Stored &to) const {
      bulk_load(shared_address(&to.chunk), mg_chunks_of(header) + mg_div(from.k, MG_GROUP_K),
                sizeof to.chunk, from.barrier, from.policy);
      bulk_load(shared_address(to.row_scales), header, sizeof to.row_scales, from.barrier,
                evict_normal_policy());
    }
  };

  Thread thread;
  uint32_t scales; // Of this thread's block.

  MG_DEVICE Mxfp4(const mg_deal &, Shelf, Thread mine) : thread(mine) {}

  MG_DEVICE void open(const mg_deal &deal, const Stored &stored, int32_t k) {
    const auto &exponents = stored.chunk.exponents[thread.quad];
    const uint32_t both =
        mxfp4_scales(exponents[0][thread.in_quad] | exponents[1][thread.in_quad] << 16,
                     stored.row_scales[thread.row(0)] | stored.row_scales[thread.row(1)] << 16);
    scales = thread.has_block(deal, k) ? both : 0;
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

// In one piece. The compiler would keep each row's product in two registers.
MG_DEVICE const char *step_blocks(const char *from, uint32_t rows, uint64_t pitch) {
  asm("{ .reg .u64 wide; cvt.u64.u32 wide, %1; mad.lo.u64 %0, wide, %2, %0; }"
      : "+l"(from)
      : "r"(rows), "l"(pitch));
  return from;
}

// Scales that change along k come with their step, and multiply the values in FP32.
template <mg_type TYPE, mg_type INPUT>
struct Bytes {
  struct __align__(1024) Stored {
    uint8_t rows[MG_SHELF_ROWS][MG_ROW_BYTES]; // Swizzled.
    // cp.async moves no less than a word, so these are the words that hold the blocks' scales. If
    // one holds them all, it is the first.
    uint32_t scales[STEP_BLOCKS][MG_SHELF_ROWS];
  };

  struct Source {
    Shelf shelf;

    static MG_DEVICE Source of(const mg_deal &, Shelf shelf) { return {shelf}; }
    static MG_DEVICE uint32_t bytes(const mg_deal &, int32_t) { return sizeof Stored::rows; }

    MG_DEVICE void load(const mg_deal &, Request from, Stored &to) const {
      tma_load(shared_address(&to), from.plain_weights, {from.k, shelf.row, shelf.expert},
               from.barrier, from.policy);
    }
  };

  Thread thread;
  uint32_t places; // The low bytes of the addresses of its rows' scales, in each half.
  float scales[2]; // Of this thread's block.

  static MG_DEVICE int32_t block_of(const mg_deal &deal, int32_t row) {
    return mg_quotient(mg_min(row, deal.gemm.n - 1), deal.weights.scale_rows);
  }

  // The first of a block of rows.
  static MG_DEVICE const char *scales_of(const mg_deal &deal, int32_t expert, int32_t block) {
    const mg_weights &weights = deal.weights;
    return (const char *)weights.scales.data +
           mg_scale_index(&weights.scales, expert, block, 0) * weights.scale_bytes;
  }

  static MG_DEVICE const char *scale_at(const mg_deal &deal, Shelf shelf, int32_t row) {
    return scales_of(deal, shelf.expert, block_of(deal, shelf.row + row));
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
    const char *first;
    uint32_t blocks[2 * SHELVES];

    MG_DEVICE ScaleCopier(const mg_deal &deal, const Source (&sources)[SHELVES])
        : first(scales_of(deal, sources[0].shelf.expert, 0)) {
#pragma unroll
      for (int i = 0; i < 2 * SHELVES; i++)
        blocks[i] = block_of(deal, sources[i / 2].shelf.row + (int32_t)lane_id() + i % 2 * 32);
    }

    // Calls copy(to, from) for the word whose last scale is that of `col`.
    template <class Copy>
    MG_DEVICE void for_each_row(const mg_deal &deal, int32_t col, uint32_t to, Copy copy) const {
      const char *from = first + scale_offset(deal, col);
      const uint64_t pitch = deal.weights.scales.row_stride * deal.weights.scale_bytes;
#pragma unroll
      for (int i = 0; i < 2 * SHELVES; i++)
        copy(to + i / 2 * sizeof(Stored) + i % 2 * sizeof(uint32_t[32]),
             step_blocks(from, blocks[i], pitch));
    }

    MG_DEVICE void copy(const mg_deal &deal, int32_t k, Stored (&to)[SHELVES]) const {
      const int32_t word_cols = deal.weights.step_in_word ? MG_GROUP_K : BLOCK_K;
      const uint32_t bytes = deal.weights.scale_bytes;
      const int32_t end = deal.weights.scales.group_stride ? k + MG_GROUP_K : 0;
      uint32_t word = shared_address(&to[0].scales[0][lane_id()]);
#pragma unroll 1
      for (int32_t col = k + word_cols - 1; col < end; col += word_cols, word += sizeof *to->scales)
        if (bytes == sizeof(float))
          for_each_row(deal, col, word, [](uint32_t at, const char *from) {
            copy_float_if(true, at, (const float *)from);
          });
        else
          for_each_row(deal, col, word,
                       [=](uint32_t at, const char *from) { copy_word_through(at, from, bytes); });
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
