/* Device profiles: all that the heuristics know of a card. */
#ifndef MG_MOE_PROFILE_H
#define MG_MOE_PROFILE_H

#include "kernels/cuda/device.h"

typedef struct {
  const char *name;
  char device_name[128];
  int32_t compute_capability; /* 0 for the CPU. */
  int32_t sm_count;
  int32_t sm_limit;   /* 0 if there is none. */
  double memory_gbps; /* Sustained, reading. */
  double fp8_tflops;  /* Sustained, dense, on real data. */
  double clock_ghz;   /* While the tensor cores are not what draws the power. */
  double launch_us;
} mg_profile;

mg_profile mg_cpu_profile(void);

/* Returns false unless `name` is "h100", "h200" or "h20". */
bool mg_named_profile(const char *name, mg_profile *profile);

/* The built-in profile that has the device's attributes, or else one made from them. */
mg_profile mg_device_profile(const mg_device *device);

int32_t mg_usable_sms(const mg_profile *profile);

#endif
