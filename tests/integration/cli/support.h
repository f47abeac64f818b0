#ifndef TESTS_INTEGRATION_CLI_SUPPORT_H
#define TESTS_INTEGRATION_CLI_SUPPORT_H

#include <criterion/criterion.h>

#include "trial/trial.h"

/* A command line, without the program's name. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define EXPECT_IN(text, part) cr_expect(strstr(text, part) != NULL, "no \"%s\" in:\n%s", part, text)

/* ---- Formats ---- */

struct format_words {
  const char *weights, *input_group, *weight_block, *input_scales, *weight_scales;
  bool in_layers;
  const char *compute; /* Or NULL. With it, the two words for inputs are "-". */
};

/* The first three have their defaults. Those with quantized inputs come before the others. */
enum { PLAIN_FORMATS = 3, QUANTIZED_FORMATS = 19, FORMAT_COUNT = 29 };
extern const struct format_words FORMATS[FORMAT_COUNT];

#define INPUT_WORDS(format, option, field)                                                         \
  (format)->compute ? "--compute" : (option),                                                      \
      (format)->compute ? (format)->compute : (format)->field

/* They end a command line, and early for NVFP4, whose scales no option names. */
#define FORMAT_WORDS(format)                                                                       \
  "--weights", (format)->weights, "--weight-block", (format)->weight_block,                        \
      INPUT_WORDS(format, "--input-group", input_group),                                           \
      INPUT_WORDS(format, "--input-scales", input_scales),                                         \
      strcmp((format)->weights, "nvfp4") != 0 ? "--weight-scales" : NULL, (format)->weight_scales

/* A --k that is as far from aligned as the format allows. */
const char *ragged_k(const struct format_words *format);
/* The --input that a layer needs for the format's input scales. */
const char *layer_input(const struct format_words *format);

/* ---- The command as a process ---- */

struct outcome {
  int status;
  char out[1 << 16], err[1 << 14];
};

/* Runs $MOEGEMM_COMMAND, or else the `moegemm` beside this program. */
struct outcome run_moegemm(const char *const *words);

/* That, and ends the test unless it exits with `status`. */
struct outcome run_to_status(int status, const char *const *words);

/* Reads a stream from its start into a string, and closes it. */
void read_back(FILE *file, char *text, size_t capacity);

FILE *scratch_file(void);

/* Of TSV output. Row 0 is the first after the header. */
struct cell {
  char text[1024];
};
struct cell tsv_cell(const char *tsv, int row, const char *column);
double tsv_number(const char *tsv, int row, const char *column);
int tsv_rows(const char *tsv);
#define EXPECT_CELL(tsv, row, column, expected)                                                    \
  cr_expect(strcmp(tsv_cell(tsv, row, column).text, expected) == 0,                                \
            "row %d has no %s of \"%s\" in:\n%s", row, column, expected, tsv)

/* ---- The command's parts, in this process ---- */

struct fixture {
  struct options options;
  struct case_list list;
  struct host host;
  struct trial trial; /* Of the first case. */
};

/* Parses a command line, and reads its cases into `list`, which it frees first. */
bool load_words(const char *const *words, struct options *options, struct case_list *list,
                struct failure *failure);

void open_fixture(struct fixture *fixture, const char *const *words);
void close_fixture(struct fixture *fixture);

/* Runs a command on the fixture's host and cases. This process's own output is lost from then on.
 */
struct outcome run_in_process(const struct fixture *fixture,
                              bool (*command)(const struct host *, const struct case_list *));

bool has_usable_gpu(struct failure *failure);
void skip_without_gpu(void);

/* A fresh file with the given contents. The caller removes it. */
struct temporary {
  char path[256];
};
struct temporary temporary_file(const char *contents);
/* A case file of one layer: "hidden,intermediate,experts,top_k,tokens". */
struct temporary layer_file(const char *shape);

#endif
