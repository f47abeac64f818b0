/* Checks the description of a GEMM, and fills in its defaults. */
#ifndef MG_PLUGIN_CHECK_DESC_H
#define MG_PLUGIN_CHECK_DESC_H

#include "moe/config.h"
#include "moe/problem.h"

#include <moegemm.h>

/* No tensor has as many elements. It bounds TMA's strides, and keeps tile counts within 31 bits. */
#define MG_MAX_ELEMENTS (INT64_C(1) << 40)

moegemm_status mg_check_desc(const moegemm_gemm_desc *desc, mg_problem *problem, mg_config *pins,
                             moegemm_error *error);

#endif
