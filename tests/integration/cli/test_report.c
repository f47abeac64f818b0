#include "support.h"
#include "text/report.h"

static const char *written(enum report_format format, int rows) {
  static char text[1024];
  struct report report = {.file = tmpfile(), .format = format};
  for (int row = 0; row < rows; row++) {
    put_text(&report, "name", 6, row ? "a\"\\b" : "one");
    put_integer(&report, "m", 3, row ? 7 : 128);
    put_figure(&report, "us", 6, row ? 0.01234 : 1020.04);
    put_formatted(&report, "error", DETAIL, "%.2e", row ? NAN : 0.00166);
    put_text(&report, "kernel", 20, row ? NULL : "fast");
    end_row(&report);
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
  struct report report = {.file = tmpfile(), .format = FORMAT_TSV};
  for (int i = 0; i < LENGTH_OF(names); i++) {
    put_text(&report, "name", 0, names[i]);
    put_integer(&report, "m", 0, -1);
    end_row(&report);
  }
  char text[1024];
  read_back(report.file, text, sizeof text);
  cr_expect_str_eq(text, "name\tm\n'=1+1\t-1\n'@SUM(A1)\t-1\n'+1\t-1\n'-\t-1\n' =1\t-1\n"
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
