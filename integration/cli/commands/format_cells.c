#include "commands/format_cells.h"

void add_format_columns(struct column_list *list, const struct options *options) {
  const struct operand_format *format = &options->operands;
  const bool usual_weight_scales =
      format->weight_scale_type == MOEGEMM_TYPE_FP32 || format->weight_type == MOEGEMM_TYPE_MXFP4;
  ADD_COLUMNS(list, {"weights", CELL_TEXT, 0, false},
              {"input_group", CELL_TEXT, 0, !options->input_group},
              {"weight_block", CELL_TEXT, 0, !options->weight_block},
              {"input_scales", CELL_TEXT, 0, format->input_scale_type == MOEGEMM_TYPE_FP32},
              {"weight_scales", CELL_TEXT, 0, usual_weight_scales},
              {"outliers", CELL_INTEGER, 0, format->outlier_period == 0});
}

void report_format(struct report *row, const struct operand_format *format) {
  report_text(row, word_for(WEIGHT_TYPES, format->weight_type));
  report_text(row, spell_input_group(format).text);
  report_text(row, spell_weight_block(format).text);
  report_text(row, word_for(SCALE_TYPES, format->input_scale_type));
  report_text(row, word_for(SCALE_TYPES, format->weight_scale_type));
  report_number(row, format->outlier_period ? (double)format->outlier_period : NAN);
}
