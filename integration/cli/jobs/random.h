/* Counter-based random numbers: any thread can make any value, in any order, and make it again. */
#ifndef CLI_JOBS_RANDOM_H
#define CLI_JOBS_RANDOM_H

#include "reference/portable.h"

/* Each use of a seed draws from a sequence of its own. */
enum random_use {
  RANDOM_INPUT,
  RANDOM_WEIGHTS,
  RANDOM_POPULARITY,
  RANDOM_ROUTING,
  RANDOM_ROUTER_WEIGHTS,
  RANDOM_W2,
  RANDOM_BIAS13,
  RANDOM_BIAS2,
  RANDOM_ORDER
};

/* Output number `counter` of the SplitMix64 generator that starts at `key`. */
PORTABLE uint64_t bits_at(uint64_t key, int64_t counter) {
  uint64_t bits = key + (uint64_t)(counter + 1) * 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return bits ^ bits >> 31;
}

PORTABLE uint64_t random_key(int64_t seed, enum random_use use) {
  return bits_at((uint64_t)seed, use);
}

/* In [0, 1). */
PORTABLE double random_fraction(uint64_t key, int64_t counter) {
  return (double)(bits_at(key, counter) >> 11) * 0x1p-53;
}

struct gaussian_pair {
  float first, second;
};

/* Two independent standard normal values, by the Box-Muller transform. */
PORTABLE struct gaussian_pair random_gaussians(uint64_t key, int64_t counter) {
  const float full_turn = 6.28318531f;
  const uint64_t bits = bits_at(key, counter);
  const float above_zero = (float)((uint32_t)(bits >> 40) + 1) * 0x1p-24f;
  const float angle = (float)((uint32_t)bits >> 8) * 0x1p-24f * full_turn;
  const float radius = sqrtf(-2 * logf(above_zero));
  const struct gaussian_pair pair = {radius * cosf(angle), radius * sinf(angle)};
  return pair;
}

#endif
