/* For property tests, whose millions of checks would be too slow as Criterion's assertions. */
#ifndef MG_TESTS_PROPERTY_H
#define MG_TESTS_PROPERTY_H

#include "tests/support/random.h"

#include <criterion/criterion.h>

/* Needs a `seed` in scope, and names it on failure. */
#define HOLDS(condition)                                                                           \
  do {                                                                                             \
    if (!(condition))                                                                              \
      cr_assert_fail("seed %llu: %s", (unsigned long long)seed, #condition);                       \
  } while (0)

#define FOR_EACH_SEED(count) for (uint64_t seed = 0; seed < (count); seed++)

#endif
