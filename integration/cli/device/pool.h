/* Device buffers that are released together. */
#ifndef CLI_DEVICE_POOL_H
#define CLI_DEVICE_POOL_H

#include "device/device.h"

enum { POOL_CAPACITY = 32 };

struct pool {
  const struct device *device;
  void *buffers[POOL_CAPACITY];
  int count;
};

void *pool_allocate(struct pool *pool, int64_t count, size_t size);
void *pool_filled(struct pool *pool, int64_t count, size_t size, int byte);
void *pool_copy(struct pool *pool, const void *from, int64_t count, size_t size);
void *pool_move(struct pool *pool, void *from, int64_t count, size_t size); /* Frees `from`. */
void release_pool(struct pool *pool);

#endif
