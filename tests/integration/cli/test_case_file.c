#include <stdlib.h>

#include "support.h"
#include "tests/support/mutate.h"

#define HEADER "name\tlayout\tn\tk\trouting\trows_per_expert\n"
#define LAYER_HEADER "name\thidden\tintermediate\texperts\ttop_k\ttokens\n"
#define CSV_HEADER "name,layout,n,k,routing,rows_per_expert\n"
#define SHORT_CSV_HEADER "name,layout,n,k,rows_per_expert\n"
#define LAYER_CSV_HEADER "name,hidden,intermediate,experts,top_k,tokens\n"

static struct case_list list;
static struct failure failure;

static void free_list(void) {
  free_cases(&list);
}

TestSuite(case_file, .fini = free_list);

static bool parse_bytes(const void *bytes, size_t size) {
  free_cases(&list);
  return parse_cases("sheet", bytes, size, &list, &failure);
}

static bool parse(const char *text) {
  return parse_bytes(text, strlen(text));
}

/* Every form below spells this one case. */
static void expect_the_case(const char *form) {
  const int64_t rows[] = {12, 0, 700};
  cr_assert_eq(list.count, 1, "%s", form);
  const struct gemm_case *gemm = &list.cases->gemm;
  cr_expect_str_eq(list.cases->name, "one", "%s", form);
  cr_expect(gemm->layout == MOEGEMM_LAYOUT_MASKED && gemm->n == 6144 && gemm->k == 128, "%s", form);
  cr_assert_eq(gemm->experts, 3, "%s", form);
  cr_expect_arr_eq(gemm->rows_per_expert, rows, sizeof rows, "%s", form);
}

Test(case_file, reads_what_spreadsheets_and_people_write) {
  static const char *const forms[] = {
      HEADER "one\tmasked\t6144\t128\trandom\t12,0,700\n",
      HEADER "one\tmasked\t6144\t128\t\t12, 0, 700",
      HEADER "one\tmasked\t6,144\t128.0\trandom\t12 0 700\t\t\n",
      HEADER "one\tmasked\t6\xc2\xa0"
             "144\t128,00\trandom\t\"12,0,\n700\"\n",
      HEADER "one\tmasked\t6144\t128\trandom\t12,0,700\n" HEADER,
      CSV_HEADER "one,masked,6144,128,random,\"12,0,700\"\n",
      CSV_HEADER "one,masked,6144,128,random,12,0,700,,\n",
      CSV_HEADER "one,masked,6.144E+03,1.2800e2,random,12;0;700\n",
      "name;layout;n;k;routing;rows_per_expert\r\none;masked;6.144;128;random;12,0,700\r\n",
      "\xef\xbb\xbf\"name\",\"layout\",\"n\",\"k\",\"rows_per_expert\"\r"
      "\"one\",\"masked\",\"6144\",\"128\",\"12,0,700\"\r",
      "sep=;\nOur \"best shapes; May;;;\n;;;;\n\nNAME; Layout; N; K; Rows per expert\n;;;;\n"
      " one ; MASKED ; 6144 ; 128 ; 12,0,700\n\n# retired;masked;1;1;1\n",
      "k,rows_per_expert,note,n,layout,name\n128,\"12,0,700\",\"a \"\"b\"\", c\",6144,masked,one\n",
      "name  layout  n     k    rows_per_expert\none   masked  6144  128  12,0,700\n",
  };
  for (int i = 0; i < LENGTH_OF(forms); i++) {
    cr_assert(parse(forms[i]), "%s\n%s", failure.text, forms[i]);
    expect_the_case(forms[i]);
  }
}

Test(case_file, the_header_tells_layers_from_gemms) {
  static const char *const forms[] = {
      LAYER_HEADER "one\t7168\t256\t48\t6\t2048\n",
      "Layers;;\r\n\r\nTokens;Top-K;Name;Experts;Hidden;Intermediate;k\r\n2.048;6,0;one;48;7 "
      "168;256;\r\n",
  };
  for (int i = 0; i < LENGTH_OF(forms); i++) {
    cr_assert(parse(forms[i]), "%s", failure.text);
    cr_assert(list.kind == LAYER_CASES && list.count == 1);
    const struct layer_case *layer = &list.cases->layer;
    cr_expect(layer->hidden == 7168 && layer->intermediate == 256 && layer->experts == 48);
    cr_expect(layer->ranks == 1 && layer->top_k == 6 && layer->tokens == 2048);
  }
  cr_assert(parse("hidden,intermediate,experts,top_k,tokens," CSV_HEADER
                  "1,1,1,1,1,one,masked,6144,128,,12,0,700\n"));
  cr_expect_eq(list.kind, GEMM_CASES);
  expect_the_case("a GEMM that tells of its layer");
}

Test(case_file, a_list_of_tokens_gives_a_case_for_each) {
  static const char *const forms[] = {
      LAYER_HEADER "a\t7168\t256\t48\t6\t1,128\n", LAYER_HEADER "a\t7168\t256\t48\t6\t1 128\n",
      LAYER_HEADER "a\t7,168\t256\t48\t6\t1, 128\n", LAYER_CSV_HEADER "a,7168,256,48,6,\"1,128\"\n",
      LAYER_CSV_HEADER "a,7168,256,48,6,1,128\n"};
  for (int i = 0; i < LENGTH_OF(forms); i++) {
    cr_assert(parse(forms[i]), "%s", failure.text);
    cr_assert_eq(list.count, 2, "%s", forms[i]);
    cr_expect_str_eq(list.cases[0].name, "a-1");
    cr_expect_str_eq(list.cases[1].name, "a-128");
    cr_expect(list.cases[0].layer.tokens == 1 && list.cases[1].layer.tokens == 128);
    cr_expect(list.cases[1].layer.hidden == 7168 && list.cases[1].layer.top_k == 6);
  }
}

Test(case_file, tokens_that_can_be_no_list_are_one_number) {
  cr_assert(parse(LAYER_HEADER "a\t16\t16\t8\t2\t2,048\nb\t16\t16\t8\t2\t2048,00\n"
                               "c\t16\t16\t8\t2\t2,048E+03\nd\t16\t16\t8\t2\t2 048\n"),
            "%s", failure.text);
  cr_assert_eq(list.count, 4);
  for (int i = 0; i < list.count; i++)
    cr_expect_eq(list.cases[i].layer.tokens, 2048);
}

Test(case_file, short_numbers_side_by_side_are_not_always_one) {
  cr_assert(parse(SHORT_CSV_HEADER "7,offsets,128,256,300,12,700\nb,offsets,16,128,\"1,2\"\n"),
            "%s", failure.text);
  const struct gemm_case *first = &list.cases[0].gemm, *second = &list.cases[1].gemm;
  cr_expect(first->n == 128 && first->k == 256 && total_rows(first) == 1012);
  cr_expect(second->n == 16 && second->k == 128 && second->experts == 2);
  cr_assert(parse(LAYER_CSV_HEADER "7,128,256,128,8,128,256\n"), "%s", failure.text);
  cr_expect(list.count == 2 && list.cases->layer.top_k == 8 && list.cases->layer.tokens == 128);
}

Test(case_file, a_row_of_sums_is_no_layer) {
  cr_expect_not(parse(LAYER_HEADER "one\t256\t128\t4\t2\t9\nTotal\t256\t128\t4\t2\t9\n"));
  EXPECT_IN(failure.text, "line 3: \"Total\" looks like a row of sums");
}

Test(case_file, a_row_of_sums_is_named_before_its_empty_cells) {
  cr_expect_not(parse(HEADER "one\tmasked\t16\t16\teven\t4\nTotal\t\t16\t16\n"));
  EXPECT_IN(failure.text, "line 3: \"Total\" looks like a row of sums");
}

Test(case_file, reads_utf16_in_both_byte_orders) {
  static const char text[] = HEADER "one\tmasked\t6144\t128\trandom\t12,0,700\r\n";
  for (size_t low = 0; low < 2; low++) {
    unsigned char bytes[2 * sizeof text] = {0xfe, 0xfe};
    bytes[low] = 0xff;
    for (size_t i = 0; text[i]; i++)
      bytes[2 + 2 * i + low] = (unsigned char)text[i];
    cr_assert(parse_bytes(bytes, sizeof bytes), "%s", failure.text);
    expect_the_case("UTF-16");
  }
}

Test(case_file, names_come_out_as_utf8) {
  cr_assert(parse(HEADER "caf\xe9\tmasked\t16\t16\t\t1\nth\xc3\xa9\tmasked\t16\t16\t\t1\n"));
  cr_expect_str_eq(list.cases[0].name, "caf\xc3\xa9");
  cr_expect_str_eq(list.cases[1].name, "th\xc3\xa9");
}

Test(case_file, a_bad_file_gets_its_line_and_cause) {
  static const char *const bad[][2] = {
      {"", "line 1: no header"},
      {"title\nname,layout,n,rows_per_expert\n", "line 2: the header has no column \"k\""},
      {"name,layout,n,k,n,rows_per_expert\n", "column \"n\" twice"},
      {HEADER "\n", "no case follows"},
      {HEADER "\r\n\r\na\tragged\t16\t16\t\t1\n", "line 4: layout is \"ragged\""},
      {HEADER "a\tmasked\t0\t16\t\t1\n", "line 2: n is \"0\"; it must be a whole number from 1"},
      {HEADER "a\tmasked\t16\t99999999999999999999\t\t1\n", "line 2: k is"},
      {HEADER "a\tmasked\t128.000\t16\t\t1\n", "n is \"128.000\""},
      {HEADER "a\tmasked\t4.00E+03\t16\t\t1\n", "n is \"4.00E+03\""},
      {HEADER "a\tmasked\t16\t16\n", "line 2: rows_per_expert is missing"},
      {HEADER "a\tmasked\t16\t16\t\t1,-2\n", "of expert 1 is \"-2\""},
      {HEADER "a\tmasked\t16\t16\t\t1,,2\n", "of expert 1 is \"\""},
      {CSV_HEADER "a,masked,16,16,,1,,2\n", "of expert 1 is \"\""},
      {HEADER "a\tmasked\t16\t16\t\t7.4\n", "of expert 0 is \"7.4\""},
      {HEADER "a\tmasked\t16\t16\t\t1,024\n", "thousands marks"},
      {HEADER "a\tmasked\t16\t16\t\t1073741824,1\n", "adds up to 1073741825 rows"},
      {HEADER "a\tmasked\t16\t16\t\t\"1,2\nb\tmasked\t16\t16\t\t1\n", "line 2: a quote is opened"},
      {HEADER "a\tmasked\t16\t16\t\t\"1\"2\n", "text follows a closing quote"},
      {HEADER "a\tmasked\t16\t16\t\t1\na\tmasked\t16\t16\t\t1\n", "line 3: the name \"a\" is used"},
      {"rows_per_expert,name,layout,n,k\n1,2,a,masked,16,16\n", "line 2: there are more cells"},
      {"name,hidden,intermediate,experts,tokens\n", "the header has no column \"top_k\""},
      {LAYER_HEADER "a\t100\t16\t8\t2\t1\n", "line 2: hidden is \"100\"; it must be a multiple"},
      {LAYER_HEADER "a\t16\t16\t8\t2\t0\n", "line 2: tokens is \"0\""},
      {LAYER_HEADER "a\t16\t16\t8\t2.5\t1\n", "top_k is \"2.5\""},
      {LAYER_HEADER "a\t16\t16\t5000\t2\t1\n", "from 1 to 4096"},
      {LAYER_HEADER "a\t16\t16\t4\t6\t1\n", "top_k is 6, but a token has only 4 experts"},
      {LAYER_HEADER "a\t16\t16\t8\t2\n", "line 2: tokens is missing"},
      {LAYER_HEADER "a\t16\t16\t8\t2\t1,x\n", "line 2: entry 2 of tokens is \"x\""},
      {LAYER_HEADER "a\t16\t16\t8\t2\t1,000\n", "thousands marks"},
      {LAYER_HEADER "a\t16\t16\t8\t2\t1,2,048\n", "thousands marks"},
      {LAYER_HEADER "a\t7,168\t16\t8\t2\t8,192\n", "is a list or, like this row's sizes"},
      {LAYER_HEADER "a\t16\t2 048\t8\t2\t8 192\n", "is a list or, like this row's sizes"},
      {LAYER_HEADER "a-4\t16\t16\t8\t2\t4\na\t16\t16\t8\t2\t1,4\n", "\"a-4\" is used twice"},
      {LAYER_CSV_HEADER "a,16,384,2048,8,2,64\n", "\"16,384\" may be one number"},
      {SHORT_CSV_HEADER "a,offsets,4,096,7,168,12\n", "line 2: \"4,096\" may be one number"},
      {SHORT_CSV_HEADER "a,offsets,7,168,2048,12\n", "\"7,168\" may be one number"},
      {SHORT_CSV_HEADER "a,offsets,2048,14,336,12,5\n", "\"14,336\" may be one number"},
      {SHORT_CSV_HEADER "a,offsets,4,096,7168\n", "\"4,096\" may be one number"},
      {"name,layout,m,n,k,rows_per_expert\na,masked,12,288,64,64,5\n", "\"12,288\" may be one"},
      {"name layout n k rows_per_expert\na offsets 7 168 2048 12\n", "\"7 168\" may be one"},
  };
  for (int i = 0; i < LENGTH_OF(bad); i++) {
    cr_expect_not(parse(bad[i][0]), "%s", bad[i][0]);
    EXPECT_IN(failure.text, bad[i][1]);
  }
}

Test(case_file, a_workbook_is_refused_as_not_text) {
  cr_expect_not(parse_bytes("PK\3\4\0\0", 6));
  EXPECT_IN(failure.text, "save the sheet as CSV");
}

/* `start`, and then each number below `count` with `suffix` after it. */
static bool parse_repeated(const char *start, const char *suffix, int count) {
  char *text;
  size_t size;
  FILE *file = open_memstream(&text, &size);
  fputs(start, file);
  for (int i = 0; i < count; i++)
    fprintf(file, "%d%s", i, suffix);
  fclose(file);
  const bool parsed = parse(text);
  free(text);
  return parsed;
}

Test(case_file, oversized_input_is_refused, .timeout = 20) {
  cr_expect_not(parse_repeated(HEADER "a\tmasked\t16\t16\t\t", ",", MOEGEMM_MAX_EXPERTS + 1));
  EXPECT_IN(failure.text, "line 2: rows_per_expert lists 65537 experts");
  cr_expect_not(parse_repeated(HEADER, "\tmasked\t16\t16\t\t1\n", MAX_CASES + 1));
  EXPECT_IN(failure.text, "line 10002: a file may hold at most 10000 cases");
  cr_expect_not(parse_repeated(LAYER_HEADER "a\t16\t16\t8\t2\t1", ",", MAX_CASES + 1));
  EXPECT_IN(failure.text, "line 2: tokens makes more than 10000 cases");
  cr_expect_not(read_case_file("/dev/zero", &list, &failure));
  EXPECT_IN(failure.text, "too large");
}

Test(case_file, an_unreadable_path_is_named) {
  cr_expect_not(read_case_file("/no/such/file", &list, &failure));
  EXPECT_IN(failure.text, "cannot open /no/such/file");
  cr_expect_not(read_case_file("/", &list, &failure));
  EXPECT_IN(failure.text, "cannot read /");
}

Test(case_file, the_built_in_cases_start_with_the_v4pro_problem) {
  cr_assert(read_builtin_cases(GEMM_CASES, &list, &failure), "%s", failure.text);
  cr_expect_eq(list.count, 23);
  const struct gemm_case *seed = &list.cases->gemm;
  cr_expect_str_eq(list.cases->name, "v4pro-w13-seed");
  cr_expect(total_rows(seed) == 12288 && seed->n == 6144 && seed->k == 7168 && seed->experts == 48);
}

Test(case_file, scaled_down_cases_are_legal_and_keep_some_work) {
  cr_assert(read_builtin_cases(GEMM_CASES, &list, &failure));
  scale_down(&list, MXFP4_GROUP);
  for (int i = 0; i < list.count; i++) {
    const struct gemm_case *gemm = &list.cases[i].gemm;
    cr_expect(gemm->n % DIMENSION_STEP == 0 && gemm->k % MXFP4_GROUP == 0, "%s",
              list.cases[i].name);
    const int64_t multiply_adds = total_rows(gemm) * gemm->n * gemm->k;
    cr_expect(multiply_adds > 0 && multiply_adds < 200000000, "%s", list.cases[i].name);
  }
}

static bool is_sound(const struct named_case *one) {
  const struct gemm_case *gemm = &one->gemm;
  const struct layer_case *layer = &one->layer;
  if (list.kind == LAYER_CASES)
    return layer->hidden > 0 && layer->intermediate > 0 && layer->top_k > 0 &&
           layer->top_k <= layer->experts && layer->tokens >= 0;
  bool sound = gemm->n > 0 && gemm->k > 0 && gemm->experts > 0;
  for (int64_t expert = 0; expert < gemm->experts; expert++)
    sound &= gemm->rows_per_expert[expert] >= 0;
  return sound;
}

Test(case_file, fuzzed_files_are_refused_with_a_reason_or_give_sound_cases) {
  static const char *const originals[] = {
      HEADER "one\tmasked\t6144\t128\trandom\t12,0,700\ntwo\toffsets\t16\t32\t\t5\n",
      "A title\r\n" CSV_HEADER "one,masked,6.144E+03,128,random,\"12,0,700\"\r\n",
      LAYER_HEADER "one\t7168\t3072\t48\t6\t128\n"};
  int accepted = 0;
  for (uint64_t seed = 0; seed < 20000; seed++) {
    static char text[1 << 14];
    uint64_t state = seed;
    const size_t length = mutate_text(
        text, (size_t)snprintf(text, sizeof text, "%s", originals[seed % 3]), sizeof text, &state);
    failure = (struct failure){0};
    const bool parsed = parse_bytes(text, length);
    bool right = parsed ? list.count > 0 : strstr(failure.text, "sheet") != NULL;
    for (int i = 0; parsed && i < list.count; i++)
      right &= is_sound(&list.cases[i]);
    if (!right)
      cr_assert_fail("seed %d: %s", (int)seed, failure.text);
    accepted += parsed;
  }
  cr_assert_gt(accepted, 500);
}
