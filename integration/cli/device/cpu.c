#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "device/device.h"

enum { ALIGNMENT_BYTES = 256 }; /* As cudaMalloc gives. */

/* Half of the machine's memory. Linux grants more than it has, and kills the process later. */
static size_t available_bytes(void) {
  return (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static void *allocate(size_t bytes) {
  void *memory = aligned_alloc(ALIGNMENT_BYTES, (bytes / ALIGNMENT_BYTES + 1) * ALIGNMENT_BYTES);
  if (!memory)
    die("out of host memory: %zu bytes", bytes);
  return memory;
}

static void fill(void *memory, int byte, size_t bytes) {
  memset(memory, byte, bytes);
}

static void copy(void *to, const void *from, size_t bytes) {
  memcpy(to, from, bytes);
}

/* Work on the CPU is complete when its call returns. */
static void finish(const char *activity) {
  (void)activity;
}

#define DEFINE_LOOP(name, job_type, do_item)                                                       \
  static void name(const struct job_type *job, int64_t items) {                                    \
    for (int64_t item = 0; item < items; item++)                                                   \
      do_item(job, item);                                                                          \
  }
FOR_EACH_JOB(DEFINE_LOOP)

double wall_time_us(const struct call *call) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  call->run(call->subject);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3;
}

/* One call a round: there is no launch cost to spread over repeats. */
static void time_rounds(const struct call *calls, int count, struct timing_method method,
                        double *us) {
  for (int round = 0; round < method.rounds; round++)
    for (int i = 0; i < count; i++)
      us[i * method.rounds + round] = wall_time_us(&calls[i]);
}

const struct device *open_cpu_device(void) {
#define SET_JOB(name, job_type, do_item) .name = (name),
  static const struct device device = {.available_bytes = available_bytes,
                                       .allocate = allocate,
                                       .release = free,
                                       .fill = fill,
                                       .copy = copy,
                                       .finish = finish,
                                       .time_rounds = time_rounds,
                                       FOR_EACH_JOB(SET_JOB)};
  return &device;
}
