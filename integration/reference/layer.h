/* The steps around a layer's two GEMMs, for its references. A slot is one token at one expert. */
#ifndef REFERENCE_LAYER_H
#define REFERENCE_LAYER_H

#include "reference/activation.h"
#include "reference/quantize.h"
#include "reference/tensor.h"

enum { NO_SOURCE = -1 }; /* Of the slots that pad an expert's run. */

/* What a slot holds. */
struct route {
  int32_t source; /* A row of the layer's input. */
  int32_t expert;
  float weight; /* The router's, or 1 in a masked layer. */
};

/* ---- Quantizing, or rounding to 16 bits: an item is one span of a row ---- */

enum { STATIC_SPAN = 128 };

struct encode_job {
  struct result values;       /* With the tensor's columns. */
  const struct route *routes; /* Optional: where in `values` each row of the tensor is. */
  const int32_t *order; /* Optional, for 16 bits: where each column is, by a route's expert. */
  moegemm_scale_rounding rounding;
  bool static_scale; /* The tensor has one scale, which is read. */
  struct tensor tensor;
};

/* The columns that one value spoils if it is not finite. */
PORTABLE int64_t span_cols(const struct encode_job *job) {
  return job->static_scale ? (int64_t)STATIC_SPAN : job->tensor.block_cols;
}

PORTABLE int64_t row_spans(const struct encode_job *job) {
  return divide_up(job->tensor.cols, span_cols(job));
}

/* NaN if any value is not finite. */
PORTABLE float span_maximum(const struct encode_job *job, int64_t first, int64_t count) {
  float maximum = 0;
  for (int64_t i = 0; i < count; i++) {
    const float magnitude = fabsf(value_at(&job->values, first + i));
    if (!isfinite(magnitude))
      return NAN;
    maximum = fmaxf(maximum, magnitude);
  }
  return maximum;
}

PORTABLE int64_t source_col(const struct encode_job *job, int64_t row, int64_t col) {
  return job->order && job->routes ? job->order[job->routes[row].expert * job->tensor.cols + col]
                                   : col;
}

PORTABLE void encode_item(const struct encode_job *job, int64_t item) {
  const struct tensor *tensor = &job->tensor;
  const int64_t row = item / row_spans(job), col = item % row_spans(job) * span_cols(job);
  const int64_t source = job->routes ? job->routes[row].source : row;
  if (source == NO_SOURCE)
    return;
  const int64_t first = source * tensor->cols;
  const int64_t count = smaller(span_cols(job), tensor->cols - col);
  const float maximum = span_maximum(job, first + col, count);
  if (tensor->scales && !job->static_scale)
    store_scale(tensor, item,
                isnan(maximum) ? NAN : quantizer_scale(maximum, tensor->type, job->rounding));
  const float scale = isnan(maximum) ? NAN : scale_at(tensor, row, col);
  for (int64_t at = 0; at < count; at += WORD_CODES) {
    float values[WORD_CODES];
    for (int i = 0; i < WORD_CODES; i++)
      values[i] = value_at(&job->values, first + source_col(job, row, col + at + i)) / scale;
    store_word(tensor, row, col + at, values);
  }
}

/* ---- Activating: an item is one value of [slots, intermediate] ---- */

struct activate_job {
  moegemm_layer_desc desc;
  struct result gate_up; /* [slots, w13's rows]. */
  const uint16_t *bias;  /* Optional: BF16 [experts, w13's rows]. */
  const struct route *routes;
  float *output;
};

PORTABLE double bias_at(const uint16_t *bias, int64_t index) {
  return bias ? bf16_to_float(bias[index]) : 0;
}

PORTABLE bool is_unquantized(const moegemm_layer_desc *desc) {
  return desc->precision == MOEGEMM_PRECISION_UNQUANTIZED;
}

PORTABLE bool weighs_before_w2(const moegemm_layer_desc *desc) {
  return desc->weighting == MOEGEMM_WEIGHT_BEFORE_W2 && !is_unquantized(desc);
}

/* Unquantized layers may round it or not, and their tolerance allows for that. */
PORTABLE double preactivation(const struct activate_job *job, int64_t slot, int64_t col) {
  const int64_t cols = layer_w13_rows(&job->desc);
  const float sum = value_at(&job->gate_up, slot * cols + col);
  return (is_unquantized(&job->desc) ? sum : bf16_to_float(bf16_from_float(sum))) +
         bias_at(job->bias, job->routes[slot].expert * cols + col);
}

PORTABLE void activate_item(const struct activate_job *job, int64_t item) {
  const moegemm_layer_desc *desc = &job->desc;
  const int64_t slot = item / desc->intermediate, col = item % desc->intermediate;
  const struct route route = job->routes[slot];
  if (route.source == NO_SOURCE) {
    job->output[item] = 0;
    return;
  }
  const double gate = preactivation(job, slot, gate_row(desc, col));
  const double up = preactivation(job, slot, up_row(desc, col));
  const double weight = weighs_before_w2(desc) ? route.weight : 1;
  job->output[item] = (float)(weight * activation_of(desc, gate, up));
}

/* ---- Summing: an item is one value of [sums, hidden] ---- */

struct combine_job {
  struct result products; /* [slots, hidden]. */
  const uint16_t *bias;   /* Optional: BF16 [experts, hidden]. */
  const struct route *routes;
  const int32_t *terms; /* [sums, terms_per_sum]: slots, or NO_SLOT. */
  int64_t terms_per_sum, hidden;
  bool weighed; /* The products already have the router's weight. */
  float *output;
};

PORTABLE void combine_item(const struct combine_job *job, int64_t item) {
  const int32_t *terms = job->terms + item / job->hidden * job->terms_per_sum;
  const int64_t col = item % job->hidden;
  double sum = 0;
  for (int64_t i = 0; i < job->terms_per_sum; i++) {
    if (terms[i] == NO_SLOT)
      continue;
    const struct route route = job->routes[terms[i]];
    const double product = value_at(&job->products, terms[i] * job->hidden + col);
    sum += job->weighed ? product : route.weight * product;
    sum += route.weight * bias_at(job->bias, route.expert * job->hidden + col);
  }
  job->output[item] = (float)sum;
}

#endif
