/* Offsets past 2^32 elements. A small problem with one expert is laid into a huge one, so that the
 * host fills and checks little. */
#include "tests/support/gpu.h"
#include "tests/support/subject.h"

#include <sys/mman.h>

enum { ROWS = 9 }; /* Odd, so that an offset that wraps lands in another row of the pattern. */
static const int64_t wrap = INT64_C(1) << 32;
static const size_t arena_bytes = (size_t)44 << 30;

/* ---- Memory ---- */

/* One allocation serves all problems in turn. On the CPU, only its touched pages exist. */
static struct {
  moegemm_backend backend;
  char *base;
  size_t used;
} arena;

static void open_arena(moegemm_backend backend) {
  arena.backend = backend;
  if (backend == MOEGEMM_BACKEND_CPU) {
    arena.base = mmap(NULL, arena_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena.base == MAP_FAILED)
      cr_skip_test("the system does not grant 44 GiB of address space");
    return;
  }
  size_t free_and_total[2] = {0, 0};
  ON_GPU(cudaMemGetInfo(&free_and_total[0], &free_and_total[1]));
  if (free_and_total[0] < arena_bytes)
    cr_skip_test("the GPU has less than 44 GiB free");
  arena.base = backend_alloc(backend, arena_bytes);
}

static char *take(int64_t count, size_t bytes) {
  char *memory = arena.base + arena.used;
  arena.used += ((size_t)count * bytes + 255) / 256 * 256;
  cr_assert_leq(arena.used, arena_bytes);
  return memory;
}

/* Room for `count` such buffers, of which only the last is filled. NULL if they are empty. */
static void *last_of(const buffer *b, int64_t count) {
  char *all = take(count, b->bytes);
  backend_queue_copy(arena.backend, all + (size_t)(count - 1) * b->bytes, b->twin, b->bytes);
  return b->bytes ? all : NULL;
}

static void *repeated(const buffer *b, int64_t times) {
  char *all = take(times, b->bytes);
  const size_t bytes = (size_t)times * b->bytes;
  backend_queue_copy(arena.backend, all, b->twin, b->bytes);
  for (size_t done = b->bytes; done < bytes; done *= 2)
    backend_queue_copy(arena.backend, all + done, all, done < bytes - done ? done : bytes - done);
  return all;
}

/* ---- Running ---- */

/* The last expert has all rows: the subject's, `times` over. */
typedef struct {
  int64_t experts;
  int64_t times;
  int64_t row_stride; /* Of the input and the output. */
  const void *input;
  const void *input_scales;
  void *output;
} huge_problem;

static const int32_t *route(const subject *s, const huge_problem *p) {
  if (s->routes_by_id) {
    for (int32_t row = 0; row < ROWS; row++)
      ((int32_t *)s->routing->host)[row] = (int32_t)p->experts - 1;
    buffer_upload(s->routing);
    return repeated(s->routing, p->times);
  }
  const int64_t last = p->experts - 1 + (s->gemm && s->gemm->spec.layout == MOEGEMM_LAYOUT_OFFSETS);
  int32_t *index = (int32_t *)take(last + 1, sizeof *index);
  const int32_t rows = (int32_t)p->times * ROWS;
  backend_queue_fill(arena.backend, index, 0, (size_t)last * sizeof *index);
  backend_copy(arena.backend, index + last, &rows, sizeof rows);
  return index;
}

static void run_gemm(const subject *s, const huge_problem *p) {
  const fixture *f = s->gemm;
  const moegemm_context *context = shared_context(arena.backend, 0);
  moegemm_gemm_desc desc = f->desc;
  moegemm_gemm_args args = f->args;
  moegemm_gemm_info info = {.struct_size = sizeof info};
  moegemm_plan *plan = NULL;
  desc.experts = p->experts;
  args.rows = desc.max_rows = p->times * ROWS;
  EXPECT_OK(api()->query_gemm(context, &desc, &info, &error));
  EXPECT_OK(api()->plan_gemm(context, &desc, &plan, &error));
  args.expert_index = route(s, p);
  args.input = p->input;
  args.input_scales = args.input_scales ? p->input_scales : NULL;
  args.output = p->output;
  args.input_row_stride = args.output_row_stride = p->row_stride;
  args.weights = last_of(&f->weights, p->experts);
  args.weight_scales = last_of(&f->weight_scales, p->experts);
  args.workspace = take(info.workspace_bytes, 1);
  args.workspace_bytes = info.workspace_bytes;
  EXPECT_OK(api()->run_gemm(plan, &args, &error));
  api()->destroy_plan(plan, NULL);
}

static void place_last(moegemm_expert_weights *weights, const buffer parts[3], int64_t experts) {
  weights->data = last_of(&parts[0], experts);
  weights->scales = last_of(&parts[1], experts);
  weights->bias = last_of(&parts[2], experts);
}

static void run_layer(const subject *s, const huge_problem *p) {
  const layer_fixture *f = s->layer;
  const moegemm_context *context = shared_context(arena.backend, 0);
  moegemm_layer_desc desc = f->spec.desc;
  moegemm_layer_args args = f->args;
  moegemm_layer_info info = {.struct_size = sizeof info};
  moegemm_layer_plan *plan = NULL;
  desc.experts = p->experts;
  args.tokens = desc.max_tokens = p->times * ROWS;
  EXPECT_OK(api()->query_layer(context, &desc, &info, &error));
  EXPECT_OK(api()->plan_layer(context, &desc, &plan, &error));
  if (s->masked) {
    args.counts = route(s, p);
  } else {
    args.topk_ids = route(s, p);
    args.topk_weights = repeated(&f->buffers[ROUTER_WEIGHTS], p->times);
  }
  args.input = p->input;
  args.input_scales = args.input_scales ? p->input_scales : NULL;
  args.output = p->output;
  args.input_row_stride = args.output_row_stride = p->row_stride;
  place_last(&args.w13, &f->buffers[W13], p->experts);
  place_last(&args.w2, &f->buffers[W2], p->experts);
  args.workspace = take(info.workspace_bytes, 1);
  args.workspace_bytes = info.workspace_bytes;
  EXPECT_OK(api()->run_layer(plan, &args, &error));
  api()->destroy_layer_plan(plan, NULL);
}

/* ---- Problems ---- */

/* The place of a subject's rows in a huge matrix. */
typedef struct {
  const buffer *of;
  char *matrix;
  int64_t first_row;
  size_t pitch;
} window;

static void copy_rows(const window *w, bool into_matrix) {
  const size_t bytes = w->of->bytes / ROWS;
  for (size_t row = 0; row < ROWS; row++) {
    char *near = (char *)w->of->twin + row * bytes;
    char *far = w->matrix + ((size_t)w->first_row + row) * w->pitch;
    backend_queue_copy(arena.backend, into_matrix ? far : near, into_matrix ? near : far, bytes);
  }
}

static void check_window(const subject *s, const window *output) {
  copy_rows(output, false);
  subject_download(s);
  subject_check(s);
}

static subject make(int variant, int32_t size) {
  subject s = subject_create((subject_spec){arena.backend, variant, 1, ROWS, size, size});
  subject_upload(&s);
  arena.used = 0;
  return s;
}

static window spread(const subject *s, const buffer *rows, int64_t first_row, int64_t stride) {
  const size_t row_bytes = rows->bytes / ROWS;
  const size_t pitch = row_bytes / (size_t)s->spec.k * (size_t)stride;
  const window w = {rows, take(1, (size_t)(first_row + ROWS - 1) * pitch + row_bytes), first_row,
                    pitch};
  copy_rows(&w, true);
  return w;
}

/* The last expert's weights lie past 2^32 elements, and by their stride so do the last rows. */
static void check_far_apart(int variant) {
  const bool layer = is_layer_variant(variant);
  subject s = make(variant, layer ? 1088 : 512);
  huge_problem p = {layer ? MOEGEMM_MAX_LAYER_EXPERTS : MOEGEMM_MAX_EXPERTS / 2, 1};
  const int64_t slabs = s.masked ? p.experts : 1;
  p.row_stride = wrap / (slabs * ROWS - 1) / 16 * 16 + 16;
  const window output = spread(&s, s.output, (slabs - 1) * ROWS, p.row_stride);
  p.output = output.matrix;
  p.input = spread(&s, s.input, (slabs - 1) * ROWS, p.row_stride).matrix;
  p.input_scales = last_of(s.input_scales, slabs);
  (layer ? run_layer : run_gemm)(&s, &p);
  check_window(&s, &output);
  subject_destroy(&s);
}

/* One expert has so many rows that the input, the output and a layer's workspace pass 2^32
 * elements. The CPU would take hours for those, and gets a few. */
static void check_crowded(int variant) {
  enum { SIZE = 256 };
  subject s = make(variant, SIZE);
  huge_problem p = {1, arena.backend == MOEGEMM_BACKEND_CPU ? 3 : wrap / ROWS / SIZE + 2, SIZE};
  p.input = repeated(s.input, p.times);
  p.input_scales = repeated(s.input_scales, p.times);
  p.output = repeated(s.output, p.times);
  (s.layer ? run_layer : run_gemm)(&s, &p);
  const int64_t checked[] = {0, p.times / 2, p.times - 1};
  for (int i = 0; i < 3; i++)
    check_window(&s, &(window){s.output, p.output, checked[i] * ROWS, SIZE * sizeof(uint16_t)});
  subject_destroy(&s);
}

/* One test, so that the memory is taken once. */
BACKEND_TEST(large, offsets_past_32_bits) {
  open_arena(backend);
  FOR_EACH_VARIANT (variant, backend) {
    check_far_apart(variant);
    check_crowded(variant);
  }
}
