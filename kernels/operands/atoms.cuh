// What the formats of weights share, in kernels on mma.sync.
//
// An atom is 16 rows of an expert. A step is 128 along k, in four blocks of 32. A format has:
//
//     Values, Scales  a step of an atom, in shared memory
//     source          where an atom lies in global memory
//     Copier          a lane's part in starting the copies of a step from there
//     a constructor   for a step that has landed. What lies past the end of k is finite.
//     decode          a block's fragments: two for 16-bit inputs, and one for 8
//     GROUP           the sums of so many along k are multiplied by `scales`, unless it is 0
//     scales          of a quad's two rows. Each of its lanes has those of one block.
//     row_scales      what is left to multiply those rows' sums by, given the atom's first row
//                     less half of n
#ifndef MG_KERNELS_OPERANDS_ATOMS_CUH
#define MG_KERNELS_OPERANDS_ATOMS_CUH

#include "kernels/cuda/ampere.cuh"
#include "kernels/operands/weights.h"
#include "kernels/operands/words.cuh"

struct Lane {
  uint32_t id;
  uint32_t quad = id / 4;
  uint32_t in_quad = id % 4;
};

struct Atom {
  int32_t expert;
  int32_t row;

  MG_DEVICE int32_t shelf() const { return mg_div(row, MG_SHELF_ROWS); }
  MG_DEVICE uint32_t in_shelf() const { return (uint32_t)row % MG_SHELF_ROWS / MG_ATOM_ROWS; }
};

struct __align__(8) Source {
  const uint8_t *values;
  const uint8_t *scales;
  int32_t others; // Bytes from there to what else packed weights have for the atom.
};

MG_DEVICE const uint8_t *expert_of(const mg_weights &weights, Atom atom) {
  return weights.data + atom.expert * weights.expert_bytes;
}

// Puts a block's 16-bit values in order, from four neighbours of each row and four 16 further on.
// The inputs are read to match.
template <class Widen>
MG_DEVICE void place_fours(Fragment *fragments, Widen widen) {
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint2 pairs = widen(i);
    fragments[i / 2][i % 2] = pairs.x;
    fragments[i / 2][i % 2 + 2] = pairs.y;
  }
}

// Scales of any type. cp.async moves no less than a word, so each comes with the bytes before it.
template <int COUNT>
struct LooseScales {
  uint32_t words[COUNT];
  uint8_t shifts[COUNT];

  MG_DEVICE void copy(uint32_t i, const void *from, uint32_t bytes) {
    shifts[i] = (uint8_t)(8 * copy_word_through(shared_address(&words[i]), from, bytes));
  }

  MG_DEVICE float value(uint32_t i, mg_type type) const {
    return type == MG_FP32 ? __uint_as_float(words[i]) : scale_of_bits(words[i] >> shifts[i], type);
  }
};

#endif
