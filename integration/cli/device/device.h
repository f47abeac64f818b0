/* What the command needs of a backend besides the library: memory, its own jobs, and a clock.
 * Work is done in the order in which it is asked for. A failure here ends the command. */
#ifndef CLI_DEVICE_DEVICE_H
#define CLI_DEVICE_DEVICE_H

#include "jobs/compare.h"
#include "jobs/generate.h"
#include "jobs/groups.h"
#include "reference/gemm.h"
#include "reference/layer.h"
#include "text/console.h"

__BEGIN_DECLS

/* Each has a name, a struct, and a function that does one item. */
#define FOR_EACH_JOB(X)                                                                            \
  X(find_maxima, generate_job, find_maximum_item)                                                  \
  X(find_scales, generate_job, find_scale_item)                                                    \
  X(quantize, generate_job, quantize_item)                                                         \
  X(dequantize, dequantize_job, dequantize_item)                                                   \
  X(multiply_fp64, fp64_job, fp64_item)                                                            \
  X(compare, compare_job, compare_item)                                                            \
  X(encode, encode_job, encode_item)                                                               \
  X(activate, activate_job, activate_item)                                                         \
  X(combine, combine_job, combine_item)                                                            \
  X(widen, widen_job, widen_item)                                                                  \
  X(slice, slice_job, slice_item)                                                                  \
  X(accumulate, accumulate_job, accumulate_item)

/* Something to time. It launches its work on the device's stream. */
struct call {
  void (*run)(const void *subject);
  const void *subject;
  double *us;
};

struct timing_method {
  int repeats; /* Calls in one CUDA graph. */
  int rounds;  /* Turns that each contender takes. */
};

struct device {
  void *stream;

  size_t (*available_bytes)(void);
  void *(*allocate)(size_t bytes);
  void (*release)(void *memory);
  void (*fill)(void *memory, int byte, size_t bytes);
  /* Between any of host and device memory. Host memory is done with when it returns. */
  void (*copy)(void *to, const void *from, size_t bytes);
  /* Waits for all work, and blames a fault on `activity`. */
  void (*finish)(const char *activity);
  /* Lets the calls take turns, and sets us[call * method.rounds + round]. */
  void (*time_rounds)(const struct call *calls, int count, struct timing_method method, double *us);

#define DECLARE_JOB(name, type, do_item) void (*(name))(const struct type *job, int64_t items);
  FOR_EACH_JOB(DECLARE_JOB)
};

const struct device *open_cpu_device(void);
/* The current GPU, or NULL if the command was built without CUDA. */
const struct device *open_cuda_device(void);

/* The time that one call keeps the host busy. */
double wall_time_us(const struct call *call);

/* ---- Medians of those times (timing.c) ---- */

/* The method of every published figure. */
extern const struct timing_method FULL_TIMING;
/* A seventh of the work: enough to tell the fast from the slow. */
extern const struct timing_method QUICK_TIMING;

/* Lets the calls take turns, and sets the `us` of each to the median of its rounds. */
void time_calls(const struct device *device, const struct call *calls, int count,
                struct timing_method method);

/* What it costs the host to launch a call, outside any graph. */
double time_launch(const struct device *device, const struct call *call);

__END_DECLS

#endif
