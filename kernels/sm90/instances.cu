// Instantiates the Hopper kernel for each row of MG_KERNEL_LIST, a part of the kernel table. The
// build compiles this file once for each part.
#include "kernels/sm90/kernel.cuh"

#ifndef MG_KERNEL_LIST
#define MG_KERNEL_LIST MG_SM90_KERNELS
#endif

#define DEFINE_ENTRY(name, ...)                                                                    \
  mg_sm90_entry mg_entry_of_##name() {                                                             \
    using K = Kernel<__VA_ARGS__>;                                                                 \
    return {(const void *)grouped_gemm<K>, sizeof(Shared<K>)};                                     \
  }
MG_KERNEL_LIST(DEFINE_ENTRY)
