/* The choices of a layer, and their text in a tuning cache: "staged fuse=1 gather=0;W13;W2", where
 * the last two are configs of GEMMs. */
#ifndef MG_MOE_LAYER_CONFIG_H
#define MG_MOE_LAYER_CONFIG_H

#include "moe/config.h"

enum { MG_LAYER_CONFIG_TEXT_BYTES = 64 + 2 * MG_CONFIG_TEXT_BYTES };

/* As pins, any of them may be MG_UNPINNED. */
typedef struct {
  int32_t strategy; /* In mg_strategies. */
  int32_t fuse;     /* 0 or 1. */
  int32_t gather;
  mg_config w13;
  mg_config w2;
} mg_layer_config;

/* Of a strategy that launches no GEMM kernel. It fuses and gathers, and has empty configs. */
mg_layer_config mg_gemmless_config(int32_t strategy);

/* NULL and "" leave it MG_UNPINNED. */
bool mg_parse_strategy(const char *name, int32_t *strategy, mg_reason *why);

/* False unless `text`, which it cuts up, is whole and names only what this library has. */
bool mg_parse_layer_config(char *text, mg_layer_config *config);

void mg_format_layer_config(const mg_layer_config *config, char text[MG_LAYER_CONFIG_TEXT_BYTES]);

static inline bool mg_allows(int32_t pin, int32_t value) {
  return pin == MG_UNPINNED || pin == value;
}

bool mg_layer_obeys(const mg_layer_config *config, const mg_layer_config *pins);

#endif
