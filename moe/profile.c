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
    {{"h100", "NVIDIA H100 80GB HBM3", 90, 132, 0, 3150, 1497, 1.75, 2.4, 228 << 10, 2560, false},
     3352},
    {{"h200", "NVIDIA H200", 90, 132, 0, 4500, 1497, 1.75, 2.4, 228 << 10, 2560, true}, 4814},
    {{"h20", "NVIDIA H20", 90, 78, 0, 3780, 285, 1.98, 2.4, 228 << 10, 1024, false}, 4023},
};
enum { KNOWN_CARDS = sizeof known_cards / sizeof *known_cards };

static const double same_memory_tolerance = 0.03;

mg_profile mg_cpu_profile(void) {
  return (mg_profile){.name = "cpu", .device_name = "CPU"};
}

/* Cards that are known only by their data sheets, as their drivers describe them. */
static const struct {
  const char *name;
  mg_device device;
} described_cards[] = {
    {"a100", {"NVIDIA A100-SXM4-80GB", 0, 80, 108, 1410000, 1593000, 5120, 164 << 10, NULL}},
    {"l40s", {"NVIDIA L40S", 0, 89, 142, 2520000, 9001000, 384, 100 << 10, NULL}},
    {"rtx4090", {"NVIDIA GeForce RTX 4090", 0, 89, 128, 2520000, 10501000, 384, 100 << 10, NULL}},
    {"b200", {"NVIDIA B200", 0, 100, 148, 1965000, 3996000, 7680, 228 << 10, NULL}},
    {"rtx5090", {"NVIDIA GeForce RTX 5090", 0, 120, 170, 2407000, 14001000, 512, 100 << 10, NULL}}};

bool mg_named_profile(const char *name, mg_profile *profile) {
  for (int i = 0; i < KNOWN_CARDS; i++)
    if (strcmp(name, known_cards[i].profile.name) == 0) {
      *profile = known_cards[i].profile;
      return true;
    }
  for (size_t i = 0; i < sizeof described_cards / sizeof *described_cards; i++)
    if (strcmp(name, described_cards[i].name) == 0) {
      *profile = mg_device_profile(&described_cards[i].device);
      profile->name = described_cards[i].name;
      return true;
    }
  return false;
}

/* What an SM's tensor cores do in a cycle, with dense operands and FP32 sums, by the data sheets of
 * data-centre cards. On sm_90 and sm_100, mma.sync reaches only a part of their rate. */
typedef struct {
  int32_t compute_capability; /* The row holds from this on. */
  int32_t fp8_flop;
  int32_t mma_flop;
} tensor_rates;

static const tensor_rates tensor_cores[] = {{0, 0, 0},        {80, 0, 2048},    {86, 0, 1024},
                                            {89, 2048, 1024}, {90, 8192, 2560}, {100, 16384, 2048},
                                            {120, 2048, 1024}};

/* The shares of its peaks that a card is taken to sustain, and its launch time. They are measured
 * on an H100, whose power limit holds the clock down. */
static const double memory_share = 0.94;
static const double tensor_share = 0.7;
static const double clock_share = 0.884;
static const double usual_launch_us = 2.4;

/* GeForce cards add in FP32 at half the rate. */
static tensor_rates rates_of(const mg_device *device) {
  const tensor_rates *row = &tensor_cores[sizeof tensor_cores / sizeof *tensor_cores - 1];
  while (row->compute_capability > device->compute_capability)
    row--;
  const int32_t slowness = strstr(device->name, "GeForce") ? 2 : 1;
  return (tensor_rates){row->compute_capability, row->fp8_flop / slowness,
                        row->mma_flop / slowness};
}

static mg_profile profile_of_attributes(const mg_device *device, double peak_gbps) {
  const double boost_ghz = device->clock_khz / 1e6;
  const double peak_tflops = rates_of(device).fp8_flop * boost_ghz * device->sm_count / 1e3;
  return (mg_profile){.name = "generic",
                      .compute_capability = device->compute_capability,
                      .sm_count = device->sm_count,
                      .memory_gbps = memory_share * peak_gbps,
                      .fp8_tflops = tensor_share * peak_tflops,
                      .clock_ghz = clock_share * boost_ghz,
                      .launch_us = usual_launch_us,
                      .shared_bytes = device->shared_bytes,
                      .mma_flop = rates_of(device).mma_flop};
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
