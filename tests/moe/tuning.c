/* The tuning cache, through the vtable, on modelled devices. */
#include "tests/support/backend.h"
#include "tests/support/mutate.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FILE_BYTES = 1 << 16 };

/* No heuristic would choose these. */
static const char odd[] = "kernel=sm90_e4m3_n64_m64_x3,stages=5";
static const char odder[] = "kernel=sm90_e4m3_n64_m128_x2,stages=7";

static char folder[] = "/tmp/moegemm-tuning-XXXXXX";
static const char path[] = "cache.txt";

static void enter_folder(void) {
  cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static void leave_folder(void) {
  static const char *const names[] = {path, "cache.txt.lock", "cache.txt.new", "cache.txt.draft0",
                                      "link"};
  for (int i = 0; i < 5; i++)
    unlink(names[i]);
  rmdir(folder);
}

TestSuite(tuning, .init = enter_folder, .fini = leave_folder);

static moegemm_gemm_desc shape(int64_t n, int64_t rows, const char *config) {
  return (moegemm_gemm_desc){sizeof(moegemm_gemm_desc), 8, n, 1024, rows, .config = config};
}

static moegemm_status store(const char *card, const char *file, moegemm_gemm_desc desc,
                            moegemm_error *error) {
  const moegemm_context_desc modelled = {sizeof modelled, .modelled_device = card};
  moegemm_context *context = NULL;
  api()->create_context(&modelled, &context, NULL);
  const moegemm_status status = api()->store_tuning(context, file, &desc, 12.5, error);
  api()->destroy_context(context, NULL);
  return status;
}

/* The stages of the tuned choice, or 0 if the heuristics chose. */
static int32_t tuned_stages(const char *card, moegemm_gemm_desc desc) {
  moegemm_context *context = open_model(card, 0);
  api()->load_tuning(context, path, NULL);
  moegemm_config_info info = {.struct_size = sizeof info};
  EXPECT_OK(api()->rank_gemm_configs(context, &desc, 0, &info, NULL, &error));
  api()->destroy_context(context, NULL);
  cr_assert(info.legal);
  return info.tuned ? info.stages : 0;
}

static void expect_load_refused(const char *card, int32_t sm_limit, const char *words) {
  moegemm_context *context = open_model(card, sm_limit);
  EXPECT_REFUSAL(api()->load_tuning(context, path, &error), MOEGEMM_BAD_FILE, words);
  api()->destroy_context(context, NULL);
}

static size_t read_cache(char *text) {
  FILE *file = fopen(path, "rb");
  cr_assert_not_null(file);
  const size_t length = fread(text, 1, FILE_BYTES - 1, file);
  text[length] = '\0';
  cr_assert_eq(fclose(file), 0);
  return length;
}

static void write_cache(const char *text, size_t length) {
  FILE *file = fopen(path, "wb");
  cr_assert(file && fwrite(text, 1, length, file) == length && fclose(file) == 0);
}

Test(tuning, an_entry_serves_its_shape_and_nearby_batches) {
  EXPECT_OK(store("h100", path, shape(512, 1000, odd), &error));
  EXPECT_OK(store("h100", path, shape(512, 1600, odder), &error));
  cr_assert_eq(tuned_stages("h100", shape(512, 1000, NULL)), 5);
  cr_assert_eq(tuned_stages("h100", shape(512, 1200, NULL)), 5);
  cr_assert_eq(tuned_stages("h100", shape(512, 1400, NULL)), 7);
  cr_assert_eq(tuned_stages("h100", shape(512, 100, NULL)), 0);
  cr_assert_eq(tuned_stages("h100", shape(1024, 1000, NULL)), 0);
  cr_assert_eq(tuned_stages("h100", shape(512, 1000, "stages=6")), 0); /* Pins come first. */
  moegemm_gemm_desc invariant = shape(512, 1000, NULL);
  invariant.batch_invariant = 1;
  cr_assert_eq(tuned_stages("h100", invariant), 0);

  EXPECT_OK(store("h100", path, shape(512, 1000, odder), &error));
  cr_assert_eq(tuned_stages("h100", shape(512, 1000, NULL)), 7);
}

Test(tuning, an_entry_that_is_not_legal_for_a_nearby_batch_is_passed_over) {
  EXPECT_OK(store("h20", path, shape(512, 6000, odd), &error));
  cr_assert_eq(tuned_stages("h20", shape(512, 6000, NULL)), 5);
  cr_assert_eq(tuned_stages("h20", shape(512, 7000, NULL)), 0);
}

Test(tuning, devices_share_a_file_but_not_their_entries) {
  expect_load_refused("h100", 0, "No such file");
  EXPECT_OK(store("h100", path, shape(512, 1000, odd), &error));
  expect_load_refused("h200", 0, "no entry for this device");
  expect_load_refused("h100", 64, "no entry for this device");
  cr_assert_eq(symlink(path, "link"), 0);
  EXPECT_OK(store("h200", "link", shape(512, 1000, odder), &error));
  cr_assert_eq(tuned_stages("h100", shape(512, 1000, NULL)), 5);
  cr_assert_eq(tuned_stages("h200", shape(512, 1000, NULL)), 7);
}

Test(tuning, any_flipped_bit_or_cut_is_noticed) {
  static char text[FILE_BYTES];
  EXPECT_OK(store("h100", path, shape(512, 1000, odd), &error));
  const size_t length = read_cache(text);
  for (size_t at = 0; at < length; at++) {
    write_cache(text, at);
    expect_load_refused("h100", 0, "was not loaded");
    text[at] = (char)(text[at] ^ 1 << at % 8);
    write_cache(text, length);
    expect_load_refused("h100", 0, "was not loaded");
    text[at] = (char)(text[at] ^ 1 << at % 8);
  }
  cr_assert_eq(tuned_stages("h100", shape(512, 1000, NULL)), 0);
}

Test(tuning, other_files_are_never_overwritten) {
  static const char *const files[][2] = {{"my notes\n", "not a moegemm tuning cache"},
                                         {"moegemm-tuning 2\nnewer\n", "format version 2"},
                                         {"moegemm-tuning 1\nhalf a li", "damaged"}};
  static char text[FILE_BYTES];
  for (int i = 0; i < 3; i++) {
    write_cache(files[i][0], strlen(files[i][0]));
    expect_load_refused("h100", 0, files[i][1]);
    EXPECT_REFUSAL(store("h100", path, shape(512, 8, odd), &error), MOEGEMM_BAD_FILE, files[i][1]);
    read_cache(text);
    cr_assert_str_eq(text, files[i][0]);
  }
}

Test(tuning, a_file_past_16_mb_is_refused_by_its_size) {
  EXPECT_OK(store("h100", path, shape(512, 1000, odd), &error));
  cr_assert_eq(truncate(path, (16 << 20) + 1), 0);
  expect_load_refused("h100", 0, "at most 16777216 are allowed");
  EXPECT_REFUSAL(store("h100", path, shape(512, 8, odd), &error), MOEGEMM_BAD_FILE, "at most");
}

Test(tuning, a_write_that_is_cut_short_leaves_the_old_file) {
  EXPECT_OK(store("h100", path, shape(512, 1000, odd), &error));
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  cr_assert_neq(signal(SIGXFSZ, SIG_IGN), SIG_ERR);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max});
  const moegemm_status status = store("h100", path, shape(1024, 1000, odder), NULL);
  setrlimit(RLIMIT_FSIZE, &limit);
  cr_assert_eq(status, MOEGEMM_BAD_FILE);
  cr_assert_eq(tuned_stages("h100", shape(512, 1000, NULL)), 5);
}

Test(tuning, eight_writers_lose_nothing) {
  enum { WRITERS = 8, EACH = 10 };
  for (int64_t writer = 0; writer < WRITERS; writer++)
    if (fork() == 0) {
      moegemm_status status = MOEGEMM_OK;
      for (int64_t i = 1; i <= EACH && !status; i++)
        status = store("h100", path, shape(16 * (writer * EACH + i), 1000, odd), NULL);
      _exit(status);
    }
  for (int status = 0; wait(&status) > 0;)
    cr_assert_eq(status, 0);
  for (int64_t i = 1; i <= (int64_t)WRITERS * EACH; i++)
    cr_assert_eq(tuned_stages("h100", shape(16 * i, 1000, NULL)), 5);
}

/* Half of the files get a right checksum again, so that their entries are parsed. */
Test(tuning, fuzzed_files_are_refused_or_give_a_legal_choice) {
  enum { TRAILER_BYTES = 26 };
  static char good[FILE_BYTES];
  static char text[FILE_BYTES];
  EXPECT_OK(store("h100", path, shape(512, 1000, odd), &error));
  EXPECT_OK(store("h100", path, shape(1024, 30, odder), &error));
  const size_t good_length = read_cache(good);
  int32_t served = 0;
  for (uint64_t seed = 0; seed < 3000; seed++) {
    uint64_t state = seed;
    const bool sealed = seed % 2;
    memcpy(text, good, good_length);
    size_t length =
        mutate_text(text, good_length - (sealed ? TRAILER_BYTES : 0), FILE_BYTES / 2, &state);
    if (sealed)
      length += (size_t)snprintf(text + length, TRAILER_BYTES + 1, "checksum %016llx\n",
                                 (unsigned long long)XXH64(text, length, 0));
    write_cache(text, length);
    const bool tuned = tuned_stages("h100", shape(512, 1000, NULL));
    cr_assert(!tuned || sealed || (length == good_length && !memcmp(text, good, length)), "seed %d",
              (int)seed);
    served += tuned;
  }
  cr_assert_gt(served, 100);
}

Test(tuning, storing_leaves_the_files_beside_the_cache_alone) {
  static const char *const names[] = {"cache.txt.new", "cache.txt.draft0", "cache.txt.lock"};
  for (int i = 0; i < 3; i++) {
    FILE *file = fopen(names[i], "w");
    cr_assert(file && fputs("mine", file) >= 0 && fclose(file) == 0);
  }
  EXPECT_OK(store("h100", path, shape(512, 100, odd), &error));
  cr_assert_eq(tuned_stages("h100", shape(512, 100, NULL)), 5);
  for (int i = 0; i < 3; i++) {
    char text[8] = "";
    FILE *file = fopen(names[i], "r");
    cr_assert_not_null(file);
    const bool read = fgets(text, sizeof text, file);
    cr_assert(fclose(file) == 0 && read);
    cr_assert_str_eq(text, "mine");
  }
}
