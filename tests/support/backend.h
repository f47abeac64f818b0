/* The vtable, and memory on either backend, for tests that run on both. */
#ifndef MG_TESTS_BACKEND_H
#define MG_TESTS_BACKEND_H

#include <criterion/criterion.h>
#include <moegemm.h>
#include <string.h>

/* Defines cpu_SUITE/NAME and gpu_SUITE/NAME, whose body sees `backend`. */
#define BACKEND_TEST(suite, name)                                                                  \
  static void suite##_##name(moegemm_backend backend);                                             \
  Test(cpu_##suite, name) {                                                                        \
    suite##_##name(MOEGEMM_BACKEND_CPU);                                                           \
  }                                                                                                \
  Test(gpu_##suite, name, .init = need_gpu) {                                                      \
    suite##_##name(MOEGEMM_BACKEND_CUDA);                                                          \
  }                                                                                                \
  static void suite##_##name(moegemm_backend backend)

/* Each of these passes `&error` to `call`. */
#define EXPECT_OK(call)                                                                            \
  do {                                                                                             \
    moegemm_error error = {"unset"};                                                               \
    cr_assert_eq(call, MOEGEMM_OK, "%s", error.message);                                           \
    cr_assert_str_empty(error.message);                                                            \
  } while (0)

#define EXPECT_REFUSAL(call, status, words)                                                        \
  do {                                                                                             \
    moegemm_error error = {""};                                                                    \
    cr_assert_eq(call, status, "expected \"%s\", got \"%s\"", words, error.message);               \
    cr_assert(strstr(error.message, words), "expected \"%s\", got \"%s\"", words, error.message);  \
  } while (0)

const moegemm_api *api(void);

/* Skips the test unless there is a Hopper GPU. */
void need_gpu(void);

moegemm_context *open_context(moegemm_backend backend, int32_t sm_limit);
moegemm_context *open_model(const char *device, int32_t sm_limit);

void *backend_alloc(moegemm_backend backend, size_t bytes);
void backend_free(moegemm_backend backend, void *memory);

/* Between any two of host and backend memory. It waits for all work before and after. */
void backend_copy(moegemm_backend backend, void *to, const void *from, size_t bytes);

#endif
