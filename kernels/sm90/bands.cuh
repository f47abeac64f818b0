// A tile's rows fall into up to three bands, each multiplied in its own form from the same stage:
//
//     band      rows          wgmma M    wgmma N       the two warp groups split
//     tall      128 or 256    64 tokens  128 weights   the tokens
//     half      64            64 tokens  64 weights    the weights
//     swapped   8, 16, ...    64 weights the tokens    the weights
//
// An atom is what one warp group multiplies with one run of wgmma along k.
#ifndef MG_KERNELS_SM90_BANDS_CUH
#define MG_KERNELS_SM90_BANDS_CUH

#include "kernels/cuda/wgmma.cuh"
#include "kernels/schedule/group_map.h"
#include "kernels/sm90/geometry.h"

enum class Form { TALL, HALF, SWAPPED };

// Atom INDEX of each warp group, in the band of ROWS rows that starts at tile row FIRST_ROW.
template <class K, Form FORM, int FIRST_ROW, int ROWS, int INDEX = 0>
struct Atom {
  static constexpr bool PRESENT = ROWS > 0;
  static constexpr bool SWAPPED = FORM == Form::SWAPPED;
  static constexpr int M = SWAPPED ? ROWS : MG_WGMMA_M;
  static constexpr int N = FORM == Form::TALL ? K::TILE_N : MG_WGMMA_M;
  static constexpr int VALUES = PRESENT ? M * N / MG_GROUP_THREADS : 0; // In each thread.
  // Where they lie among the thread's sums for the whole tile.
  static constexpr int FIRST_VALUE = FIRST_ROW * MG_WGMMA_M / MG_GROUP_THREADS + INDEX * VALUES;

  static MG_PORTABLE mg_placement placement(uint32_t group) {
    const int along_m = FORM == Form::TALL ? K::N_GROUPS : 1;
    return mg_place_group({{ROWS, M, along_m, MG_RAKED},
                           {K::TILE_N, N, K::N_GROUPS / along_m, MG_BLOCKED},
                           {K::GROUP, MG_WGMMA_K, K::K_GROUPS, K::K_DEALING}},
                          group);
  }

  static MG_DEVICE uint32_t row(uint32_t group) {
    const mg_walk m = placement(group).m;
    return FIRST_ROW + m.origin + INDEX * m.step;
  }

  static MG_DEVICE uint32_t col(uint32_t group) { return placement(group).n.origin; }

  // Within the atom, a thread's value `i` lies in column thread_col(thread) + value_col(i).
  static MG_DEVICE uint32_t thread_col(uint32_t thread) {
    return SWAPPED ? thread / 32 % MG_GROUP_WARPS * 16 + thread % 32 / 4 : thread % 4 * 2;
  }
  static MG_PORTABLE int value_col(int i) { return SWAPPED ? i / 2 % 2 * 8 : i / 4 * 8 + i % 2; }
};

// The atoms of one warp group in a tile of HEIGHT rows. Those that it lacks are not PRESENT.
template <class K, int HEIGHT>
struct Bands {
  static constexpr int SWAPPED_ROWS = mg_swapped_rows(HEIGHT, K::TALL);
  static constexpr int HALF_ROWS = (HEIGHT - SWAPPED_ROWS) % (2 * MG_WGMMA_M);
  static constexpr int TALL_ROWS = HEIGHT - SWAPPED_ROWS - HALF_ROWS;
  static_assert(!K::TALL || (K::N_GROUPS == 2 && TALL_ROWS <= 4 * MG_WGMMA_M));

  static constexpr int VALUES = HEIGHT * MG_WGMMA_M / MG_GROUP_THREADS;
  static constexpr bool TWO_TALL = TALL_ROWS > 2 * MG_WGMMA_M;

  // In the order in which they are started. Every tile has a Main atom.
  using Early = Atom<K, Form::TALL, 0, TWO_TALL ? TALL_ROWS : 0>;
  using Remainder = Atom<K, Form::SWAPPED, TALL_ROWS + HALF_ROWS, TALL_ROWS ? SWAPPED_ROWS : 0>;
  using Half = Atom<K, Form::HALF, TALL_ROWS, HALF_ROWS>;
  using Main =
      Atom<K, TALL_ROWS ? Form::TALL : Form::SWAPPED, 0, TALL_ROWS ? TALL_ROWS : HEIGHT, TWO_TALL>;
};

#endif
