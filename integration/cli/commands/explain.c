#include <stdlib.h>

#include "commands/case_report.h"
#include "commands/commands.h"

enum { RUNNERS_UP = 3, VERDICT_WIDTH = 64 };

static void put_gemm_candidate(struct report *row, const struct trial *trial,
                               const moegemm_config_info *info) {
  const moegemm_gemm_desc desc = configured(&trial->placement, info->config);
  const bool portable = support_of_gemm(trial->host, &desc, NULL) == PORTABLE_KERNEL;
  put_flag(row, "portable", info->legal, portable);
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
}

/* False if none is legal. */
static bool list_candidates(struct case_report *report, const struct trial *trial,
                            const char *config) {
  const struct ranking ranking = rank_case(trial, config);
  for (int rank = 0; rank < ranking.count && (trial->host->options->all || rank <= RUNNERS_UP);
       rank++) {
    const struct candidate *one = &ranking.candidates[rank];
    struct report *row = begin_case_row(report, trial);
    put_integer(row, "rank", 0, rank);
    if (is_layer(trial)) {
      put_text(row, "strategy", 0, one->layer.strategy);
      put_figure(row, "predicted_us", 0, one->predicted_us > 0 ? one->predicted_us : NAN);
    } else {
      put_gemm_candidate(row, trial, &one->gemm);
    }
    put_text(row, "verdict", VERDICT_WIDTH,
             is_layer(trial) ? one->layer.verdict : one->gemm.verdict);
    put_text(row, "config", 0, one->config.text);
    end_row(row);
  }
  free(ranking.candidates);
  return ranking.legal > 0;
}

static void show_plan(struct case_report *report, const struct contender *contender) {
  struct report *row = begin_case_row(report, contender->trial);
  put_choice(row, contender);
  put_config(row, contender);
  put_plan_details(row, contender, true);
  end_row(row);
}

/* Lowers `support` to what a layer has without pins. */
static bool explain_case(struct case_report *report, const struct host *host, int index,
                         enum support *support) {
  const struct text_list *configs = &host->options->configs;
  const bool layer = report->list->kind == LAYER_CASES;
  struct trial trial;
  const bool planned =
      plan_trial(&trial, host, report->list, index, configs->texts, layer ? configs->count : 0);
  bool all_legal = true;
  for (int i = 0; i < configs->count; i++)
    if (layer && !host->options->all)
      show_plan(report, &trial.contenders[i]);
    else
      all_legal &= list_candidates(report, &trial, configs->texts[i]);
  if (layer)
    *support = (enum support)smaller(*support, support_of_layer(host, &trial.draw.desc));
  close_trial(&trial);
  return layer ? planned : all_legal;
}

static void judge_model(const struct report *report, const struct host *host,
                        enum support support) {
  static const char *const kernels[] = {[UNSUPPORTED] = "no kernel",
                                        [PORTABLE_KERNEL] = "only the much slower portable kernel",
                                        [OWN_KERNEL] = "tuned kernels"};
  const struct operand_format *format = &host->options->operands;
  const struct size_text group = spell_input_group(format);
  report_summary(report, "%s gets %s on the %s, with %s weights per %s and inputs %s %s",
                 host->options->layer.model, kernels[support], host->info.device_name,
                 word_for(WEIGHTS, format->weights), spell_weight_block(format).text,
                 format->input_group ? "per" : "in",
                 format->input_group ? group.text : word_for(TYPES, format->input_type));
}

bool run_explain(const struct host *host, const struct case_list *list) {
  if (!on_gpu(host))
    note("the CPU backend has no choice to make; --device CARD, such as h100, explains a GPU's");
  struct case_report report = begin_case_report(host, list, false);
  enum support support = OWN_KERNEL;
  bool succeeded = true;
  for (int i = 0; i < list->count; i++)
    succeeded &= explain_case(&report, host, i, &support);
  end_report(&report.report);
  if (host->options->layer.model && on_gpu(host) && (succeeded || support != OWN_KERNEL))
    judge_model(&report.report, host, support);
  return succeeded;
}
