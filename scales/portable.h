/* For headers that compile both as C on the host and as device code, so that tests without a GPU
 * run the very code that the GPU does. */
#ifndef MG_SCALES_PORTABLE_H
#define MG_SCALES_PORTABLE_H

#include <stdbool.h>
#include <stdint.h>

/* MG_PORTABLE functions also shape templates, hence constexpr, which MG_PORTABLE_INLINE ones cannot
 * be. An MG_PORTABLE_WARP function is called by a whole warp, whose lanes the host runs as a loop.
 */
#ifdef __CUDACC__
#define MG_PORTABLE __host__ __device__ __forceinline__ constexpr
#define MG_PORTABLE_INLINE __host__ __device__ __forceinline__
#define MG_PORTABLE_WARP __device__ __forceinline__
#define MG_FOR_EACH_LANE(lane) if (const int32_t lane = (int32_t)(threadIdx.x % 32); true)
#define MG_COUNT_LANES(condition) __popc(__ballot_sync(0xFFFFFFFF, condition))
#define MG_MARK_LANES(lane, condition) __ballot_sync(0xFFFFFFFF, condition)
#define MG_LEAST_OF_LANES(so_far, value) __reduce_min_sync(0xFFFFFFFF, value)
#define MG_LOWEST_BIT(bits) (__ffs((int32_t)(bits)) - 1)
#else
#define MG_PORTABLE static inline
#define MG_PORTABLE_INLINE static inline
#define MG_PORTABLE_WARP static inline
#define MG_FOR_EACH_LANE(lane) for (int32_t lane = 0; (lane) < 32; (lane)++)
#define MG_COUNT_LANES(condition) (condition)
#define MG_MARK_LANES(lane, condition) ((uint32_t)(condition) << (lane))
#define MG_LEAST_OF_LANES(so_far, value) ((value) < (so_far) ? (value) : (so_far))
#define MG_LOWEST_BIT(bits) __builtin_ctz(bits)
#endif

MG_PORTABLE int32_t mg_min(int32_t a, int32_t b) {
  return a < b ? a : b;
}
MG_PORTABLE int32_t mg_max(int32_t a, int32_t b) {
  return a > b ? a : b;
}

MG_PORTABLE int32_t mg_clamp(int32_t value, int32_t low, int32_t high) {
  return mg_min(mg_max(value, low), high);
}

/* For operands that are not negative. A GPU divides unsigned numbers faster. */
MG_PORTABLE int32_t mg_div(int32_t a, int32_t b) {
  return (int32_t)((uint32_t)a / (uint32_t)b);
}

MG_PORTABLE int32_t mg_ceil_div(int32_t a, int32_t b) {
  return (int32_t)(((uint32_t)a + (uint32_t)b - 1) / (uint32_t)b);
}

MG_PORTABLE int32_t mg_round_up(int32_t a, int32_t b) {
  return mg_ceil_div(a, b) * b;
}

/* The last of `count` rising numbers that is at most `value`, as the first is. */
MG_PORTABLE int32_t mg_bisect(const int32_t *numbers, int32_t count, int32_t value) {
  int32_t low = 0;
  for (int32_t high = count; high - low > 1;) {
    const int32_t middle = (low + high) / 2;
    if (numbers[middle] <= value)
      low = middle;
    else
      high = middle;
  }
  return low;
}

#endif
