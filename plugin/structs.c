#include "plugin/structs.h"

#include "plugin/error.h"

#include <string.h>

/* Anything larger is a struct_size that was never set, and its tail is not ours to read. */
enum { MAX_STRUCT_BYTES = 4096 };

/* `last` stays the struct's last field in its first release, whatever is appended after it. */
#define DESCRIBE(type, last) {#type, sizeof(type), offsetof(type, last) + sizeof((type){0}.last)}

const mg_struct mg_context_desc_struct = DESCRIBE(moegemm_context_desc, modelled_device);
const mg_struct mg_context_info_struct = DESCRIBE(moegemm_context_info, launch_us);
const mg_struct mg_gemm_desc_struct = DESCRIBE(moegemm_gemm_desc, config);
const mg_struct mg_gemm_info_struct = DESCRIBE(moegemm_gemm_info, reserved);
const mg_struct mg_config_info_struct = DESCRIBE(moegemm_config_info, k_split);
const mg_struct mg_gemm_args_struct = DESCRIBE(moegemm_gemm_args, stream);
const mg_struct mg_quantize_args_struct = DESCRIBE(moegemm_quantize_args, stream);
const mg_struct mg_pack_args_struct = DESCRIBE(moegemm_pack_args, stream);
const mg_struct mg_layer_desc_struct = DESCRIBE(moegemm_layer_desc, w2_config);
const mg_struct mg_layer_info_struct = DESCRIBE(moegemm_layer_info, w2_config);
const mg_struct mg_layer_config_info_struct = DESCRIBE(moegemm_layer_config_info, tuned);
const mg_struct mg_layer_args_struct = DESCRIBE(moegemm_layer_args, stream);

static moegemm_status read_size(const mg_struct *type, const void *theirs, size_t *size,
                                moegemm_error *error) {
  if (!theirs)
    return mg_fail(error, MOEGEMM_INVALID, "the %s is NULL", type->name);
  memcpy(size, theirs, sizeof *size);
  if (*size < type->oldest_size || *size > MAX_STRUCT_BYTES)
    return mg_fail(error, MOEGEMM_INVALID, "%s.struct_size is %zu; set it to sizeof(%s), here %zu",
                   type->name, *size, type->name, type->size);
  return MOEGEMM_OK;
}

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

moegemm_status mg_read_struct(const mg_struct *type, const void *theirs, void *ours,
                              moegemm_error *error) {
  size_t size = 0;
  MG_TRY(read_size(type, theirs, &size, error));
  for (size_t at = type->size; at < size; at++)
    if (((const char *)theirs)[at])
      return mg_fail(error, MOEGEMM_UNSUPPORTED,
                     "%s.struct_size is %zu and byte %zu is not zero, but this library knows only "
                     "the first %zu: it is older than the caller's header",
                     type->name, size, at, type->size);
  memset(ours, 0, type->size);
  memcpy(ours, theirs, smaller(size, type->size));
  return MOEGEMM_OK;
}

moegemm_status mg_write_struct(const mg_struct *type, const void *ours, void *theirs,
                               moegemm_error *error) {
  size_t size = 0;
  MG_TRY(read_size(type, theirs, &size, error));
  memset(theirs, 0, size);
  memcpy(theirs, ours, smaller(size, type->size));
  memcpy(theirs, &size, sizeof size);
  return mg_succeed(error);
}
