/* Small files, read whole and replaced whole. */
#ifndef MG_MOE_FILES_H
#define MG_MOE_FILES_H

#include "moe/reason.h"

#include <stddef.h>

enum { MG_MAX_FILE_BYTES = 16 << 20 };

/* A file's bytes and a zero after them, in memory that the caller frees. */
typedef struct {
  char *data;
  size_t length;
} mg_text;

bool mg_read_file(const char *path, mg_text *text, mg_reason *why);

/* Makes `updated` from `current`, whose data is NULL if the file does not exist yet. */
typedef bool (*mg_update)(const mg_text *current, const void *context, mg_text *updated,
                          mg_reason *why);

/* Writers take turns through PATH.lock. A reader, or a writer that dies, leaves either the old file
 * or the new one. */
bool mg_update_file(const char *path, mg_update update, const void *context, mg_reason *why);

#endif
