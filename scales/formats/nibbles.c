#include "scales/formats/nibbles.h"

#include "scales/formats/nibbles_packing.h"

void mg_nibbles_pack(const mg_packing *job) {
  for (int64_t item = 0; item < mg_nibble_items(job); item++)
    mg_pack_item(job, item);
}

bool mg_nibbles_unpack(const mg_packing *job) {
  bool packed = true;
  for (int64_t item = 0; item < mg_nibble_items(job); item++)
    packed &= mg_unpack_item(job, item);
  return packed;
}
