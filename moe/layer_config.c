#include "moe/layer_config.h"

#include "moe/strategy.h"

#include <stdio.h>
#include <string.h>

mg_layer_config mg_gemmless_config(int32_t strategy) {
  return (mg_layer_config){strategy, 1, 1, mg_no_pins(), mg_no_pins()};
}

bool mg_parse_strategy(const char *name, int32_t *strategy, mg_reason *why) {
  *strategy = MG_UNPINNED;
  if (!name || !*name)
    return true;
  char allowed[128] = "";
  for (int32_t i = 0, length = 0; i < mg_strategy_count; i++) {
    if (strcmp(name, mg_strategies[i]->name) == 0)
      *strategy = i;
    length += snprintf(allowed + length, sizeof allowed - (size_t)length, "%s%s", i ? ", " : "",
                       mg_strategies[i]->name);
  }
  return *strategy != MG_UNPINNED ||
         mg_refuse(why, "strategy is \"%.48s\"; allowed: %s", name, allowed);
}

static bool parse_flag(const char *word, const char *key, int32_t *flag) {
  const size_t length = strlen(key);
  if (!word || strncmp(word, key, length) != 0)
    return false;
  *flag = strcmp(word + length, "=1") == 0;
  return *flag || strcmp(word + length, "=0") == 0;
}

/* Only the staged strategy launches GEMMs. Any other leaves their configs empty. */
static bool parse_gemm(const char *text, int32_t strategy, mg_config *config) {
  *config = mg_no_pins();
  return text && (strategy == MG_STAGED ? mg_parse_stored_config(text, config) : !*text);
}

bool mg_parse_layer_config(char *text, mg_layer_config *config) {
  mg_reason ignored;
  return mg_parse_strategy(strsep(&text, " "), &config->strategy, &ignored) &&
         config->strategy != MG_UNPINNED && parse_flag(strsep(&text, " "), "fuse", &config->fuse) &&
         parse_flag(strsep(&text, ";"), "gather", &config->gather) &&
         parse_gemm(strsep(&text, ";"), config->strategy, &config->w13) &&
         parse_gemm(text, config->strategy, &config->w2);
}

void mg_format_layer_config(const mg_layer_config *config, char text[MG_LAYER_CONFIG_TEXT_BYTES]) {
  char w13[MG_CONFIG_TEXT_BYTES];
  char w2[MG_CONFIG_TEXT_BYTES];
  mg_format_config(&config->w13, w13);
  mg_format_config(&config->w2, w2);
  (void)snprintf(text, MG_LAYER_CONFIG_TEXT_BYTES, "%.24s fuse=%d gather=%d;%s;%s",
                 mg_strategies[config->strategy]->name, config->fuse != 0, config->gather != 0, w13,
                 w2);
}

bool mg_layer_obeys(const mg_layer_config *config, const mg_layer_config *pins) {
  return mg_allows(pins->strategy, config->strategy) && mg_allows(pins->fuse, config->fuse) &&
         mg_allows(pins->gather, config->gather) && mg_obeys(&config->w13, &pins->w13) &&
         mg_obeys(&config->w2, &pins->w2);
}
