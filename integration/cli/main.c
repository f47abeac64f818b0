#include <stdlib.h>

#include "commands/commands.h"

enum { EXIT_BAD_INPUT = 2 };

static bool run_command(const struct host *host, struct case_list *list) {
  const struct options *options = host->options;
  if (options->command == INFO)
    return run_info(host);
  if (options->command == EXPLAIN)
    return run_explain(host, list);

  if (!on_gpu(host) && !options->case_file && !options->has_shape) {
    note("the built-in cases are scaled down for the CPU; their times say nothing about a GPU");
    scale_down(list, has_4_bits(options->operands.weight_type) ? PACKED_K_STEP : DIMENSION_STEP);
  }
  if (options->command == BENCH)
    return run_bench(host, list);
  return options->command == VALIDATE ? run_validate(host, list) : run_tune(host, list);
}

static bool run_closing_cases(const struct host *host, struct case_list *list) {
  struct failure failure;
  free_cases(list);
  if (!load_closing_cases(host->options, list, &failure))
    die("%s", failure.text);
  if (list->count == 0)
    return true;
  putchar('\n');
  return run_command(host, list);
}

/* Cases are read first, so that a bad file is reported without waiting for a GPU to start. */
static int run_on_cases(struct options *options) {
  struct case_list list = {0};
  struct host host = {0};
  struct failure failure;
  const bool loaded = load_cases(options, &list, &failure);
  bool succeeded = loaded && open_host(&host, options, &failure);
  if (succeeded) {
    succeeded = run_command(&host, &list);
    succeeded &= run_closing_cases(&host, &list);
  } else {
    note("%s", failure.text);
  }
  close_host(&host);
  free_cases(&list);
  return !loaded ? EXIT_BAD_INPUT : succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
  struct options options;
  struct failure failure;
  if (!parse_options((const char *const *)argv + (argc > 0), &options, &failure)) {
    note("%s; see moegemm --help", failure.text);
    return EXIT_BAD_INPUT;
  }

  int status = EXIT_SUCCESS;
  if (options.command == HELP)
    print_help(stdout);
  else if (options.command == VERSION)
    printf("moegemm %s\n", open_library()->version);
  else
    status = run_on_cases(&options);

  if (fflush(stdout) != 0 || ferror(stdout))
    die("the results could not be written");
  return status;
}
