#include "tests/support/neighbour.h"

#include "tests/support/backend.h"
#include "tests/support/gpu.h"
#include "tests/support/launch.h"
#include "tests/support/memory.h"

#if MG_CUDA
static sm_hold *hold;

static void *its_stream(void) {
  return backend_stream(MOEGEMM_BACKEND_CUDA, 1);
}

void neighbour_hold(double share) {
  moegemm_context_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->describe_context(shared_context(MOEGEMM_BACKEND_CUDA, 0), &info, &error));
  cr_assert_leq(info.sm_count, MOST_HELD_SMS);
  const int32_t sms = (int32_t)(share * info.sm_count);
  if (!hold)
    hold = backend_alloc_pinned(MOEGEMM_BACKEND_CUDA, sizeof *hold);
  *hold = (sm_hold){0};
  ON_GPU(launch_hold(hold, sms, its_stream()));
  for (int32_t sm = 0; sm < sms; sm++)
    while (!hold->started[sm])
      if (cudaStreamQuery(its_stream()) != cudaErrorNotReady)
        cr_assert_fail("the kernel that was to hold %d SMs has ended", sms);
}

bool neighbour_release(void) {
  const bool held = cudaStreamQuery(its_stream()) == cudaErrorNotReady;
  hold->released = 1;
  ON_GPU(cudaStreamSynchronize(its_stream()));
  return held;
}
#else
void neighbour_hold(double share) {
  cr_assert_fail("a build without CUDA cannot hold %g of the SMs", share);
}

bool neighbour_release(void) {
  return false;
}
#endif
