#include "device/pool.h"

#include <stdlib.h>

void *pool_allocate(struct pool *pool, int64_t count, size_t size) {
  if (pool->count == POOL_CAPACITY)
    die("a pool holds at most %d buffers", POOL_CAPACITY);
  void *buffer = pool->device->allocate((count ? (size_t)count : 1) * size);
  pool->buffers[pool->count++] = buffer;
  return buffer;
}

void *pool_filled(struct pool *pool, int64_t count, size_t size, int byte) {
  void *buffer = pool_allocate(pool, count, size);
  pool->device->fill(buffer, byte, (size_t)count * size);
  return buffer;
}

void *pool_copy(struct pool *pool, const void *from, int64_t count, size_t size) {
  void *buffer = pool_allocate(pool, count, size);
  pool->device->copy(buffer, from, (size_t)count * size);
  return buffer;
}

void *pool_move(struct pool *pool, void *from, int64_t count, size_t size) {
  void *buffer = pool_copy(pool, from, count, size);
  free(from);
  return buffer;
}

void release_pool(struct pool *pool) {
  while (pool->count > 0)
    pool->device->release(pool->buffers[--pool->count]);
}
