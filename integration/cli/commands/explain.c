#include <stdlib.h>

#include "commands/case_report.h"
#include "commands/commands.h"

enum { RUNNERS_UP = 3, VERDICT_WIDTH = 64 };

static void put_candidate(struct report *row, int rank, const moegemm_config_info *info,
                          bool portable) {
  put_integer(row, "rank", 0, rank);
  put_formatted(row, "portable", 0, "%.0f", info->legal ? (double)portable : NAN);
  put_text(row, "kernel", KERNEL_WIDTH, info->kernel);
  put_integer(row, "tile_n", DETAIL, info->tile_n);
  put_integer(row, "tile_rows", DETAIL, info->tile_rows);
  put_integer(row, "stages", DETAIL, info->stages);
  put_integer(row, "cluster", DETAIL, info->cluster);
  put_integer(row, "k_split", DETAIL, info->k_split);
  put_integer(row, "ctas_per_sm", 0, info->ctas_per_sm);
  put_integer(row, "warps_per_cta", 0, info->warps_per_cta);
  put_integer(row, "registers", 0, info->registers);
  put_figure(row, "predicted_us", 0,
             info->legal && info->predicted_us > 0 ? info->predicted_us : NAN);
  put_integer(row, "legal", DETAIL, info->legal);
  put_integer(row, "tuned", DETAIL, info->tuned);
  put_text(row, "verdict", VERDICT_WIDTH, info->verdict);
  put_text(row, "config", 0, info->config);
  end_row(row);
}

static bool explain_gemm(struct case_report *report, const struct host *host, int index) {
  const struct named_case *gemm = &report->list->cases[index];
  const struct options *options = host->options;
  bool all_legal = true;
  for (int i = 0; i < options->configs.count; i++) {
    const struct ranking ranking = rank_case(host, gemm, options->configs.texts[i]);
    for (int rank = 0; rank < ranking.count && (options->all || rank <= RUNNERS_UP); rank++) {
      moegemm_gemm_desc pinned = ranking.desc;
      pinned.config = ranking.configs[rank].config;
      put_candidate(begin_gemm_row(report, gemm), rank, &ranking.configs[rank],
                    support_of_gemm(host, &pinned, NULL) == PORTABLE_KERNEL);
    }
    all_legal &= ranking.legal > 0;
    free(ranking.configs);
  }
  return all_legal;
}

static void list_layer_candidates(struct case_report *report, const struct trial *trial,
                                  const char *config) {
  const struct layer_ranking ranking = rank_layer(trial->host, trial->subject, config);
  for (int rank = 0; rank < ranking.count; rank++) {
    const moegemm_layer_config_info *info = &ranking.configs[rank];
    struct report *row = begin_case_row(report, trial);
    put_integer(row, "rank", 0, rank);
    put_text(row, "strategy", 0, info->strategy);
    put_figure(row, "predicted_us", 0, info->predicted_us > 0 ? info->predicted_us : NAN);
    put_text(row, "verdict", VERDICT_WIDTH, info->verdict);
    put_text(row, "config", 0, spell_plan(info).text);
    end_row(row);
  }
  free(ranking.configs);
}

/* Lowers `support` to what the layer has without pins. */
static bool explain_layer(struct case_report *report, const struct host *host, int index,
                          enum support *support) {
  const struct text_list *configs = &host->options->configs;
  struct trial trial;
  const bool planned =
      plan_trial(&trial, host, report->list, index, configs->texts, configs->count);
  for (int i = 0; i < trial.contender_count; i++) {
    if (host->options->all) {
      list_layer_candidates(report, &trial, configs->texts[i]);
      continue;
    }
    struct report *row = begin_case_row(report, &trial);
    put_choice(row, &trial.contenders[i]);
    put_config(row, &trial.contenders[i]);
    put_plan_details(row, &trial.contenders[i], true);
    end_row(row);
  }
  *support = (enum support)smaller(*support, support_of_layer(host, &trial.draw.desc));
  close_trial(&trial);
  return planned;
}

static void judge_model(const struct report *report, const struct host *host,
                        enum support support) {
  static const char *const kernels[] = {[UNSUPPORTED] = "no kernel",
                                        [PORTABLE_KERNEL] = "only the much slower portable kernel",
                                        [OWN_KERNEL] = "tuned kernels"};
  const struct operand_format *format = &host->options->operands;
  report_summary(report, "%s gets %s on the %s, with %s weights per %s and inputs per %s",
                 host->options->layer.model, kernels[support], host->info.device_name,
                 word_for(WEIGHT_TYPES, format->weight_type), spell_weight_block(format).text,
                 spell_input_group(format).text);
}

bool run_explain(const struct host *host, const struct case_list *list) {
  if (!on_gpu(host))
    note("the CPU backend has no choice to make; --device h100, h200 or h20 explains a GPU's");
  struct case_report report = begin_case_report(host, list, false);
  enum support support = OWN_KERNEL;
  bool succeeded = true;
  for (int i = 0; i < list->count; i++)
    succeeded &= list->kind == LAYER_CASES ? explain_layer(&report, host, i, &support)
                                           : explain_gemm(&report, host, i);
  end_report(&report.report);
  if (host->options->layer.model && on_gpu(host))
    judge_model(&report.report, host, support);
  return succeeded;
}
