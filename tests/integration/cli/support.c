#include "support.h"

#include "tests/support/skip.h"

#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORDS = 64 };

const struct format_words FORMATS[FORMAT_COUNT] = {
    {"fp8", "128", "128x128", "fp32", "fp32", true, NULL},
    {"mxfp4", "128", "1x32", "fp32", "e8m0", true, NULL},
    {"int8", "128", "128x128", "fp32", "fp32", true, NULL},
    {"fp8", "token", "channel", "fp32", "bf16", true, NULL},
    {"fp8", "tensor", "expert", "fp32", "fp32", true, NULL},
    {"fp8", "64", "128x128", "e8m0", "e8m0", true, NULL},
    {"fp8", "128", "128x128", "bf16", "e8m0", true, NULL},
    {"fp8", "32", "5x48", "fp32", "fp32", true, NULL},
    {"mxfp4", "token", "1x32", "e8m0", "e8m0", true, NULL},
    {"mxfp4", "tensor", "1x32", "bf16", "e8m0", true, NULL},
    {"mxfp4", "48", "1x32", "fp32", "e8m0", false, NULL},
    {"int8", "token", "channel", "fp32", "fp32", true, NULL},
    {"int8", "64", "expert", "bf16", "e8m0", true, NULL},
    {"int8", "tensor", "64x64", "fp32", "bf16", true, NULL},
    {"int8", "96", "7x64", "e8m0", "fp32", false, NULL},
    {"fp8", "128", "128x128", "fp32", "fp16", true, NULL},
    {"int8", "token", "channel", "fp32", "fp16", true, NULL},
    {"int4", "128", "1x128", "fp32", "bf16", true, NULL},
    {"int4", "token", "channel", "e8m0", "fp16", true, NULL},
    {"nvfp4", "-", "1x16", "-", "e4m3", true, "bf16"},
    {"int4", "-", "1x32", "-", "bf16", true, "bf16"},
    {"nvfp4", "-", "1x16", "-", "e4m3", true, "fp16"},
    {"uint4", "-", "1x128", "-", "fp16", true, "fp16"},
    {"mxfp8", "-", "1x32", "-", "e8m0", true, "bf16"},
    {"mxfp4", "-", "1x32", "-", "e8m0", true, "bf16"},
    {"fp8", "-", "128x128", "-", "fp32", true, "bf16"},
    {"int8", "-", "channel", "-", "fp32", true, "fp16"},
    {"uint4", "-", "channel", "-", "bf16", true, "bf16"},
    {"int4", "-", "1x64", "-", "fp16", true, "bf16"},
};

const char *ragged_k(const struct format_words *format) {
  return strchr(format->weights, '4') ? "224" : "203";
}

const char *layer_input(const struct format_words *format) {
  if (format->compute)
    return format->compute;
  if (strcmp(format->input_scales, "fp32") == 0)
    return "bf16";
  return strcmp(format->weights, "int8") == 0 ? "int8" : "e4m3";
}

static const char *command_path(void) {
  static char path[PATH_MAX + sizeof "moegemm"];
  const char *chosen = getenv("MOEGEMM_COMMAND");
  if (chosen)
    return chosen;
  const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX);
  char *slash = memrchr(path, '/', length > 0 ? (size_t)length : 0);
  if (!slash)
    die("cannot tell where the tests are; set MOEGEMM_COMMAND");
  memcpy(slash + 1, "moegemm", sizeof "moegemm");
  return path;
}

FILE *scratch_file(void) {
  FILE *file = tmpfile();
  if (!file)
    die("cannot make a temporary file");
  return file;
}

void read_back(FILE *file, char *text, size_t capacity) {
  if (fseek(file, 0, SEEK_SET))
    die("cannot read a temporary file");
  const size_t length = fread(text, 1, capacity - 1, file);
  text[length] = '\0';
  cr_expect(length < capacity - 1, "the output is longer than %zu bytes", capacity);
  fclose(file);
}

struct outcome run_moegemm(const char *const *words) {
  const char *argv[MAX_WORDS + 2] = {command_path()};
  for (int i = 0; i < MAX_WORDS && words[i]; i++)
    argv[i + 1] = words[i];
  FILE *out = scratch_file(), *err = scratch_file();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(err), STDERR_FILENO);
  pid_t child = 0;
  int status = 0;
  cr_assert_eq(posix_spawn(&child, argv[0], &actions, NULL, (char *const *)argv, environ), 0,
               "cannot run %s", argv[0]);
  cr_assert_eq(waitpid(child, &status, 0), child);
  cr_assert(WIFEXITED(status), "the command died of signal %d", WTERMSIG(status));
  posix_spawn_file_actions_destroy(&actions);

  struct outcome outcome = {.status = WEXITSTATUS(status)};
  read_back(out, outcome.out, sizeof outcome.out);
  read_back(err, outcome.err, sizeof outcome.err);
  return outcome;
}

struct outcome run_to_status(int status, const char *const *words) {
  const struct outcome outcome = run_moegemm(words);
  cr_assert_eq(outcome.status, status, "%s%s", outcome.out, outcome.err);
  return outcome;
}

static const char *skip_past(const char *text, char delimiter, int count) {
  for (int i = 0; i < count && *text; i++) {
    text = strchrnul(text, delimiter);
    text += *text != '\0';
  }
  return text;
}

static struct cell cell_at(const char *line, int position) {
  struct cell cell;
  const char *start = skip_past(line, '\t', position);
  const int length = start < strchrnul(line, '\n') ? (int)strcspn(start, "\t\n") : 0;
  snprintf(cell.text, sizeof cell.text, "%.*s", length, start);
  return cell;
}

struct cell tsv_cell(const char *tsv, int row, const char *column) {
  int position = 0;
  while (*cell_at(tsv, position).text && strcmp(cell_at(tsv, position).text, column) != 0)
    position++;
  cr_assert(*cell_at(tsv, position).text, "no column %s in:\n%s", column, tsv);
  return cell_at(skip_past(tsv, '\n', 1 + row), position);
}

double tsv_number(const char *tsv, int row, const char *column) {
  const struct cell cell = tsv_cell(tsv, row, column);
  char *end;
  const double number = strtod(cell.text, &end);
  cr_assert(end != cell.text && !*end, "%s is \"%s\" in:\n%s", column, cell.text, tsv);
  return number;
}

int tsv_rows(const char *tsv) {
  int lines = 0;
  for (; *tsv; tsv++)
    lines += *tsv == '\n';
  return lines - 1;
}

bool load_words(const char *const *words, struct options *options, struct case_list *list,
                struct failure *failure) {
  free_cases(list);
  return parse_options(words, options, failure) && load_cases(options, list, failure);
}

void open_fixture(struct fixture *fixture, const char *const *words) {
  struct failure failure;
  fixture->list = (struct case_list){0};
  if (!load_words(words, &fixture->options, &fixture->list, &failure) ||
      !open_host(&fixture->host, &fixture->options, &failure))
    die("%s", failure.text);
  cr_assert(open_trial(&fixture->trial, &fixture->host, &fixture->list, 0,
                       fixture->options.configs.texts, 1));
}

void close_fixture(struct fixture *fixture) {
  close_trial(&fixture->trial);
  close_host(&fixture->host);
  free_cases(&fixture->list);
}

struct outcome run_in_process(const struct fixture *fixture,
                              bool (*command)(const struct host *, const struct case_list *)) {
  FILE *out = scratch_file(), *err = scratch_file();
  dup2(fileno(out), STDOUT_FILENO);
  dup2(fileno(err), STDERR_FILENO);
  struct outcome outcome = {.status = !command(&fixture->host, &fixture->list)};
  read_back(out, outcome.out, sizeof outcome.out);
  read_back(err, outcome.err, sizeof outcome.err);
  return outcome;
}

bool has_usable_gpu(struct failure *failure) {
  const struct options options = {.backend = MOEGEMM_BACKEND_CUDA};
  const moegemm_gemm_desc probe = probe_problem();
  struct host host;
  moegemm_error error;
  bool usable = open_host(&host, &options, failure);
  if (usable && support_of_gemm(&host, &probe, &error) == UNSUPPORTED)
    usable = FAIL(failure, "%s", error.message);
  close_host(&host);
  return usable;
}

void skip_without_gpu(void) {
  struct failure failure;
  if (!has_usable_gpu(&failure))
    skip_for_lack_of_gpu(failure.text);
}

struct temporary temporary_file(const char *contents) {
  struct temporary file = {P_tmpdir "/moegemm-test-XXXXXX"};
  const int descriptor = mkstemp(file.path);
  cr_assert_geq(descriptor, 0);
  cr_assert_eq(write(descriptor, contents, strlen(contents)), (ssize_t)strlen(contents));
  close(descriptor);
  return file;
}

struct temporary layer_file(const char *shape) {
  char contents[256];
  snprintf(contents, sizeof contents, "name,hidden,intermediate,experts,top_k,tokens\none,%s\n",
           shape);
  return temporary_file(contents);
}
