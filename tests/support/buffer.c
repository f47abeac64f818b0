#include "tests/support/buffer.h"

#include <stdlib.h>

enum { GUARD_BYTES = 1024 };

static char *with_guard(void *memory) {
  return (char *)memory - GUARD_BYTES;
}
static size_t guarded_bytes(const buffer *b) {
  return b->bytes + (size_t)2 * GUARD_BYTES;
}

buffer buffer_create(moegemm_backend backend, int64_t count, size_t element_bytes) {
  buffer b = {.backend = backend, .bytes = (size_t)count * element_bytes};
  b.host = (char *)backend_alloc(MOEGEMM_BACKEND_CPU, guarded_bytes(&b)) + GUARD_BYTES;
  b.twin = (char *)backend_alloc(backend, guarded_bytes(&b)) + GUARD_BYTES;
  memset(with_guard(b.host), POISON, guarded_bytes(&b));
  return b;
}

void buffer_destroy(buffer *b) {
  free(with_guard(b->host));
  backend_free(b->backend, with_guard(b->twin));
}

void buffer_upload(const buffer *b) {
  backend_copy(b->backend, with_guard(b->twin), with_guard(b->host), guarded_bytes(b));
}

void buffer_check_guards(const buffer *b) {
  uint8_t guards[2 * GUARD_BYTES];
  backend_copy(b->backend, guards, with_guard(b->twin), GUARD_BYTES);
  backend_copy(b->backend, guards + GUARD_BYTES, (char *)b->twin + b->bytes, GUARD_BYTES);
  for (size_t i = 0; i < sizeof guards; i++)
    if (guards[i] != POISON)
      cr_assert_fail("a guard band was written");
}

void buffer_download(const buffer *b) {
  backend_copy(b->backend, b->host, b->twin, b->bytes);
  buffer_check_guards(b);
}

void *buffer_copy(const buffer *b) {
  return memcpy(backend_alloc(MOEGEMM_BACKEND_CPU, b->bytes), b->host, b->bytes);
}
