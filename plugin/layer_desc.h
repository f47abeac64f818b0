/* Checks the description of a layer, and fills in its defaults. */
#ifndef MG_PLUGIN_LAYER_DESC_H
#define MG_PLUGIN_LAYER_DESC_H

#include "moe/strategy.h"

#include <moegemm.h>

typedef struct {
  mg_layer_problem problem;
  mg_layer blank; /* With the sizes, types and options of every run, and no buffer. */
  bool weight_before_w2;
} mg_layer_spec;

moegemm_status mg_check_layer_desc(const moegemm_layer_desc *desc, mg_layer_spec *spec,
                                   mg_layer_config *pins, moegemm_error *error);

#endif
