// Instantiates the Hopper kernel for each row of the kernel table.
#include "kernels/sm90/kernel.cuh"

template <class K>
static mg_sm90_entry entry() {
  return {(const void *)grouped_gemm<K>, sizeof(Shared<K>)};
}

mg_sm90_entry mg_sm90_gemm_entry(mg_kernel_id kernel) {
#define ENTRY(name, ...)                                                                           \
  if (kernel == MG_KERNEL_##name)                                                                  \
    return entry<Kernel<__VA_ARGS__>>();
  MG_SM90_KERNELS(ENTRY)
#undef ENTRY
  return {};
}
