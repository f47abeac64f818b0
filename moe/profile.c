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

/* An unknown card is taken to reach the same shares of its peaks as the H100. No attribute tells
 * the rate of the tensor cores, so one with the H20's SM count is taken to have its slower ones. */
static mg_profile scaled_profile(const mg_device *device, double peak_gbps) {
  const known_card *h100 = &known_cards[0];
  const known_card *h20 = &known_cards[KNOWN_CARDS - 1];
  const known_card *model = device->sm_count == h20->profile.sm_count ? h20 : h100;
  const double clock_ratio = device->clock_khz / 1.98e6; /* Both models boost to 1.98 GHz. */
  mg_profile profile = model->profile;
  profile.name = "generic";
  profile.compute_capability = device->compute_capability;
  profile.sm_count = device->sm_count;
  profile.memory_gbps *= peak_gbps / model->peak_gbps;
  profile.fp8_tflops *= clock_ratio * device->sm_count / model->profile.sm_count;
  profile.clock_ghz *= clock_ratio;
  return profile;
}

mg_profile mg_device_profile(const mg_device *device) {
  const double peak_gbps = 2e-6 * device->memory_clock_khz * device->memory_bus_bits / 8;
  mg_profile profile = scaled_profile(device, peak_gbps);
  for (const known_card *card = known_cards; card < known_cards + KNOWN_CARDS; card++)
    if (device->compute_capability == card->profile.compute_capability &&
        device->sm_count == card->profile.sm_count &&
        fabs(peak_gbps / card->peak_gbps - 1) < same_memory_tolerance)
      profile = card->profile;
  (void)snprintf(profile.device_name, sizeof profile.device_name, "%s", device->name);
  return profile;
}
