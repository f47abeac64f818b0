/* Size-prefixed structs, copied between the caller's version and ours. */
#ifndef MG_PLUGIN_STRUCTS_H
#define MG_PLUGIN_STRUCTS_H

#include <moegemm.h>

typedef struct {
  const char *name;
  size_t size;        /* In this version. */
  size_t oldest_size; /* In the version that introduced it. */
} mg_struct;

extern const mg_struct mg_context_desc_struct, mg_context_info_struct, mg_gemm_desc_struct,
    mg_gemm_info_struct, mg_config_info_struct, mg_gemm_args_struct, mg_quantize_args_struct,
    mg_layer_desc_struct, mg_layer_info_struct, mg_layer_config_info_struct, mg_layer_args_struct,
    mg_pack_args_struct;

/* Fields that the caller's version lacks become zero. */
moegemm_status mg_read_struct(const mg_struct *type, const void *theirs, void *ours,
                              moegemm_error *error);

/* Keeps the caller's struct_size. Fields that our version lacks become zero. */
moegemm_status mg_write_struct(const mg_struct *type, const void *ours, void *theirs,
                               moegemm_error *error);

#endif
