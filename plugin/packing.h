/* Packing and unpacking weights. */
#ifndef MG_PLUGIN_PACKING_H
#define MG_PLUGIN_PACKING_H

#include <moegemm.h>

moegemm_status mg_pack_weights(const moegemm_context *context, const moegemm_pack_args *args,
                               moegemm_error *error);
moegemm_status mg_unpack_weights(const moegemm_context *context, const moegemm_pack_args *args,
                                 moegemm_error *error);

#endif
