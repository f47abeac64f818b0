/* Ends a test that found no GPU for itself. */
#ifndef MG_TESTS_SUPPORT_SKIP_H
#define MG_TESTS_SUPPORT_SKIP_H

#include <criterion/criterion.h>
#include <stdlib.h>

/* A card that is busy or full looks like none. Where one is promised, that must not pass. */
static inline void skip_for_lack_of_gpu(const char *cause) {
  cr_assert_null(getenv("MOEGEMM_TEST_NEEDS_GPU"), "%s", cause);
  cr_skip_test("%s", cause);
}

#endif
