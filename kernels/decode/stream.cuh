// A warp multiplies its loads by the tokens that chose their expert, 8 at a time, and adds the
// products to its partial sums.
#ifndef MG_KERNELS_DECODE_STREAM_CUH
#define MG_KERNELS_DECODE_STREAM_CUH

#include "kernels/decode/ring.cuh"

// `rows` are those of the 8 choosers, of which `count` exist.
template <class Format>
MG_DEVICE void multiply_load(const Ring<Format> &ring, int32_t phase, Label label,
                             const uint8_t (*rows)[2], int32_t count) {
  const mg_weights &formats = ring.params.phases[MG_UP_PHASE].weights; // Both phases have the same.
  const auto *fits = (const Fit<Format> *)shared_pointer(label.fit);
  const Lane lane = ring.lane;
  const auto *inputs = (const uint16_t *)fits[rows[Tokens<Format>::mine(lane)][phase]].values;
  float2 *partials[2], totals[2];
  float factors[2];
#pragma unroll
  for (uint32_t i = 0; i < 2; i++) {
    const uint8_t *mine = rows[2 * lane.in_quad + i];
    partials[i] = (float2 *)shared_pointer(label.partial) + (8 * mine[MG_UP_PHASE] + lane.quad);
    totals[i] = *partials[i];
    factors[i] = fits[mine[phase]].factor;
  }

  float sums[1][1][4] = {};
#pragma unroll
  for (int step = 0; step < Ring<Format>::STEPS; step++)
    if (step == 0 || step < warp_uniform(label.steps)) {
      const Format only[] = {{formats, ring.values()[step], ring.scales()[step], lane}};
      const auto *first = (const uint8_t *)(inputs + (label.in_fit + step * MG_GROUP_K));
      multiply_step<MG_ATOM_TOKENS>(only, {first, 0, nullptr}, count, lane, sums);
    }

  const float2 scales = Format::row_scales(*ring.scales(), label.past_half);
  __syncwarp();
#pragma unroll
  for (uint32_t i = 0; i < 2; i++)
    if ((int32_t)(2 * lane.in_quad + i) < count)
      *partials[i] = {fmaf(factors[i], scales.x * sums[0][0][i], totals[i].x),
                      fmaf(factors[i], scales.y * sums[0][0][i + 2], totals[i].y)};
  __syncwarp();
}

template <class Format>
MG_DEVICE void run_stint(Ring<Format> &ring, const Pass &pass) {
  const Span stint = pass.stint(ring.params, ring.warp);
#pragma unroll 1
  for (int32_t left = stint.end - stint.begin; left > 0; left--) {
    const Label label = ring.take();
    const auto &choosers = *(const Choosers *)shared_pointer(label.choosers);
    const int32_t count = warp_uniform(label.steps ? choosers.count : 0);
#pragma unroll 1
    for (int32_t first = 0; first < count; first += MG_ATOM_TOKENS)
      multiply_load(ring, pass.number, label, choosers.rows + first, count - first);
    ring.request();
  }
}

#endif
