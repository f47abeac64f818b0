/* Checks the description of a GEMM, and fills in its defaults. */
#ifndef MG_PLUGIN_CHECK_DESC_H
#define MG_PLUGIN_CHECK_DESC_H

#include "kernels/problem.h"
#include "moe/config.h"

#include <moegemm.h>

moegemm_status mg_check_desc(const moegemm_gemm_desc *desc, mg_problem *problem, mg_config *pins,
                             moegemm_error *error);

#endif
