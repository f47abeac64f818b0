/* Checks a layer's activation, and fills in its defaults. */
#ifndef MG_PLUGIN_ACTIVATION_H
#define MG_PLUGIN_ACTIVATION_H

#include "kernels/activation.h"

#include <moegemm.h>

/* Sets all of `activation` but its width and its buffers. */
moegemm_status mg_check_activation(const moegemm_layer_desc *desc, mg_activation *activation,
                                   moegemm_error *error);

#endif
