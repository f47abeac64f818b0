/* What the commands do when a kernel is wrong. The library's table is wrapped to make it so. */
#include <unistd.h>

#include "commands/commands.h"
#include "support.h"

static struct fixture fixture;
static moegemm_api faulty_api;
static struct temporary cache;

static moegemm_status run_and_spoil(const moegemm_plan *plan, const moegemm_gemm_args *args,
                                    moegemm_error *error) {
  const moegemm_status status = open_library()->run_gemm(plan, args, error);
  ((uint16_t *)args->output)[4 * 128 + 5] ^= 0x4000;
  return status;
}

static void set_up(void) {
  cache = temporary_file("");
  unlink(cache.path);
  open_fixture(&fixture, WORDS("tune", "--backend=cpu", "--format=tsv", "--n=128", "--k=64",
                               "--rows-per-expert=3,6", "--cache", cache.path));
  faulty_api = *fixture.host.api;
  faulty_api.run_gemm = run_and_spoil;
  fixture.host.api = &faulty_api;
}

static void tear_down(void) {
  close_fixture(&fixture);
}

TestSuite(faults, .init = set_up, .fini = tear_down);

Test(faults, validate_fails_and_names_the_place) {
  const struct outcome outcome = run_in_process(&fixture, run_validate);
  cr_expect_neq(outcome.status, 0);
  EXPECT_CELL(outcome.out, 0, "status", "WRONG");
  EXPECT_IN(outcome.err, "expert 1, row 1, column 5");
}

Test(faults, bench_gives_no_time) {
  const struct outcome outcome = run_in_process(&fixture, run_bench);
  cr_expect_neq(outcome.status, 0);
  EXPECT_CELL(outcome.out, 0, "us", "-");
}

Test(faults, tune_stores_nothing) {
  const struct outcome outcome = run_in_process(&fixture, run_tune);
  cr_expect_neq(outcome.status, 0);
  EXPECT_IN(outcome.err, "mismatch with FP64");
  cr_expect_neq(access(cache.path, F_OK), 0);
}
