#include "moe/profile.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  mg_profile profile;
  double peak_gbps; /* From the memory's clock and width. With the SM count it tells cards apart. */
} known_card;

/* The H20's figures are its data sheet's, with the H100's share of the peak bandwidth. */
static const known_card known_cards[] = {
    {{"h100", "NVIDIA H100 80GB HBM3", 90, 132, 0, 3150, 1497, 1.75, 2.4}, 3352},
    {{"h200", "NVIDIA H200", 90, 132, 0, 4500, 1497, 1.75, 2.4}, 4814},
    {{"h20", "NVIDIA H20", 90, 78, 0, 3780, 285, 1.98, 2.4}, 4023},
};
enum { KNOWN_CARDS = sizeof known_cards / sizeof *known_cards };

static const double same_memory_tolerance = 0.03;

mg_profile mg_cpu_profile(void) {
  return (mg_profile){.name = "cpu", .device_name = "CPU"};
}

bool mg_named_profile(const char *name, mg_profile *profile) {
  for (int i = 0; i < KNOWN_CARDS; i++)
    if (strcmp(name, known_cards[i].profile.name) == 0) {
      *profile = known_cards[i].profile;
      return true;
    }
  return false;
}

/* What an SM's tensor cores do in a cycle, with dense FP8 operands and FP32 sums, by the data
 * sheets of data-centre cards. Each row holds from its compute capability on. */
static const struct {
  int32_t compute_capability;
  int32_t fp8_flop;
} tensor_cores[] = {{0, 0}, {89, 2048}, {90, 8192}, {100, 16384}, {120, 2048}};

/* The shares of its peaks that a card is taken to sustain, and its launch time. They are measured
 * on an H100, whose power limit holds the clock down. */
static const double memory_share = 0.94;
static const double tensor_share = 0.7;
static const double clock_share = 0.884;
static const double usual_launch_us = 2.4;

static int32_t fp8_flop_per_cycle(const mg_device *device) {
  size_t row = sizeof tensor_cores / sizeof *tensor_cores - 1;
  while (tensor_cores[row].compute_capability > device->compute_capability)
    row--;
  return tensor_cores[row].fp8_flop;
}

static mg_profile profile_of_attributes(const mg_device *device, double peak_gbps) {
  const double boost_ghz = device->clock_khz / 1e6;
  const double peak_tflops = fp8_flop_per_cycle(device) * boost_ghz * device->sm_count / 1e3;
  return (mg_profile){.name = "generic",
                      .compute_capability = device->compute_capability,
                      .sm_count = device->sm_count,
                      .memory_gbps = memory_share * peak_gbps,
                      .fp8_tflops = tensor_share * peak_tflops,
                      .clock_ghz = clock_share * boost_ghz,
                      .launch_us = usual_launch_us};
}

mg_profile mg_device_profile(const mg_device *device) {
  const double peak_gbps = 2e-6 * device->memory_clock_khz * device->memory_bus_bits / 8;
  mg_profile profile = profile_of_attributes(device, peak_gbps);
  for (const known_card *card = known_cards; card < known_cards + KNOWN_CARDS; card++) {
    if (device->compute_capability != card->profile.compute_capability ||
        device->sm_count != card->profile.sm_count)
      continue;
    if (fabs(peak_gbps / card->peak_gbps - 1) < same_memory_tolerance) {
      profile = card->profile;
      break;
    }
    /* No attribute tells slower tensor cores, such as an H20's with other memory. */
    profile.fp8_tflops = fmin(profile.fp8_tflops, card->profile.fp8_tflops);
  }
  (void)snprintf(profile.device_name, sizeof profile.device_name, "%s", device->name);
  return profile;
}
