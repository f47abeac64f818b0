/* The profiles of the cards that moegemm knows, and of any other. */
#ifndef MG_MOE_PROFILE_H
#define MG_MOE_PROFILE_H

#include "kernels/cuda/device.h"
#include "kernels/profile.h"

mg_profile mg_cpu_profile(void);

#define MG_PROFILE_NAMES "h100, h200, h20, a100, l40s, rtx4090, b200, rtx5090"

/* Returns false unless `name` is one of those. */
bool mg_named_profile(const char *name, mg_profile *profile);

/* The built-in profile that has the device's attributes, or else one made from them. */
mg_profile mg_device_profile(const mg_device *device);

#endif
