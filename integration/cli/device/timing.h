#ifndef CLI_DEVICE_TIMING_H
#define CLI_DEVICE_TIMING_H

#include "device/device.h"

/* The method of every published figure. */
extern const struct timing_method FULL_TIMING;
/* A seventh of the work: enough to tell the fast from the slow. */
extern const struct timing_method QUICK_TIMING;

/* Lets the calls take turns, and sets us[call] to the median of its rounds. */
void time_calls(const struct device *device, const struct call *calls, int count,
                struct timing_method method, double *us);

/* What it costs the host to launch a call, outside any graph. */
double time_launch(const struct device *device, const struct call *call);

#endif
