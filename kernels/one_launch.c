#include "kernels/one_launch.h"

enum {
  LEVEL_BYTES = MG_ONE_LAUNCH_WARPS *
      (MG_LOAD_BYTES + MG_LOAD_SCALE_BYTES), /* A load in each ring. */
  AMPLE_DEPTH = 2 /* Deeper rings get only the room that inputs and sums leave. */
};

static int32_t input_bytes(mg_one_launch_sizes sizes, int32_t rows, int32_t cols) {
  return rows * mg_ceil_div(cols, MG_FITTED_COLS) * mg_fit_bytes(sizes.weights);
}

/* Each warp may add a partial sum to those of the atoms. */
static int32_t partial_bytes(mg_one_launch_sizes sizes, int32_t atoms) {
  return (atoms + MG_ONE_LAUNCH_WARPS) * sizes.tokens * MG_ATOM_ROWS * (int32_t)sizeof(float);
}

/* Of the busiest CTA. It is even, since gate's and up's come together. */
static int32_t count_atoms(mg_one_launch_sizes sizes, int32_t ctas) {
  const int32_t live = mg_min(sizes.tokens * sizes.top_k, sizes.experts);
  const int32_t rows = mg_max(live * mg_w13_cols(sizes.gating, sizes.width), sizes.hidden);
  return mg_min(2 * mg_ceil_div(rows, 2 * MG_ATOM_ROWS * ctas), MG_ROUND_ATOMS);
}

/* Cuts k into the fewest equal windows that fit. */
static int32_t window_cols(mg_one_launch_sizes sizes, int32_t rows, int32_t k, int32_t room) {
  const int32_t fits = mg_ceil_div(k, MG_FITTED_COLS);
  int32_t cols = fits * MG_FITTED_COLS;
  for (int32_t windows = 2; input_bytes(sizes, rows, cols) > room; windows++)
    cols = mg_ceil_div(fits, windows) * MG_FITTED_COLS;
  return cols;
}

mg_one_launch_layout mg_lay_out_one_launch(mg_one_launch_sizes sizes, const mg_profile *profile) {
  mg_one_launch_layout layout = {.ctas = mg_min(mg_usable_sms(profile), MG_ONE_LAUNCH_CTAS)};
  const int32_t rows[] = {sizes.tokens, sizes.tokens * sizes.top_k};
  const int32_t ks[] = {sizes.hidden, sizes.width};
  const int32_t atoms = count_atoms(sizes, layout.ctas);
  const int32_t all_inputs =
      mg_max(input_bytes(sizes, rows[0], ks[0]), input_bytes(sizes, rows[1], ks[1]));
  const int32_t least_inputs = input_bytes(sizes, rows[1], MG_FITTED_COLS);
  const int32_t router_bytes = /* The router comes first, and may use any of it. */
      sizes.tokens * mg_router_floats(sizes.router_experts) * (int32_t)sizeof(float);
  int32_t room = profile->shared_bytes - MG_RESERVED_SHARED_BYTES - MG_ONE_LAUNCH_CONTROL_BYTES;
  const int32_t spare_depth = (room - all_inputs - partial_bytes(sizes, atoms)) / LEVEL_BYTES;
  const int32_t depth = mg_min(mg_clamp(spare_depth, AMPLE_DEPTH, MG_MOST_LOADS),
                               (room - least_inputs - partial_bytes(sizes, 2)) / LEVEL_BYTES);
  if (depth < 1 || router_bytes > room)
    return layout;

  layout.depth = depth;
  room -= depth * LEVEL_BYTES;
  const int32_t for_partials = mg_min(mg_max(room - all_inputs, room / 3), room - least_inputs);
  for (layout.round_atoms = atoms;
       layout.round_atoms > 2 && partial_bytes(sizes, layout.round_atoms) > for_partials;)
    layout.round_atoms -= 2;
  room -= partial_bytes(sizes, layout.round_atoms);

  layout.scales_at = MG_ONE_LAUNCH_CONTROL_BYTES + depth * MG_ONE_LAUNCH_WARPS * MG_LOAD_BYTES;
  layout.partials_at = MG_ONE_LAUNCH_CONTROL_BYTES + depth * LEVEL_BYTES;
  layout.inputs_at = layout.partials_at + partial_bytes(sizes, layout.round_atoms);
  layout.bytes = MG_ONE_LAUNCH_CONTROL_BYTES + router_bytes;
  layout.fetches_early =
      sizes.tokens <= MG_ONE_LAUNCH_WARPS / 2 && layout.bytes <= layout.inputs_at;
  for (int phase = 0; phase < 2; phase++) {
    const int32_t cols = window_cols(sizes, rows[phase], ks[phase], room);
    layout.window_cols[phase] = cols;
    layout.bytes = mg_max(layout.bytes, layout.inputs_at + input_bytes(sizes, rows[phase], cols));
  }
  return layout;
}
