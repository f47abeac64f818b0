/* Stands in for a family that is not built. Both of its calls return the file's `absent`. */
#ifndef MG_KERNELS_CUDA_ABSENT_H
#define MG_KERNELS_CUDA_ABSENT_H

#define ABSENT_FAMILY(name)                                                                        \
  mg_cuda_result mg_##name##_load(int32_t kernel) {                                                \
    (void)kernel;                                                                                  \
    return absent;                                                                                 \
  }                                                                                                \
  mg_cuda_result mg_##name##_run(const mg_launch *launch, const mg_gemm *gemm, void *workspace,    \
                                 void *stream) {                                                   \
    (void)launch, (void)gemm, (void)workspace, (void)stream;                                       \
    return absent;                                                                                 \
  }

#endif
