/* The columns that each kind of case file needs. Others, such as `routing`, describe a case and are
 * not needed to run it. */
#ifndef CLI_CASES_SCHEMA_H
#define CLI_CASES_SCHEMA_H

#include "cases/cases.h"

enum { NO_FIELD = -1, NAME_FIELD = 0, MAX_FIELDS = 6 };

struct schema {
  enum case_kind kind;
  const char *const *fields;
  int count;
  const char *in_words;
  int list_field;  /* The one that is a list of counts. */
  int small_field; /* A number that is always under 1000, or NO_FIELD. */
  /* Adds a row's cases, without their names, from the text of each field. */
  bool (*parse)(const char *const *texts, struct case_list *list, struct failure *failure);
};

extern const struct schema SCHEMAS[LAYER_CASES + 1];

#endif
