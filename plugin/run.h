/* Checks the arguments of a run, and hands it to the plan's backend. */
#ifndef MG_PLUGIN_RUN_H
#define MG_PLUGIN_RUN_H

#include <moegemm.h>

moegemm_status mg_run_gemm(const moegemm_plan *plan, const moegemm_gemm_args *args,
                           moegemm_error *error);

#endif
