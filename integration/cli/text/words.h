/* The words and numbers of options, case files and reports. */
#ifndef CLI_TEXT_WORDS_H
#define CLI_TEXT_WORDS_H

#include <stdint.h>

#include "text/console.h"

/* A list of these ends with a NULL word, which CHOICES adds. */
struct choice {
  const char *word;
  int32_t value;
};

#define CHOICES(...) {__VA_ARGS__, {NULL, 0}}

struct range {
  int64_t least, most;
};

/* Ignores letter case, and takes spaces, hyphens and underscores for the same. */
bool same_word(const char *a, const char *b);

/* Removes the spaces around `text`, in place. */
char *trim(char *text);

/* Adds `joint`, unless the list is empty, and then the item. False if that was cut short. */
PRINTF_LIKE(4)
bool append_item(char *list, size_t capacity, const char *joint, const char *format, ...);

/* The first word that stands for `value`. */
const char *word_for(const struct choice *choices, int32_t value);

/* On failure, these name `what` was being read, its text and what is allowed. */
bool parse_choice(const char *what, const char *text, const struct choice *choices, int32_t *value,
                  struct failure *failure);
bool parse_integer(const char *what, const char *text, struct range range, int64_t *value,
                   struct failure *failure);

#endif
