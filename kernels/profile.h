/* A device profile: all that plans know of a card. */
#ifndef MG_KERNELS_PROFILE_H
#define MG_KERNELS_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

enum { MG_RESERVED_SHARED_BYTES = 1024 };

typedef struct {
  const char *name;
  char device_name[128];
  int32_t compute_capability; /* 0 for the CPU. */
  int32_t sm_count;
  int32_t sm_limit;   /* 0 if there is none. */
  double memory_gbps; /* Sustained, reading. */
  double fp8_tflops;  /* Sustained, dense, on real data. 0 if the tensor cores have no FP8. */
  double clock_ghz;   /* While the tensor cores are not what draws the power. */
  double launch_us;
  int32_t
      shared_bytes;   /* Of an SM. Each CTA takes MG_RESERVED_SHARED_BYTES more than it asks for. */
  int32_t mma_flop;   /* What an SM does in a cycle on mma.sync, with 16 bits and FP32 sums. */
  bool evicts_longer; /* Its layers gain from evicting weights first for taller experts too. */
} mg_profile;

static inline int32_t mg_usable_sms(const mg_profile *profile) {
  const bool limited = profile->sm_limit && profile->sm_limit < profile->sm_count;
  return limited ? profile->sm_limit : profile->sm_count;
}

/* The CTAs that may run at once. Under a limit they would spread over the SMs that were to stay
 * free, so each counts as an SM. */
static inline int32_t mg_resident_ctas(const mg_profile *profile, int32_t ctas_per_sm) {
  const int32_t sms = mg_usable_sms(profile);
  return sms < profile->sm_count ? sms : sms * ctas_per_sm;
}

static inline double mg_cycles_to_us(const mg_profile *profile, double cycles) {
  return cycles / (profile->clock_ghz * 1e3);
}

#endif
