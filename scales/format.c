#include "scales/format.h"

#define PLAIN(name, format, inputs) {.type = (format), .input = (inputs)},
#define PACKED(name, format, packing, ...)                                                         \
  {.type = (format), .pack = mg_##packing##_pack, .unpack = mg_##packing##_unpack, __VA_ARGS__},
const mg_weight_format mg_weight_formats[] = {MG_PLAIN_FORMATS(PLAIN) MG_PACKED_FORMATS(PACKED)};
const int32_t mg_weight_format_count = sizeof mg_weight_formats / sizeof *mg_weight_formats;

const mg_weight_format *mg_format_of(mg_type type) {
  const mg_weight_format *format = mg_weight_formats;
  while (format->type != type)
    format++;
  return format;
}
