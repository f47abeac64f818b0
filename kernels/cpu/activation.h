/* The CPU backend's activations, in FP64. */
#ifndef MG_KERNELS_CPU_ACTIVATION_H
#define MG_KERNELS_CPU_ACTIVATION_H

#include "kernels/activation.h"

/* Gives a column of w13's output, with its bias. */
typedef float mg_w13_reader(const void *source, int32_t col);

/* The activation in column `col`, without a router weight. */
double mg_cpu_activate(const mg_activation *how, mg_w13_reader *read, const void *source,
                       int32_t col);

#endif
