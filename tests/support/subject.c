#include "tests/support/subject.h"

#include "tests/support/random.h"

#include <stdlib.h>

enum { LAYOUTS = MOEGEMM_LAYOUT_MASKED + 1, MOST_EXPERTS = 8, CPU_LAYER_WAYS = 3 };

static const struct {
  moegemm_layer_form form;
  bool quantized;
  moegemm_choice fuse;
  moegemm_choice gather;
} layer_ways[] = {{MOEGEMM_LAYER_ROUTED, false, MOEGEMM_OFF, MOEGEMM_OFF},
                  {MOEGEMM_LAYER_MASKED, false, MOEGEMM_OFF, MOEGEMM_OFF},
                  {MOEGEMM_LAYER_MASKED, true, MOEGEMM_ON, MOEGEMM_OFF},
                  {MOEGEMM_LAYER_ROUTED, false, MOEGEMM_ON, MOEGEMM_OFF},
                  {MOEGEMM_LAYER_ROUTED, false, MOEGEMM_ON, MOEGEMM_ON}};
enum { LAYER_WAYS = sizeof layer_ways / sizeof *layer_ways };

int variant_count(moegemm_backend backend) {
  return SAMPLE_FORMATS *
         (LAYOUTS + (backend == MOEGEMM_BACKEND_CPU ? CPU_LAYER_WAYS : LAYER_WAYS));
}

bool is_layer_variant(int variant) {
  return variant / SAMPLE_FORMATS >= LAYOUTS;
}

static const char *schedule_of(int variant) {
  return (variant / SAMPLE_FORMATS + variant) % 2 ? "split=4,queue=1" : NULL;
}

subject subject_of_gemm(fixture *f, int32_t most_rows) {
  f->spec.counts = NULL;
  return (subject){{f->spec.backend, .rows = most_rows},
                   .gemm = f,
                   .stream = backend_stream(f->spec.backend, 0),
                   .masked = f->spec.layout == MOEGEMM_LAYOUT_MASKED,
                   .routes_by_id = f->spec.layout == MOEGEMM_LAYOUT_ROW_IDS,
                   .routing = &f->index,
                   .input = &f->input,
                   .input_scales = &f->input_scales,
                   .output = &f->output,
                   .workspace = &f->workspace};
}

subject subject_of_layer(layer_fixture *f) {
  const bool masked = f->spec.desc.form == MOEGEMM_LAYER_MASKED;
  f->spec.counts = NULL;
  return (subject){{f->spec.backend},
                   .layer = f,
                   .stream = backend_stream(f->spec.backend, 0),
                   .masked = masked,
                   .routes_by_id = !masked,
                   .routing = &f->buffers[masked ? COUNTS : IDS],
                   .input = &f->buffers[INPUT],
                   .input_scales = &f->buffers[INPUT_SCALES],
                   .output = &f->buffers[OUTPUT],
                   .workspace = &f->buffers[WORKSPACE]};
}

static subject make_gemm(const subject_spec *spec) {
  const int32_t counts[MOST_EXPERTS] = {spec->rows};
  const moegemm_layout layout = spec->variant / SAMPLE_FORMATS;
  fixture *f = fixture_create((fixture_spec){
      spec->backend, layout, spec->experts, spec->n, spec->k, counts,
      .rows = layout == MOEGEMM_LAYOUT_MASKED ? spec->rows : spec->experts * spec->rows,
      .sm_limit = spec->sm_limit, .format = sample_formats[spec->variant % SAMPLE_FORMATS],
      .config = schedule_of(spec->variant)});
  return subject_of_gemm(f, spec->rows);
}

static layer_spec describe_layer(const subject_spec *spec) {
  const int way = spec->variant / SAMPLE_FORMATS - LAYOUTS;
  const format *sample = &sample_formats[spec->variant % SAMPLE_FORMATS];
  layer_spec layer = {spec->backend,
                      {.experts = spec->experts,
                       .hidden = spec->k,
                       .intermediate = spec->n,
                       .max_tokens = spec->rows,
                       .form = layer_ways[way].form,
                       .fuse = layer_ways[way].fuse,
                       .gather = layer_ways[way].gather,
                       .w2_config = schedule_of(spec->variant)},
                      .biases = spec->variant % 2,
                      .sm_limit = spec->sm_limit};
  SET_FORMAT(layer.desc, *sample);
  if (layer_ways[way].quantized)
    layer.desc.input_type = layer_operand_type(&layer.desc);
  if (layer.desc.form == MOEGEMM_LAYER_ROUTED) {
    layer.desc.top_k = spec->experts > 1 ? 3 : 1;
    layer.share = spec->experts > 1 ? BY_RANGE : ALL_LOCAL;
  }
  layer_fit_pins(&layer);
  return layer;
}

static subject make_layer(const subject_spec *spec) {
  layer_spec layer = describe_layer(spec);
  layer.counts = spec->experts == 1 ? &spec->rows : NULL;
  return subject_of_layer(layer_create(layer));
}

subject subject_create(subject_spec spec) {
  cr_assert_leq(spec.experts, MOST_EXPERTS);
  subject s = (is_layer_variant(spec.variant) ? make_layer : make_gemm)(&spec);
  s.spec = spec;
  if (spec.experts > 1)
    subject_route(&s, 0);
  return s;
}

void subject_destroy(subject *s) {
  if (s->gemm)
    fixture_destroy(s->gemm);
  else
    layer_destroy(s->layer);
}

void subject_route(const subject *s, uint64_t seed) {
  if (s->gemm) {
    int32_t counts[MOST_EXPERTS];
    for (int32_t e = 0; e < MOST_EXPERTS; e++)
      counts[e] = random_bits(&seed) % 4 ? random_size(&seed, s->spec.rows) : s->spec.rows;
    fixture_route(s->gemm, counts);
    return;
  }
  const buffer *weights = &s->layer->buffers[ROUTER_WEIGHTS];
  void *kept = buffer_copy(weights);
  layer_draw_routing(s->layer, seed);
  memcpy(weights->host, kept, weights->bytes);
  free(kept);
}

void subject_spoil_unused(const subject *s) {
  if (s->gemm)
    fixture_spoil_unowned_rows(s->gemm);
  else
    layer_spoil_unused(s->layer);
}

void subject_upload(const subject *s) {
  if (s->gemm)
    fixture_upload(s->gemm);
  else
    layer_upload(s->layer);
}

void subject_download(const subject *s) {
  if (s->gemm)
    fixture_download(s->gemm);
  else
    layer_download(s->layer);
}

moegemm_status subject_launch(const subject *planned, const subject *s, moegemm_error *error) {
  if (s->gemm) {
    moegemm_gemm_args args = s->gemm->args;
    args.stream = s->stream;
    return api()->run_gemm(planned->gemm->plan, &args, error);
  }
  moegemm_layer_args args = s->layer->args;
  args.stream = s->stream;
  return api()->run_layer(planned->layer->plan, &args, error);
}

void subject_run(const subject *s) {
  subject_upload(s);
  EXPECT_OK(subject_launch(s, s, &error));
  subject_download(s);
}

void subject_check(const subject *s) {
  if (s->gemm) {
    fixture_check(s->gemm);
    return;
  }
  layer_check(s->layer);
  cr_assert_eq(*(uint32_t *)s->layer->buffers[STATUS].host, 0);
}
