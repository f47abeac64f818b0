/* A CUDA device, behind types that need no CUDA header. */
#ifndef MG_KERNELS_CUDA_DEVICE_H
#define MG_KERNELS_CUDA_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

enum { MG_SM_REGISTERS = 65536, MG_PDL_CAPABILITY = 90 };

/* What failed and why, as static strings. Both are NULL after success. */
typedef struct {
  const char *call;
  const char *cause;
} mg_cuda_result;

typedef struct {
  char name[128];
  int32_t ordinal;
  int32_t compute_capability;
  int32_t sm_count;
  int32_t clock_khz;
  int32_t memory_clock_khz;
  int32_t memory_bus_bits;
  int32_t shared_bytes; /* Of an SM. */
  void *context;        /* A CUcontext. */
} mg_device;

typedef enum { MG_MEMORY_USABLE, MG_MEMORY_OF_HOST, MG_MEMORY_OF_OTHER_DEVICE } mg_memory_kind;

/* Describes the calling thread's current device. */
mg_cuda_result mg_device_open(mg_device *device);

/* Makes `device` current. mg_device_leave restores what was current before. */
mg_cuda_result mg_device_enter(const mg_device *device);
void mg_device_leave(void);

mg_memory_kind mg_device_memory_kind(const mg_device *device, const void *pointer);

#endif
