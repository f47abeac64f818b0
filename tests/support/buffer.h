/* Host bytes, and their twin on a backend. Both have guard bands before and after. */
#ifndef MG_TESTS_BUFFER_H
#define MG_TESTS_BUFFER_H

#include "tests/support/backend.h"

enum { POISON = 0xFF }; /* A NaN in every format. */

typedef struct {
  moegemm_backend backend;
  void *host;
  void *twin;
  size_t bytes;
} buffer;

/* The host's bytes start as poison. */
buffer buffer_create(moegemm_backend backend, int64_t count, size_t element_bytes);
void buffer_destroy(buffer *b);

void buffer_upload(const buffer *b);
void buffer_check_guards(const buffer *b);
void buffer_download(const buffer *b); /* It checks the guard bands too. */

/* Of the host's bytes. The caller frees it. */
void *buffer_copy(const buffer *b);

#endif
