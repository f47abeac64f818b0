/* Where an expert's rows are. They have a place in the layout under test, and a place in the
 * references, which hold the owned rows alone. A row of a reference is called a slot. */
#ifndef REFERENCE_SEGMENT_H
#define REFERENCE_SEGMENT_H

#include <stdint.h>

enum { NO_SLOT = -1 }; /* Of a row that no expert owns. */

struct segment {
  int64_t expert;
  int64_t rows;
  int64_t first_row;
  int64_t first_slot;
};

#endif
