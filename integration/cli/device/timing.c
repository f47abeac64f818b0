#include "device/device.h"

#include <stdlib.h>

enum { LAUNCH_SAMPLES = 9 };

const struct timing_method FULL_TIMING = {.repeats = 10, .rounds = 7};
const struct timing_method QUICK_TIMING = {.repeats = 3, .rounds = 3};

static int by_value(const void *a, const void *b) {
  const double left = *(const double *)a, right = *(const double *)b;
  return (left > right) - (left < right);
}

/* Of an odd number of samples, which it sorts. */
static double median(double *samples, int count) {
  qsort(samples, (size_t)count, sizeof *samples, by_value);
  return samples[count / 2];
}

void time_calls(const struct device *device, const struct call *calls, int count,
                struct timing_method method) {
  const int64_t rounds = method.rounds;
  double *samples = allocate_array(count * rounds, sizeof *samples);
  device->time_rounds(calls, count, method, samples);
  for (int i = 0; i < count; i++)
    *calls[i].us = median(samples + i * rounds, method.rounds);
  free(samples);
}

double time_launch(const struct device *device, const struct call *call) {
  double samples[LAUNCH_SAMPLES];
  for (int i = 0; i < LAUNCH_SAMPLES; i++)
    samples[i] = wall_time_us(call);
  device->finish("the timed launches");
  return median(samples, LAUNCH_SAMPLES);
}
