/* Another stream's kernel, which holds some of the GPU's SMs. */
#ifndef MG_TESTS_NEIGHBOUR_H
#define MG_TESTS_NEIGHBOUR_H

#include <stdbool.h>

/* Returns once it holds that share of them. */
void neighbour_hold(double share);

/* Waits for it to end. Returns whether it had still held them: it gives up after some seconds. */
bool neighbour_release(void);

#endif
