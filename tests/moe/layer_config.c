#include "moe/layer_config.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define GEMM "kernel=sm90_e4m3_n64_m64_x3"

static bool parses(const char *text) {
  char copy[MG_LAYER_CONFIG_TEXT_BYTES];
  mg_layer_config config;
  (void)snprintf(copy, sizeof copy, "%s", text);
  return mg_parse_layer_config(copy, &config);
}

Test(layer_config, an_entry_names_just_the_gemms_that_its_strategy_launches) {
  cr_expect(parses("staged fuse=0 gather=1;" GEMM ";" GEMM));
  cr_expect_not(parses("staged fuse=0 gather=1;;"));
  cr_expect_not(parses("staged fuse=0 gather=1;" GEMM ";"));
  cr_expect_not(parses("staged fuse=0 gather=1;;" GEMM));
  cr_expect(parses("one_launch fuse=1 gather=1;;"));
  cr_expect_not(parses("one_launch fuse=1 gather=1;"));
  cr_expect_not(parses("one_launch fuse=1 gather=1;" GEMM ";" GEMM));
}
