/* The vtable and its contexts, for tests that run on both backends. */
#ifndef MG_TESTS_BACKEND_H
#define MG_TESTS_BACKEND_H

#include <criterion/criterion.h>
#include <moegemm.h>
#include <stdbool.h>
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

/* If this variable names a modelled card before the first context opens, the GPU imitates that. */
#define IMITATED_CARD "MOEGEMM_TEST_CARD"

const moegemm_api *api(void);

bool is_hopper(moegemm_backend backend);
bool has_tensor_cores(moegemm_backend backend); /* That the library uses. */

/* These skip the test unless there is such a GPU. */
void need_gpu(void);
void need_ampere(void); /* Or a later one. */
void need_hopper(void);

moegemm_context *open_context(moegemm_backend backend, int32_t sm_limit);
moegemm_context *open_model(const char *device, int32_t sm_limit);

/* These last as long as the test. Unless the backend is a Hopper GPU, the second models one. */
const moegemm_context *shared_context(moegemm_backend backend, int32_t sm_limit);
const moegemm_context *hopper_context(moegemm_backend backend, int32_t sm_limit);

#endif
