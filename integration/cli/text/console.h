/* Messages for the user. They all go to stderr, which leaves stdout to the results. */
#ifndef CLI_TEXT_CONSOLE_H
#define CLI_TEXT_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/cdefs.h>

__BEGIN_DECLS

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define LENGTH_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Why a function returned false. */
struct failure {
  char text[1024];
};

PRINTF_LIKE(2) void describe_failure(struct failure *failure, const char *format, ...);
#define FAIL(failure, ...) (describe_failure(failure, __VA_ARGS__), false)

PRINTF_LIKE(1) void note(const char *format, ...);

/* On a terminal, a line that lasts until the next output. Elsewhere, a line like any other. */
void show_progress(int index, int count, const char *name);
void clear_progress(void);

/* For what the command cannot go on from, such as a faulted GPU. */
PRINTF_LIKE(1) __attribute__((noreturn)) void die(const char *format, ...);

/* Zeroed host memory, to be freed with free(). Dies rather than return NULL. */
__attribute__((returns_nonnull)) void *allocate_array(int64_t count, size_t size);

__END_DECLS

#endif
