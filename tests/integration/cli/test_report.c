#include "support.h"
#include "text/report.h"

static const struct column COLUMNS[] = {
    {"name", CELL_TEXT, 6, false},  {"m", CELL_INTEGER, 3, false},    {"us", CELL_FIGURE, 6, false},
    {"error", CELL_ERROR, 0, true}, {"kernel", CELL_TEXT, 20, false},
};

static const char *written(enum report_format format, int rows) {
  static char text[1024];
  struct report report = {
      .file = tmpfile(), .format = format, .columns = COLUMNS, .column_count = LENGTH_OF(COLUMNS)};
  begin_report(&report);
  for (int row = 0; row < rows; row++) {
    report_text(&report, row ? "a\"\\b" : "one");
    report_number(&report, row ? 7 : 128);
    report_number(&report, row ? 0.01234 : 1020.04);
    report_number(&report, row ? NAN : 0.00166);
    report_text(&report, row ? NULL : "fast");
  }
  end_report(&report);
  read_back(report.file, text, sizeof text);
  return text;
}

Test(report, a_table_is_aligned_and_leaves_out_details) {
  cr_expect_str_eq(written(FORMAT_TABLE, 2), "name      m      us  kernel\n"
                                             "one     128  1020.0  fast\n"
                                             "a\"\\b      7  0.0123  -\n");
}

Test(report, tsv_has_every_column) {
  cr_expect_str_eq(written(FORMAT_TSV, 2), "name\tm\tus\terror\tkernel\n"
                                           "one\t128\t1020.0\t1.66e-03\tfast\n"
                                           "\"a\"\"\\b\"\t7\t0.0123\t-\t-\n");
}

Test(report, tsv_keeps_text_from_becoming_a_formula_or_swallowing_rows) {
  static const char *const names[] = {"=1+1", "@SUM(A1)", "+1",     "-",
                                      "\t=1", "\"x",      "=\"a\"", "a=b"};
  struct report report = {
      .file = tmpfile(), .format = FORMAT_TSV, .columns = COLUMNS, .column_count = 2};
  for (int i = 0; i < LENGTH_OF(names); i++) {
    report_text(&report, names[i]);
    report_number(&report, -1);
  }
  char text[1024];
  read_back(report.file, text, sizeof text);
  cr_expect_str_eq(text, "'=1+1\t-1\n'@SUM(A1)\t-1\n'+1\t-1\n'-\t-1\n' =1\t-1\n"
                         "\"\"\"x\"\t-1\n\"'=\"\"a\"\"\"\t-1\na=b\t-1\n");
}

Test(report, json_escapes_text_and_has_null_for_what_is_missing) {
  cr_expect_str_eq(
      written(FORMAT_JSON, 2),
      "[\n"
      "  {\"name\": \"one\", \"m\": 128, \"us\": 1020.0, \"error\": 1.66e-03, "
      "\"kernel\": \"fast\"},\n"
      "  {\"name\": \"a\\\"\\\\b\", \"m\": 7, \"us\": 0.0123, \"error\": null, \"kernel\": null}\n"
      "]\n");
  cr_expect_str_eq(written(FORMAT_JSON, 0), "[\n]\n");
}
