#include "support.h"
#include "text/report.h"

static struct options options;
static struct case_list list;
static struct failure failure;

static void free_list(void) {
  free_cases(&list);
}

TestSuite(options, .fini = free_list);

static bool load(const char *const *words) {
  return load_words(words, &options, &list, &failure);
}

Test(options, values_follow_a_space_or_an_equals_sign) {
  cr_assert(
      load(WORDS("bench", "--format=JSON", "--backend", "cpu", "--output", "fp16", "--sm-limit=7",
                 "--batch-invariant", "--config=a=1,b=2", "--config", "c=3")));
  cr_expect(options.command == BENCH && options.format == FORMAT_JSON);
  cr_expect(options.backend == MOEGEMM_BACKEND_CPU && options.output_type == MOEGEMM_TYPE_FP16);
  cr_expect(options.sm_limit == 7 && options.batch_invariant);
  cr_assert_eq(options.configs.count, 2);
  cr_expect_str_eq(options.configs.texts[0], "a=1,b=2");
  cr_expect_str_eq(options.configs.texts[1], "c=3");
}

Test(options, help_wins_wherever_it_stands) {
  cr_assert(parse_options(WORDS("bench", "--nonsense", "--help"), &options, &failure));
  cr_expect_eq(options.command, HELP);
}

Test(options, only_takes_names_lists_and_patterns) {
  cr_assert(load(WORDS("bench", "--only", "qwen30b-w2*, V4PRO-W2", "--only", "v4pro-w2")));
  cr_assert_eq(list.count, 3);
  cr_expect_str_eq(list.cases[0].name, "v4pro-w2");
  cr_expect_str_eq(list.cases[1].name, "qwen30b-w2");
  cr_expect_str_eq(list.cases[2].name, "qwen30b-w2-decode");
}

Test(options, layout_applies_to_every_case) {
  cr_assert(load(WORDS("validate", "--layout", "row-ids")));
  for (int i = 0; i < list.count; i++)
    cr_expect_eq(list.cases[i].gemm.layout, MOEGEMM_LAYOUT_ROW_IDS);
}

/* The busiest expert's rows, when 64 experts share `rows`. */
static int64_t busiest(const char *routing, const char *rows, const char *name) {
  cr_assert(
      load(WORDS("bench", "--n=32", "--k=48", "--experts=64", "--m", rows, "--routing", routing)));
  cr_expect_str_eq(list.cases[0].name, name);
  int64_t most = 0;
  for (int64_t expert = 0; expert < list.cases[0].gemm.experts; expert++)
    most = larger(most, list.cases[0].gemm.rows_per_expert[expert]);
  return most;
}

Test(options, routing_deals_every_row) {
  const char *name = "m64001-n32-k48-e64";
  cr_expect_eq(busiest("even", "64001", name), 1001);
  cr_expect_gt(busiest("random", "64001", name), 1001);
  cr_expect_lt(busiest("random", "64001", name), 1200);
  cr_expect_gt(busiest("skewed", "64001", name), 2000);
  cr_expect_gt(busiest("random", "999999999", "m999999999-n32-k48-e64"), 999999999 / 64);
}

Test(options, a_list_is_joined_and_tells_when_it_is_cut_short) {
  char text[8] = "";
  cr_expect(append_item(text, sizeof text, ", ", "%s", "ab"));
  cr_expect(append_item(text, sizeof text, ", ", "%d", 123));
  cr_expect_not(append_item(text, sizeof text, ", ", "%s", "c"));
  cr_expect_not(append_item(text, sizeof text, "", "%s", "c"));
  cr_expect_str_eq(text, "ab, 123");
}

Test(options, mistakes_are_named) {
  const struct {
    const char *const *words;
    const char *message;
  } mistakes[] = {
      {WORDS("bnech"), "the command is \"bnech\"; it must be info, bench"},
      {WORDS("bench", "fast"), "no option \"fast\""},
      {WORDS("bench", "--cases", "--only", "a"), "--cases needs a value"},
      {WORDS("bench", "--cases=a", "--cases=b"), "--cases is given twice"},
      {WORDS("bench", "--format", "xml"), "it must be table, tsv or json"},
      {WORDS("bench", "--sm-limit", "0"), "--sm-limit is \"0\""},
      {WORDS("bench", "--device", "h20"), "--device does not apply to bench"},
      {WORDS("explain", "--device=h20", "--backend=cpu"), "cannot go with --backend cpu"},
      {WORDS("tune", "--config=a=1", "--config=a=2"), "tune takes one --config"},
      {WORDS("bench", "--only", "v4pro-w2,v9"), "\"v9\" matches none"},
      {WORDS("bench", "--n=16", "--k=16", "--m=4"), "a shape needs"},
      {WORDS("bench", "--n=0", "--k=16", "--rows-per-expert=4"), "--n is \"0\""},
      {WORDS("bench", "--n=16", "--k=16", "--m=4", "--rows-per-expert=4"), "takes the place of"},
      {WORDS("bench", "--n=16", "--cases=a"), "not both"},
      {WORDS("bench", "--layers", "--model=v3"), "either --layers or --model"},
      {WORDS("bench", "--model=v5"), "it must be v4pro, v4flash"},
      {WORDS("bench", "--ep=8"), "need a --model"},
      {WORDS("bench", "--model=v4pro", "--ep=5"), "must divide the 384 experts of v4pro"},
      {WORDS("bench", "--model=gptoss", "--tp=8"), "2880, into multiples of 16"},
      {WORDS("bench", "--model=v3", "--tokens=1,0"), "entry 2 of --tokens is \"0\""},
      {WORDS("bench", "--model=v3", "--tokens="), "entry 1 of --tokens is \"\""},
      {WORDS("bench", "--model=v3", "--tokens=2,048"), "thousands marks"},
      {WORDS("bench", "--only=v4pro-1,v4pro-w2"), "\"v4pro-w2\" matches none of the 14 layer"},
      {WORDS("bench", "--form=masked"), "--form applies to layers"},
      {WORDS("bench", "--routing=even"), "--routing needs layers or a shape"},
      {WORDS("bench", "--layers", "--layout=masked"), "see --form"},
      {WORDS("bench", "--layers", "--alignment=64"), "--alignment applies to GEMMs"},
      {WORDS("bench", "--layers", "--config=split=1"), "\"split=1\"; a layer takes fuse="},
      {WORDS("bench", "--layers", "--config=fuse=2"), "fuse in --config is \"2\""},
      {WORDS("bench", "--weights=fp4"), "it must be fp8, mxfp4, int8, nvfp4, int4, uint4 or mxfp8"},
      {WORDS("bench", "--input-group=24"), "token, tensor or a multiple of 16"},
      {WORDS("bench", "--input-group=-1"), "--input-group is \"-1\""},
      {WORDS("bench", "--weight-block=128"), "channel, expert, or ROWSxCOLS"},
      {WORDS("bench", "--weight-block=0x128"), "--weight-block is \"0x128\""},
      {WORDS("bench", "--weight-block=128x8"), "COLS a multiple of 16"},
      {WORDS("bench", "--input-scales=fp16"), "it must be fp32, bf16 or e8m0"},
      {WORDS("bench", "--weights=mxfp4", "--weight-block=channel"),
       "is channel and --weight-scales e8m0, but mxfp4 always has 1x32"},
      {WORDS("bench", "--weights=mxfp4", "--weight-scales=bf16"),
       "bf16, but mxfp4 always has 1x32 with e8m0"},
      {WORDS("bench", "--weights=nvfp4", "--weight-block=1x32"), "always has 1x16 with e4m3"},
      {WORDS("bench", "--weights=int4", "--weight-block=1x16"), "int4 always has 1x32, 1x64"},
      {WORDS("bench", "--weights=int4", "--weight-block=1x256"), "int4 always has 1x32, 1x64"},
      {WORDS("bench", "--weights=int4", "--weight-block=expert"), "int4 always has 1x32, 1x64"},
      {WORDS("bench", "--weights=uint4", "--weight-scales=fp32"), "with bf16 or fp16"},
      {WORDS("bench", "--compute=fp32"), "it must be bf16 or fp16"},
      {WORDS("bench", "--compute=fp16", "--input-group=64"), "--input-group is for quantized"},
      {WORDS("bench", "--weights=uint4", "--input-scales=bf16"), "--input-scales is for quantized"},
      {WORDS("bench", "--model=muse", "--precision=quantized"),
       "nvfp4 weights are computed in bf16"},
      {WORDS("bench", "--layers", "--precision=unquantized", "--input=e4m3"),
       "--input is for quantized"},
      {WORDS("bench", "--layers", "--compute=fp16", "--input=bf16"), "are computed in fp16"},
      {WORDS("bench", "--weights=mxfp4", "--outliers=4", "--compute=fp16"), "cannot go with"},
      {WORDS("bench", "--outliers=4"), "--outliers needs --weights mxfp4"},
      {WORDS("bench", "--weights=mxfp4", "--outliers=1"), "--outliers is \"1\""},
      {WORDS("bench", "--weights=mxfp4", "--outliers=4", "--input-group=tensor"), "cannot go with"},
      {WORDS("bench", "--layers", "--input=int8"),
       "int8, but these fp8 weights are computed in e4m3"},
      {WORDS("bench", "--layers", "--weights=int8", "--input-scales=bf16"), "needs --input int8"},
  };
  for (int i = 0; i < LENGTH_OF(mistakes); i++) {
    cr_expect_not(load(mistakes[i].words), "%s", mistakes[i].message);
    EXPECT_IN(failure.text, mistakes[i].message);
  }
}
