/* What the command needs of a backend besides the library: memory, its own jobs, and a clock.
 * Work is done in the order in which it is asked for. A failure here ends the command. */
#ifndef CLI_DEVICE_DEVICE_H
#define CLI_DEVICE_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct generate_job;
struct dequantize_job;
struct fp64_job;
struct compare_job;
struct bf16_job;
struct encode_job;
struct activate_job;
struct combine_job;
struct slice_job;
struct accumulate_job;

/* Something to time. It launches its work on the device's stream. */
struct call {
  void (*run)(const void *subject);
  const void *subject;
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

  void (*find_maxima)(const struct generate_job *job, int64_t items);
  void (*find_scales)(const struct generate_job *job, int64_t items);
  void (*quantize)(const struct generate_job *job, int64_t items);
  void (*dequantize)(const struct dequantize_job *job, int64_t items);
  void (*multiply_fp64)(const struct fp64_job *job, int64_t items);
  void (*compare)(const struct compare_job *job, int64_t items);
  void (*draw_bf16)(const struct bf16_job *job, int64_t items);
  void (*encode)(const struct encode_job *job, int64_t items);
  void (*activate)(const struct activate_job *job, int64_t items);
  void (*combine)(const struct combine_job *job, int64_t items);
  void (*slice)(const struct slice_job *job, int64_t items);
  void (*accumulate)(const struct accumulate_job *job, int64_t items);

  /* Lets the calls take turns, and sets us[call * method.rounds + round]. */
  void (*time_rounds)(const struct call *calls, int count, struct timing_method method, double *us);
};

const struct device *open_cpu_device(void);
/* The current GPU, or NULL if the command was built without CUDA. */
const struct device *open_cuda_device(void);

/* The time that one call keeps the host busy. */
double wall_time_us(const struct call *call);

#ifdef __cplusplus
}
#endif

#endif
