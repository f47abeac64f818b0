#include "moe/ranking.h"
#include "kernels/table.h"
#include "moe/profile.h"
#include "tests/support/property.h"

#include <math.h>
#include <string.h>

static mg_problem problem_of(mg_layout layout, int32_t experts, int32_t rows, int32_t n,
                             int32_t k) {
  return (mg_problem){
      .capacity = {NULL, layout, experts, layout == MG_MASKED ? 256 : rows, 1},
      .n = n,
      .k = k,
      .expected_rows = rows,
      .formats = {MG_E4M3, MG_E4M3, {MG_FP32, 1, MG_GROUP_K}, {MG_FP32, MG_BLOCK_N, MG_GROUP_K}},
      .output_type = MG_BF16};
}

static const mg_ranking *rank_on(const char *card, int32_t sm_limit, mg_problem problem,
                                 const char *pinned) {
  static mg_ranking ranking;
  mg_profile profile;
  mg_config pins;
  mg_reason why;
  cr_assert(mg_named_profile(card, &profile) && mg_parse_config(pinned, &pins, &why));
  profile.sm_limit = sm_limit;
  mg_rank(&problem, &profile, &pins, NULL, &ranking);
  return &ranking;
}

static int32_t most_legal_ctas(const char *card, mg_problem problem) {
  const mg_ranking *ranking = rank_on(card, 0, problem, NULL);
  int32_t most = 0;
  for (int32_t i = 0; i < ranking->count && !ranking->candidates[i].fault; i++)
    most = mg_max(most, ranking->candidates[i].launch.config.ctas);
  return most;
}

Test(heuristics, the_h20_runs_large_grouped_batches_on_at_most_2_ctas) {
  for (mg_layout layout = MG_OFFSETS; layout < MG_MASKED; layout++) {
    cr_assert_eq(most_legal_ctas("h20", problem_of(layout, 48, 6144, 6144, 7168)), 2);
    cr_assert_eq(most_legal_ctas("h20", problem_of(layout, 48, 12288, 6144, 7168)), 2);
  }
}

Test(heuristics, small_masked_and_ungrouped_problems_keep_3_ctas) {
  cr_assert_eq(most_legal_ctas("h20", problem_of(MG_OFFSETS, 48, 6143, 6144, 7168)), 3);
  cr_assert_eq(most_legal_ctas("h20", problem_of(MG_MASKED, 48, 12288, 6144, 7168)), 3);
  mg_problem problem = problem_of(MG_OFFSETS, 48, 12288, 6144, 7168);
  cr_assert_eq(most_legal_ctas("h100", problem), 3);
  problem.formats.input_scales.cols = MG_WHOLE;
  cr_assert_eq(most_legal_ctas("h20", problem), 3);
}

Test(heuristics, an_occupancy_over_the_register_budget_is_not_legal) {
  const mg_ranking *ranking = rank_on("h100", 0, problem_of(MG_MASKED, 8, 8, 512, 512),
                                      "kernel=sm90_e4m3_n128_m280,ctas=2");
  cr_assert_not_null(strstr(ranking->candidates[0].fault, "registers"));
}

static void check_candidate(uint64_t seed, const mg_problem *problem, int32_t sm_limit,
                            const mg_candidate *candidate) {
  const mg_config *config = &candidate->launch.config;
  const mg_kernel *kernel = &mg_kernels[config->kernel];
  HOLDS(isfinite(candidate->cost.total_us) && candidate->cost.total_us > 0);
  const int32_t registers = kernel->family == &mg_mma_family
                                ? 32 * config->warps * kernel->registers
                                : mg_kernel_cta_registers(kernel);
  HOLDS(config->ctas * registers <= MG_SM_REGISTERS);
  HOLDS(config->ctas <= kernel->ctas_per_sm && candidate->launch.workers > 0);
  HOLDS(!sm_limit || candidate->launch.workers * config->cluster <= sm_limit);
  HOLDS(candidate->workspace_bytes < 64000000);
  HOLDS(!problem->batch_invariant || (config->split == 1 && kernel->k_groups == 1));
}

Test(heuristics, every_problem_has_a_sound_ranking) {
  static const char *const cards[] = {"h100", "h200", "h20", "a100", "l40s", "b200", "rtx5090"};
  FOR_EACH_SEED (3000) {
    uint64_t state = seed;
    const int32_t experts = 1 << random_int(&state, 0, 16);
    const int32_t rows = 1 << random_int(&state, 0, 30);
    const int32_t n = 16 << random_int(&state, 0, 10);
    mg_problem problem = problem_of(seed % 4, experts, rows, n, 16 << random_int(&state, 0, 16));
    problem.batch_invariant = seed % 5 == 0;
    const int32_t sm_limit = random_size(&state, 77);
    const mg_ranking *ranking = rank_on(cards[seed % 7], sm_limit, problem, NULL);
    HOLDS(!ranking->candidates[0].fault);
    for (const mg_candidate *at = ranking->candidates; at < ranking->candidates + ranking->count;
         at++) {
      if (at->fault)
        continue;
      check_candidate(seed, &problem, sm_limit, at);
      HOLDS(at == ranking->candidates ||
            (!at[-1].fault && at[-1].cost.total_us <= at->cost.total_us));
    }
  }
}

static const char *chosen_family(const char *card, mg_problem problem, const char *pinned) {
  const mg_candidate *best = rank_on(card, 0, problem, pinned)->candidates;
  cr_assert_null(best->fault, "%s", best->fault);
  return mg_family_of(&best->launch.config)->name;
}

Test(heuristics, hopper_takes_the_mma_family_only_if_pinned) {
  mg_problem problem = problem_of(MG_OFFSETS, 64, 256, 1536, 4096);
  cr_assert_str_eq(chosen_family("h100", problem, NULL), "sm90");
  cr_assert_str_eq(chosen_family("h100", problem, "family=mma"), "mma");
  problem.formats.input = MG_BF16;
  problem.formats.input_scales = MG_NO_SCALES;
  cr_assert_str_eq(chosen_family("h100", problem, NULL), "dequant");
  problem.formats.weight_scales = (mg_grouping){MG_E8M0, 1, 32};
  cr_assert_str_eq(chosen_family("h100", problem, NULL), "dequant");
}

Test(heuristics, tiles_are_balanced_where_experts_are_tall_enough_to_differ) {
  for (int32_t k = 256; k <= 4096; k *= 16)
    for (int32_t rows = 1; rows <= 48; rows *= 48) {
      mg_problem problem = problem_of(MG_OFFSETS, 320, 320 * rows, 5120, k);
      problem.formats.input = MG_BF16;
      problem.formats.input_scales = MG_NO_SCALES;
      const mg_config *config = &rank_on("h100", 0, problem, NULL)->candidates[0].launch.config;
      cr_expect_eq(config->balance, rows > 1, "%d rows, and k of %d", rows, k);
    }
}

Test(heuristics, a_cta_is_alone_on_its_sm_only_where_tiles_are_few) {
  for (int32_t experts = 1; experts <= 256; experts *= 256) {
    const mg_problem problem = problem_of(MG_OFFSETS, experts, 24 * experts, 2048, 2688);
    const mg_ranking *ranking = rank_on("h200", 0, problem, "kernel=sm90_e4m3_n64_m128_x2");
    bool is_offered = false;
    for (int32_t i = 0; i < ranking->count; i++)
      is_offered |= ranking->candidates[i].launch.config.ctas == 1;
    cr_expect_eq(is_offered, experts == 1);
  }
}

Test(heuristics, fast_memory_gets_four_warp_groups_to_decode_many_short_mxfp4_tiles) {
  for (int32_t rows = 32; rows <= 256; rows += 32) {
    mg_problem problem = problem_of(MG_OFFSETS, 64, rows, 5120, 6144);
    problem.formats.weights = MG_MXFP4;
    const mg_config *config = &rank_on("h200", 0, problem, NULL)->candidates[0].launch.config;
    cr_expect_eq(config->ctas * mg_kernels[config->kernel].n_groups, 4, "%d rows", rows);
  }
}

Test(heuristics, other_cards_get_mma_kernels_that_fit_their_shared_memory) {
  static const struct {
    const char *name;
    int32_t shared_kb;
  } cards[] = {{"a100", 164}, {"l40s", 100}, {"rtx4090", 100}, {"b200", 228}, {"rtx5090", 100}};
  for (size_t i = 0; i < sizeof cards / sizeof *cards; i++)
    for (int32_t rows = 8; rows <= 32768; rows *= 8) {
      const mg_problem problem = problem_of(MG_OFFSETS, 64, rows, 1536, 4096);
      const mg_ranking *ranking = rank_on(cards[i].name, 0, problem, NULL);
      cr_assert_null(ranking->candidates[0].fault);
      for (int32_t j = 0; j < ranking->count && !ranking->candidates[j].fault; j++) {
        const mg_config *config = &ranking->candidates[j].launch.config;
        cr_assert_eq(mg_family_of(config), &mg_mma_family);
        cr_assert_lt(config->ctas * config->stages * mg_stage_of(config).bytes,
                     cards[i].shared_kb << 10);
      }
    }
}

static int32_t count_with_ctas(const mg_ranking *ranking, int32_t ctas) {
  int32_t count = 0;
  for (int32_t i = 0; i < ranking->count; i++)
    count += ranking->candidates[i].launch.config.ctas == ctas;
  return count;
}

Test(heuristics, short_tiles_are_also_ranked_on_a_lone_cta_with_more_stages) {
  const char *const kernel = "kernel=sm90_e4m3_n64_m128_x2";
  const mg_problem few = problem_of(MG_MASKED, 16, 2, 2048, 4096);
  const mg_ranking *ranking = rank_on("h100", 0, few, kernel);
  cr_assert(count_with_ctas(ranking, 1) > 0 && count_with_ctas(ranking, 2) > 0);

  rank_on("h100", 0, few, "kernel=sm90_e4m3_n64_m128_x2,ctas=1");
  const mg_config alone = ranking->candidates[0].launch.config;

  rank_on("h100", 0, few, "kernel=sm90_e4m3_n64_m128_x2,ctas=2");
  cr_assert_eq(count_with_ctas(ranking, 1), 0);
  cr_assert_lt(ranking->candidates[0].launch.config.stages, alone.stages);

  rank_on("h100", 0, problem_of(MG_MASKED, 4, 400, 2048, 4096), kernel);
  cr_assert_eq(count_with_ctas(ranking, 1), 0);
}

static bool ranks_a_trimmed_queue(mg_problem problem, const char *pinned) {
  const mg_ranking *ranking = rank_on("h100", 0, problem, pinned);
  for (int32_t i = 0; i < ranking->count; i++) {
    const mg_launch *launch = &ranking->candidates[i].launch;
    if (launch->config.trim && launch->config.queue)
      return launch->policy.trim && launch->policy.queue;
  }
  return false;
}

Test(heuristics, a_queue_is_trimmed_only_for_few_waves_of_8_bit_weights_unless_pinned) {
  const mg_problem many = problem_of(MG_OFFSETS, 50, 5000, 4096, 4096);
  cr_assert_not(ranks_a_trimmed_queue(many, NULL));
  cr_assert_not(ranks_a_trimmed_queue(many, "queue=1"));
  cr_assert(ranks_a_trimmed_queue(many, "trim=1"));

  const mg_problem many_of_one_row = problem_of(MG_MASKED, 200, 100, 4096, 4096);
  cr_assert_not(ranks_a_trimmed_queue(many_of_one_row, NULL));

  mg_problem few = problem_of(MG_OFFSETS, 5, 500, 4096, 4096);
  cr_assert(ranks_a_trimmed_queue(few, NULL));
  few.formats = (mg_formats){MG_E4M3, MG_MXFP4, {MG_FP32, 1, 128}, {MG_E8M0, 1, MG_WHOLE}};
  cr_assert_not(ranks_a_trimmed_queue(few, NULL));
  cr_assert_not(ranks_a_trimmed_queue(few, "queue=1"));
  cr_assert(ranks_a_trimmed_queue(few, "trim=1"));
}

static const char *best_kernel(const mg_profile *profile, mg_problem problem) {
  mg_ranking ranking;
  mg_config pins;
  mg_reason why;
  cr_assert(mg_parse_config(NULL, &pins, &why));
  mg_rank(&problem, profile, &pins, NULL, &ranking);
  cr_assert_null(ranking.candidates[0].fault);
  return mg_kernels[ranking.candidates[0].launch.config.kernel].name;
}

Test(heuristics, the_simt_kernel_takes_only_what_no_tuned_one_can) {
  static const struct {
    mg_formats formats;
    const char *kernel;
  } choices[] = {
      {{MG_E4M3, MG_E4M3, {MG_BF16, MG_WHOLE, MG_WHOLE}, {MG_E8M0, MG_WHOLE, MG_WHOLE}},
       "sm90_e4m3_n"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 64}, {MG_FP32, 256, 128}}, "sm90_e4m3_g64"},
      {{MG_INT8, MG_INT8, {MG_FP32, 1, MG_WHOLE}, {MG_FP32, 1, MG_WHOLE}}, "sm90_int8_n"},
      {{MG_INT8, MG_INT8, {MG_FP32, 1, 64}, {MG_FP32, 128, 128}}, "sm90_int8_g64"},
      {{MG_E4M3, MG_MXFP4, {MG_FP32, 1, 128}, {MG_E8M0, 1, MG_WHOLE}}, "sm90_mxfp4"},
      {{MG_E4M3, MG_MXFP4, {MG_FP32, 1, 64}, {MG_E8M0, 1, MG_WHOLE}}, "sm90_mxfp4_g64"},
      {{MG_E4M3, MG_MXFP4, {MG_FP32, 1, 32}, {MG_E8M0, 1, MG_WHOLE}}, "sm90_mxfp4_g32"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 32}, {MG_FP32, 128, 128}}, "sm90_e4m3_g32"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 128}, {MG_FP16, 64, 64}}, "sm90_e4m3_g64"},
      {{MG_INT8, MG_INT8, {MG_FP32, 1, MG_WHOLE}, {MG_FP32, 96, 128}}, "sm90_int8_g32"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 96}, {MG_FP32, 128, 128}}, "mma_e4m3_g32"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 16}, {MG_FP32, 128, 128}}, "simt"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 128}, {MG_FP32, 1, 128}}, "mma_e4m3"},
      {{MG_E4M3, MG_E4M3, {MG_FP32, 1, 128}, {MG_FP32, 24, 128}}, "simt"}};
  mg_profile h100;
  cr_assert(mg_named_profile("h100", &h100));
  const mg_profile t4 =
      mg_device_profile(&(mg_device){"Tesla T4", 0, 75, 40, 1590000, 5001000, 256, 0, NULL});
  for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
    mg_problem problem = problem_of(MG_OFFSETS, 8, 500, 512, 1024);
    problem.formats = choices[i].formats;
    cr_assert_not_null(strstr(best_kernel(&h100, problem), choices[i].kernel), "choice %zu", i);
    cr_assert_str_eq(best_kernel(&t4, problem), "simt");
    problem.n++;
    cr_assert_str_eq(best_kernel(&h100, problem), "simt");
  }
}

Test(profiles, cards_are_known_by_their_attributes) {
  mg_device device = {"Some name", 0, 90, 132, 1980000, 2619000, 5120, 0, NULL};
  const mg_profile h100 = mg_device_profile(&device);
  cr_assert_str_eq(h100.name, "h100");
  cr_assert_str_eq(h100.device_name, "Some name");
  device = (mg_device){"", 0, 90, 132, 1980000, 3201000, 6016, 0, NULL};
  cr_assert_str_eq(mg_device_profile(&device).name, "h200");

  device = (mg_device){"NVIDIA H100 PCIe", 0, 90, 114, 1755000, 1593000, 5120, 0, NULL};
  const mg_profile pcie = mg_device_profile(&device);
  cr_assert_str_eq(pcie.name, "generic");
  cr_assert_eq(pcie.sm_count, 114);
  cr_assert_float_eq(pcie.memory_gbps, 1916, 5);
  cr_assert_float_eq(pcie.fp8_tflops, 1146, 5);
}

Test(profiles, another_card_has_its_own_tensor_cores) {
  static const struct {
    mg_device device;
    double fp8_tflops; /* 0.7 of the data sheet's, or the H20's own. */
  } cards[] = {{{"A100", 0, 80, 108, 1410000, 1593000, 5120, 0, NULL}, 0},
               {{"L40S", 0, 89, 142, 2520000, 9001000, 384, 0, NULL}, 513},
               {{"H20-3e", 0, 90, 78, 1980000, 3201000, 6016, 0, NULL}, 285}};
  for (size_t i = 0; i < sizeof cards / sizeof *cards; i++)
    cr_assert_float_eq(mg_device_profile(&cards[i].device).fp8_tflops, cards[i].fp8_tflops, 1, "%s",
                       cards[i].device.name);
}

Test(config, text_names_every_candidate_exactly) {
  const mg_ranking *ranking = rank_on("h100", 0, problem_of(MG_MASKED, 8, 8, 512, 512), NULL);
  for (int32_t i = 0; i < ranking->count; i++) {
    char text[MG_CONFIG_TEXT_BYTES];
    mg_config parsed;
    mg_reason why;
    mg_format_config(&ranking->candidates[i].launch.config, text);
    cr_assert(mg_parse_config(text, &parsed, &why), "%s", why.text);
    for (int32_t other = 0; other < ranking->count; other++)
      cr_assert_eq(mg_obeys(&ranking->candidates[other].launch.config, &parsed), other == i, "%s",
                   text);
  }
}
