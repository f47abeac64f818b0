#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases/cases.h"

#define DIGITS "0123456789"

enum { LONGEST_NUMBER = 40 };
/* Models have no size below this, nor one of so many thousands. */
enum { LEAST_USUAL_SIZE = 64 };

/* "6144.0" and "6144,00", but not "128.000", whose zeros may be thousands. */
static void drop_zero_decimals(char *number) {
  char *mark = number + strlen(number);
  while (mark > number && mark[-1] == '0')
    mark--;
  const size_t zeros = strlen(mark);
  if (mark > number && strchr(".,", mark[-1]) && zeros > 0 && zeros != 3)
    mark[-1] = '\0';
}

/* "6,144", "6.144", "6 144" and "6'144". Only a whole number is allowed, so the mark cannot be a
 * decimal one, unless nothing but zeros follows it. */
static void drop_thousands_marks(char *number) {
  const size_t leading = strspn(number, DIGITS);
  const char mark = number[leading];
  if (leading == 0 || leading > 3 || !mark || !strchr(",. '", mark))
    return;
  if (strchr(".,", mark) && strcmp(number + leading + 1, "000") == 0)
    return;
  for (const char *group = number + leading; *group; group += 4)
    if (*group != mark || strspn(group + 1, DIGITS) != 3)
      return;
  for (char *group = number + leading; *group; group += 3)
    memmove(group, group + 1, strlen(group));
}

/* "6.144E+03", but not "6.14E+03", from which a digit has been rounded away. */
static void drop_exponent(char *number) {
  if (strspn(number, DIGITS) != 1 || !number[1] || !strchr(".,", number[1]))
    return;
  const size_t decimals = strspn(number + 2, DIGITS);
  char *exponent = number + 2 + decimals;
  if (tolower((unsigned char)*exponent) != 'e')
    return;
  char *end;
  const size_t places = strtoul(exponent + 1, &end, 10);
  if (*end || places > decimals || strspn(number + 2 + places, "0") != decimals - places)
    return;
  memmove(number + 1, number + 2, places);
  number[1 + places] = '\0';
}

bool may_be_split_number(const char *head, const char *tail) {
  const size_t digits = strspn(head, DIGITS);
  if (digits == 0 || digits > 3 || head[digits] || strspn(tail, DIGITS) != 3 || tail[3])
    return false;
  return *tail == '0' || strtol(head, NULL, 10) < LEAST_USUAL_SIZE;
}

bool parse_quantity(const char *what, const char *text, int64_t most, int64_t *value,
                    struct failure *failure) {
  char number[LONGEST_NUMBER + 1];
  const bool fits = snprintf(number, sizeof number, "%s", text) <= LONGEST_NUMBER;
  drop_exponent(number);
  drop_zero_decimals(number);
  drop_thousands_marks(number);
  return (fits && parse_integer(what, number, (struct range){1, most}, value, failure)) ||
         FAIL(failure,
              "%s is \"%.40s\"; it must be a whole number from 1 to %" PRId64 ", in plain digits",
              what, text, most);
}

/* Past the spaces after a count, and one comma or semicolon among them. */
static const char *next_count(const char *text) {
  text += strcspn(text, COUNT_SEPARATORS);
  text += strspn(text, " \t\n");
  text += *text == ',' || *text == ';';
  return text + strspn(text, " \t\n");
}

static bool parse_count(const char *what, const char *text, struct range range, int64_t *count,
                        struct failure *failure) {
  char number[LONGEST_NUMBER + 1];
  snprintf(number, sizeof number, "%.*s", (int)strcspn(text, COUNT_SEPARATORS), text);
  /* "1,024" would otherwise pass for two counts. */
  if (number[0] == '0' && isdigit((unsigned char)number[1]))
    return FAIL(failure, "%s is \"%s\"; write counts without leading zeros or thousands marks",
                what, number);
  return parse_integer(what, number, range, count, failure);
}

bool add_token_counts(const char *what, const char *text, const struct layer_case *layer,
                      struct case_list *list, struct failure *failure) {
  const int first = list->count;
  text += strspn(text, " \t\n");
  do {
    if (list->count == MAX_CASES)
      return FAIL(failure, "%s makes more than %d cases", what, MAX_CASES);
    char label[64];
    snprintf(label, sizeof label, "entry %d of %s", list->count - first + 1, what);
    struct layer_case *copy = &add_case(list)->layer;
    *copy = *layer;
    if (!parse_count(label, text, (struct range){1, MAX_TOKENS}, &copy->tokens, failure))
      return false;
    text = next_count(text);
  } while (*text);
  return true;
}

bool parse_rows_per_expert(const char *what, const char *text, struct gemm_case *gemm,
                           struct failure *failure) {
  text += strspn(text, " \t\n");
  int64_t experts = 0;
  for (const char *count = text; *count; count = next_count(count))
    experts++;
  if (experts < 1 || experts > MOEGEMM_MAX_EXPERTS)
    return FAIL(failure, "%s lists %" PRId64 " experts; it must list 1 to %d, as in \"12,0,7\"",
                what, experts, MOEGEMM_MAX_EXPERTS);

  gemm->experts = experts;
  gemm->rows_per_expert = allocate_array(experts, sizeof *gemm->rows_per_expert);
  for (int64_t expert = 0; expert < experts; expert++, text = next_count(text)) {
    const struct range range = {0, MOEGEMM_MAX_ROWS};
    char label[64];
    snprintf(label, sizeof label, "%s of expert %" PRId64, what, expert);
    if (!parse_count(label, text, range, &gemm->rows_per_expert[expert], failure))
      return false;
  }
  if (total_rows(gemm) > MOEGEMM_MAX_ROWS)
    return FAIL(failure, "%s adds up to %" PRId64 " rows; the most is %d", what, total_rows(gemm),
                MOEGEMM_MAX_ROWS);
  return true;
}
