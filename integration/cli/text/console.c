#include "text/console.h"

#include <err.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool progress_is_showing;

void describe_failure(struct failure *failure, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure->text, sizeof failure->text, format, arguments);
  va_end(arguments);
}

void clear_progress(void) {
  if (progress_is_showing)
    fputs("\r\033[K", stderr);
  progress_is_showing = false;
}

void note(const char *format, ...) {
  clear_progress();
  va_list arguments;
  va_start(arguments, format);
  vwarnx(format, arguments);
  va_end(arguments);
}

void show_progress(int index, int count, const char *name) {
  clear_progress();
  progress_is_showing = isatty(STDERR_FILENO);
  fprintf(stderr, "[%d/%d] %s%s", index + 1, count, name, progress_is_showing ? "" : "\n");
}

void die(const char *format, ...) {
  clear_progress();
  va_list arguments;
  va_start(arguments, format);
  verrx(EXIT_FAILURE, format, arguments);
}

void *allocate_array(int64_t count, size_t size) {
  void *memory = calloc(count ? (size_t)count : 1, size);
  if (!memory)
    die("out of host memory: %" PRId64 " elements of %zu bytes", count, size);
  return memory;
}
