// Operations on one float that C lacks.
#ifndef MG_KERNELS_STAGES_FLOATS_CUH
#define MG_KERNELS_STAGES_FLOATS_CUH

#include "kernels/cuda/threads.cuh"

// Unlike fminf and fmaxf, these three keep a NaN.
#if __CUDA_ARCH__ >= 860
MG_DEVICE float at_most(float value, float limit) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(limit));
  return value;
}

MG_DEVICE float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

MG_DEVICE float within(float value, float limit) {
  asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(value) : "f"(limit));
  return value;
}
#else
MG_DEVICE float at_most(float value, float limit) {
  return value > limit ? limit : value;
}

MG_DEVICE float larger(float a, float b) {
  return a > b || isnan(a) ? a : b;
}

MG_DEVICE float within(float value, float limit) {
  return copysignf(at_most(fabsf(value), limit), value);
}
#endif

MG_DEVICE float approximate_log2(float value) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

MG_DEVICE float approximate_sqrt(float value) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

MG_DEVICE float approximate_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

MG_DEVICE float approximate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// Division with one reciprocal for many quotients. A correction by the exact remainder rounds each
// as IEEE division does, unless it is so small that 8 bits make it zero anyway.
struct Divisor {
  float value;
  float reciprocal;

  MG_DEVICE float divide(float x) const {
    const float estimate = x * reciprocal;
    return fmaf(-fmaf(estimate, value, -x), reciprocal, estimate); // These signs keep a zero's.
  }
};

MG_DEVICE Divisor make_divisor(float value) {
  const float estimate = approximate_reciprocal(value);
  return {value, fmaf(estimate, fmaf(-value, estimate, 1), estimate)};
}

#endif
