/* The quantizer, called alone. */
#ifndef MG_PLUGIN_QUANTIZE_H
#define MG_PLUGIN_QUANTIZE_H

#include <moegemm.h>

moegemm_status mg_quantize(const moegemm_context *context, const moegemm_quantize_args *args,
                           moegemm_error *error);

#endif
