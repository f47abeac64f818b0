/* The layer fixture's check: the header's formulas in FP64, with a bound for each value.
 *
 * A gate at a tie may round to either BF16, and an activation to either E4M3, up to an eighth away.
 * That is rare, so the reference finds where it can happen, and widens only the bounds concerned.
 */
#include "tests/support/layer_fixture.h"

#include <math.h>
#include <stdlib.h>

/* Relative L2 error beyond such ties. Rounding the products and the output to BF16 makes 2.4e-3. */
static const double whole_tolerance = 4e-3;
enum { VALUES_TO_AVERAGE = 1000 };

static const double activation_error = 0x1p-18; /* Relative, of the GPU's exponential. */

typedef struct {
  double value;
  double low; /* The least and the most that a backend may get in its place. */
  double high;
} estimate;

typedef struct {
  double value;
  double ties;     /* How far they can move it, */
  double rounding; /* and all else. */
} expected_sum;

typedef struct {
  const layer_fixture *f;
  double *w13;
  double *w2;
  double *input;
  estimate *gate_up;
  estimate *activations;
  expected_sum *sums;
} reference;

static double number(const layer_fixture *f, int which, moegemm_type type, int64_t index) {
  return f->buffers[which].bytes ? get_number(f->buffers[which].host, type, index) : 0;
}

static bool quantizes(const layer_fixture *f) {
  return f->info.precision == MOEGEMM_PRECISION_QUANTIZED;
}

static bool is_staged(const layer_fixture *f) {
  return strcmp(f->info.strategy, "staged") == 0;
}

/* 0 unless it is per tensor. */
static float given_scale(const layer_fixture *f, int which) {
  return layer_is_per_tensor(f) ? *(float *)f->buffers[which].host : 0;
}

static float activation_scale(const layer_fixture *f, double amax) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  return layer_is_per_tensor(f)
             ? given_scale(f, ACTIVATION_SCALE)
             : quantizer_scale(amax, operand_type(desc->weight_type), desc->scale_rounding);
}

/* What `value` stands for once it is quantized. */
static double requantized(const layer_fixture *f, double value, float scale) {
  return scale * quantized_value(value, scale, operand_type(f->spec.desc.weight_type));
}

static void quantize_input(const layer_fixture *f, double *values, int64_t count) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  const float scale = quantize_values(values, count, operand_type(desc->weight_type),
                                      desc->scale_rounding, given_scale(f, INPUT_SCALES));
  for (int64_t i = 0; i < count; i++)
    values[i] *= scale;
}

static void widen(estimate *e, double value) {
  e->low = fmin(e->low, value);
  e->high = fmax(e->high, value);
}

static void quantize_activations(const layer_fixture *f, estimate *values, int64_t count) {
  estimate amax = {0};
  for (const estimate *a = values; a < values + count; a++) {
    amax.value = fmax(amax.value, fabs(a->value));
    amax.low = fmax(amax.low, fmax(a->low, -a->high));
    amax.high = fmax(amax.high, fmax(a->high, -a->low));
  }
  const float scale = activation_scale(f, amax.value);
  const float others[] = {activation_scale(f, amax.low), activation_scale(f, amax.high)};
  for (estimate *a = values; a < values + count; a++) {
    const double value = requantized(f, a->value, scale);
    estimate quantized = {value, value, value};
    for (int corner = 0; corner < 4; corner++)
      widen(&quantized, requantized(f, corner % 2 ? a->low : a->high, others[corner / 2]));
    *a = quantized;
  }
}

static estimate rounded(estimate e, moegemm_type type) {
  return (estimate){round_to(e.value, type), round_to(e.low, type), round_to(e.high, type)};
}

static void read_input(const reference *r, int32_t row) {
  const layer_fixture *f = r->f;
  const moegemm_layer_desc *desc = &f->spec.desc;
  const bool quantized = desc->input_type == operand_type(desc->weight_type);
  const int32_t group = (int32_t)group_size(desc->input_group, desc->hidden);
  for (int32_t col = 0; col < desc->hidden; col++)
    r->input[col] =
        number(f, INPUT, desc->input_type, row * f->args.input_row_stride + col) *
        (quantized ? get_number(layer_input_scale(f, row, col / group), desc->input_scale_type, 0)
                   : 1);
  for (int64_t first = 0; quantizes(f) && !quantized && first < desc->hidden; first += group)
    quantize_input(f, r->input + first, smaller(group, desc->hidden - first));
}

/* All experts' weights, with their scales. The caller frees them. */
static double *dequantize(const layer_fixture *f, int which, int64_t n, int64_t k) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  const moegemm_strides strides = (which == W13 ? f->args.w13 : f->args.w2).scale_strides;
  const int64_t block_n = group_size(desc->weight_block_n, n);
  const int64_t block_k = group_size(desc->weight_block_k, k);
  double *values =
      backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)(desc->experts * n * k) * sizeof(double));
  for (int64_t row = 0; row < desc->experts * n; row++) {
    const int64_t first_scale = row / n * strides.expert + row % n / block_n * strides.row;
    if (is_packed(desc->weight_type))
      checkpoint_read_row(&f->sources[which == W2], row, values + row * k);
    else
      for (int64_t i = 0; i < k; i += block_k)
        read_bytes((uint8_t *)f->buffers[which].host + row * k + i, operand_type(desc->weight_type),
                   number(f, which + 1, scale_type(desc->weight_scale_type),
                          first_scale + i / block_k * strides.col),
                   smaller(block_k, k - i), values + row * k + i);
    round_as_decoded(values + row * k, k, layer_format(f),
                     which == W13 ? f->info.w13_config : f->info.w2_config);
  }
  return values;
}

/* Moves each weight of w13 to the column of the input that it multiplies. */
static double *in_input_order(const layer_fixture *f, double *w13, int64_t n, int64_t k) {
  if (!f->spec.desc.reordered)
    return w13;
  const int64_t rows = f->spec.desc.experts * n;
  const int32_t *orders = f->buffers[INPUT_ORDER].host;
  double *moved = backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)(rows * k) * sizeof(double));
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = 0; i < k; i++)
      moved[row * k + orders[row / n * k + i]] = w13[row * k + i];
  free(w13);
  return moved;
}

static void multiply_by_w13(const reference *r, int32_t expert) {
  const moegemm_layer_desc *desc = &r->f->spec.desc;
  const int64_t n = layer_w13_rows(desc);
  const int64_t k = desc->hidden;
  for (int64_t col = 0; col < n; col++) {
    const exact_sum sum = dot_product(r->input, r->w13 + (expert * n + col) * k, k);
    const double adding =
        0x1p-22 * (sqrt((double)k) * fabs(sum.value) + sum.magnitude); /* In FP32. */
    const double bias = number(r->f, W13_BIAS, desc->bias_type, expert * n + col);
    const estimate exact = {sum.value, sum.value - adding, sum.value + adding};
    const estimate kept = is_staged(r->f) ? rounded(exact, MOEGEMM_TYPE_BF16) : exact;
    r->gate_up[col] = (estimate){kept.value + bias, kept.low + bias, kept.high + bias};
  }
}

static estimate estimate_activation(const reference *r, int64_t col, double weight) {
  const moegemm_layer_desc *desc = &r->f->spec.desc;
  const estimate *gate = r->gate_up + gate_row(desc, col);
  const estimate *up = r->gate_up + up_row(desc, col);
  const double value = weight * activation_of(desc, gate->value, up->value);
  estimate e = {value, value, value};
  for (int corner = 0; corner < 4 && (gate->low < gate->high || up->low < up->high); corner++)
    widen(&e, weight * activation_of(desc, corner % 2 ? gate->low : gate->high,
                                     corner / 2 ? up->low : up->high));
  return (estimate){value, e.low - activation_error * fabs(e.low),
                    e.high + activation_error * fabs(e.high)};
}

/* FP8 tensor cores align products to the largest, and drop their low bits. Those losses average
 * out, unless all have one sign. */
static expected_sum multiply_by_w2(const reference *r, const double *weights) {
  const layer_spec *spec = &r->f->spec;
  const bool lossy = quantizes(r->f) && spec->backend == MOEGEMM_BACKEND_CUDA &&
                     spec->desc.weight_type != MOEGEMM_TYPE_INT8;
  expected_sum sum = {0};
  double squares = 0;
  for (int64_t i = 0; i < spec->desc.intermediate; i++) {
    const estimate *a = &r->activations[i];
    const double product = a->value * weights[i];
    sum.value += product;
    sum.ties += (a->high - a->low) * fabs(weights[i]);
    squares += product * product;
  }
  sum.rounding = (lossy ? 0x1p-8 : 0x1p-16) * (sqrt(squares) + fabs(sum.value) / 4) +
                 (is_staged(r->f) ? 0x1p-8 * (fabs(sum.value) + sum.ties) : 0);
  return sum;
}

static void add_expert(const reference *r, int32_t expert, double weight) {
  const layer_fixture *f = r->f;
  const moegemm_layer_desc *desc = &f->spec.desc;
  const int64_t width = desc->intermediate;
  const int64_t group = group_size(desc->input_group, width);
  const bool before = quantizes(f) && desc->weighting == MOEGEMM_WEIGHT_BEFORE_W2;
  const double after = before ? 1 : weight;
  multiply_by_w13(r, expert);
  for (int64_t col = 0; col < width; col++)
    r->activations[col] = estimate_activation(r, col, before ? weight : 1);
  for (int64_t col = 0; !quantizes(f) && col < width; col++)
    r->activations[col] =
        rounded(r->activations[col], is_staged(f) ? desc->input_type : MOEGEMM_TYPE_BF16);
  for (int64_t first = 0; quantizes(f) && first < width; first += group)
    quantize_activations(f, r->activations + first, smaller(group, width - first));
  for (int64_t col = 0, row = expert * desc->hidden; col < desc->hidden; col++, row++) {
    const expected_sum product = multiply_by_w2(r, r->w2 + row * width);
    const double bias = weight * number(f, W2_BIAS, desc->bias_type, row);
    r->sums[col].value += after * product.value + bias;
    r->sums[col].ties += after * product.ties;
    r->sums[col].rounding += after * product.rounding + 0x1p-20 * fabs(bias);
  }
}

static void compute_row(const reference *r, int32_t row) {
  const layer_fixture *f = r->f;
  const moegemm_layer_desc *desc = &f->spec.desc;
  const bool half = desc->output_type == MOEGEMM_TYPE_FP16;
  read_input(r, row);
  for (int32_t col = 0; col < desc->hidden; col++)
    r->sums[col] =
        (expected_sum){number(f, ADDEND, desc->output_type, row * f->args.addend_row_stride + col)};
  for (int32_t slot = row * f->slots; slot < (row + 1) * f->slots; slot++)
    if (f->experts[slot] >= 0)
      add_expert(r, f->experts[slot],
                 f->args.counts ? 1 : number(f, ROUTER_WEIGHTS, desc->router_weight_type, slot));
  for (expected_sum *sum = r->sums; sum < r->sums + desc->hidden; sum++)
    sum->rounding += (half ? 0x1p-11 : 0x1p-8) * (fabs(sum->value) + sum->ties + sum->rounding) +
                     (half ? 0x1p-24 : 0);
}

static double error_at(const reference *r, int32_t row, int64_t col) {
  const layer_fixture *f = r->f;
  return fabs(output_value(layer_output(f, row)[col], f->spec.desc.output_type) -
              r->sums[col].value);
}

/* Computes the row, and returns its first column that is out of bounds, or -1. */
static int64_t first_wrong_col(const reference *r, int32_t row) {
  compute_row(r, row);
  for (int64_t col = 0; col < r->f->spec.desc.hidden; col++)
    if (!(error_at(r, row, col) <= r->sums[col].ties + r->sums[col].rounding))
      return col;
  return -1;
}

static reference create_reference(const layer_fixture *f) {
  const int64_t hidden = f->spec.desc.hidden;
  const int64_t width = f->spec.desc.intermediate;
  const int64_t w13_rows = layer_w13_rows(&f->spec.desc);
  return (reference){f,
                     in_input_order(f, dequantize(f, W13, w13_rows, hidden), w13_rows, hidden),
                     dequantize(f, W2, hidden, width),
                     backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)hidden * sizeof(double)),
                     backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)w13_rows * sizeof(estimate)),
                     backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)width * sizeof(estimate)),
                     backend_alloc(MOEGEMM_BACKEND_CPU, (size_t)hidden * sizeof(expected_sum))};
}

static void destroy_reference(const reference *r) {
  void *parts[] = {r->w13, r->w2, r->input, r->gate_up, r->activations, r->sums};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
    free(parts[i]);
}

static void fail(const layer_fixture *f, int32_t row, int64_t col, double error, double allowed) {
  const moegemm_layer_desc *desc = &f->spec.desc;
  cr_assert_fail(
      "row %d, column %d (-1: all) is off by %g, and %g is allowed (seed %llu, form %d, hidden %d, "
      "intermediate %d, weight type %d, input group %d, activation %d, gate order %d, SM limit %d, "
      "fuse %d, gather %d, w13 %s, w2 %s)",
      row, (int)col, error, allowed, (unsigned long long)f->spec.seed, desc->form,
      (int)desc->hidden, (int)desc->intermediate, desc->weight_type, desc->input_group,
      desc->activation, desc->gate_order, f->spec.sm_limit, f->info.fuse, f->info.gather,
      f->info.w13_config, f->info.w2_config);
}

bool layer_row_is_right(const layer_fixture *f, int32_t row) {
  const reference r = create_reference(f);
  const bool right = first_wrong_col(&r, row) < 0;
  destroy_reference(&r);
  return right;
}

void layer_check(const layer_fixture *f) {
  const reference r = create_reference(f);
  double errors = 0; /* Both are sums of squares. */
  double norm = 0;
  int64_t values = 0;
  for (int32_t row = 0; row < f->rows; row++) {
    const int64_t cols = !f->args.counts || f->experts[row] >= 0 ? f->spec.desc.hidden : 0;
    for (int64_t col = cols; col < f->args.output_row_stride; col++)
      if (layer_output(f, row)[col] != 0xFFFF)
        cr_assert_fail("row %d, column %d was written", row, (int)col);
    const int64_t wrong = cols ? first_wrong_col(&r, row) : -1;
    if (wrong >= 0)
      fail(f, row, wrong, error_at(&r, row, wrong), r.sums[wrong].ties + r.sums[wrong].rounding);
    for (int64_t col = 0; col < cols; col++) {
      errors += pow(fmax(error_at(&r, row, col) - r.sums[col].ties, 0), 2);
      norm += r.sums[col].value * r.sums[col].value;
      values += r.sums[col].value != 0;
    }
  }
  if (values >= VALUES_TO_AVERAGE && !(errors <= whole_tolerance * whole_tolerance * norm))
    fail(f, -1, -1, sqrt(errors / norm), whole_tolerance);
  destroy_reference(&r);
}
