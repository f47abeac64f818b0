/* A layer's --config, such as "fuse=1,gather=0,w13.kernel=NAME,w2.split=1". */
#ifndef CLI_LAYER_PINS_H
#define CLI_LAYER_PINS_H

#include <moegemm.h>

#include "text/console.h"

enum { GEMM_CONFIG_BYTES = 256 };

struct pins {
  moegemm_choice fuse, gather;
  char strategy[GEMM_CONFIG_BYTES];
  char w13[GEMM_CONFIG_BYTES], w2[GEMM_CONFIG_BYTES]; /* The library judges these. */
};

bool parse_pins(const char *text, struct pins *pins, struct failure *failure);
struct pins pins_of(const char *text); /* Of one that has been parsed before. */

/* The result points into `pins`. */
moegemm_layer_desc pinned(moegemm_layer_desc desc, const struct pins *pins);

struct config_text {
  char text[4 * GEMM_CONFIG_BYTES];
};

struct config_text spell_pins(const char *strategy, int fuse, int gather, const char *w13,
                              const char *w2);
/* The --config that pins exactly the plan of a query's or a candidate's info. */
#define spell_plan(info)                                                                           \
  spell_pins((info)->strategy, (info)->fuse, (info)->gather, (info)->w13_config, (info)->w2_config)
/* The kernel that a GEMM's config names. Empty if it names none. */
struct config_text kernel_in(const char *config);

#endif
