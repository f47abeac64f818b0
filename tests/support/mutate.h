/* Seeded damage to text, for fuzzing the readers of files. */
#ifndef MG_TESTS_MUTATE_H
#define MG_TESTS_MUTATE_H

#include "tests/support/random.h"

#include <string.h>

/* Replaces a few spans of `text`, which has room for `capacity` bytes, and returns its new length.
 */
static inline size_t mutate_text(char *text, size_t length, size_t capacity, uint64_t *state) {
  static const char *const pieces[] = {"",           "\t",
                                       "\n",         "\r",
                                       ",",          ";",
                                       "\"",         "=",
                                       " ",          "#",
                                       "-",          ".",
                                       "0",          "-1",
                                       "1e99",       "nan",
                                       "2147483648", "99999999999999999999",
                                       "\xff\xfe",   "\xef\xbb\xbf",
                                       "\xc2"};
  for (int32_t edits = random_int(state, 1, 4); edits > 0; edits--) {
    const size_t at = random_bits(state) % (length + 1);
    const size_t removed = (size_t)random_size(state, 24) % (length - at + 1);
    const char byte = (char)random_bits(state);
    const char *piece = pieces[random_bits(state) % (sizeof pieces / sizeof *pieces)];
    const size_t piece_length = byte % 4 ? strlen(piece) : 1;
    const size_t repeats = random_bits(state) % 16 ? 1 : (size_t)random_int(state, 2, 1500);
    const size_t added = piece_length * repeats;
    if (length - removed + added > capacity)
      continue;
    memmove(text + at + added, text + at + removed, length - at - removed);
    for (size_t i = 0; i < added; i++)
      text[at + i] = (byte % 4 ? piece : &byte)[i % piece_length];
    length += added - removed;
  }
  return length;
}

#endif
