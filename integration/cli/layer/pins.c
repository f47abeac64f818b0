#include "layer/pins.h"

#include <string.h>

#include "options.h"

#define SEPARATORS ", "

static const struct choice SWITCHES[] =
    CHOICES({"1", MOEGEMM_ON}, {"0", MOEGEMM_OFF}, {"on", MOEGEMM_ON}, {"off", MOEGEMM_OFF},
            {"auto", MOEGEMM_AUTO});

/* Moves past the next "key=value" of a list. False at its end. */
static bool take_pair(const char **list, struct config_text *pair) {
  *list += strspn(*list, SEPARATORS);
  const size_t length = strcspn(*list, SEPARATORS);
  snprintf(pair->text, sizeof pair->text, "%.*s", (int)length, *list);
  *list += length;
  return length > 0;
}

/* What follows `prefix` in `text`, or NULL if it starts otherwise. */
static const char *after(const char *prefix, const char *text) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool pin_gemm(char *config, const char *pair, struct failure *failure) {
  return append_item(config, GEMM_CONFIG_BYTES, ",", "%s", pair) ||
         FAIL(failure, "--config has more than %d bytes for one GEMM", GEMM_CONFIG_BYTES - 1);
}

static bool pin(const char *pair, struct pins *pins, struct failure *failure) {
  const char *fuse = after("fuse=", pair), *gather = after("gather=", pair);
  const char *w13 = after("w13.", pair), *w2 = after("w2.", pair);
  const char *strategy = after("strategy=", pair);
  if (strategy && *strategy)
    return snprintf(pins->strategy, sizeof pins->strategy, "%s", strategy) > 0;
  if (fuse)
    return parse_choice("fuse in --config", fuse, SWITCHES, &pins->fuse, failure);
  if (gather)
    return parse_choice("gather in --config", gather, SWITCHES, &pins->gather, failure);
  if (after("family=", pair))
    return pin_gemm(pins->w13, pair, failure) && pin_gemm(pins->w2, pair, failure);
  if (w13 && *w13)
    return pin_gemm(pins->w13, w13, failure);
  if (w2 && *w2)
    return pin_gemm(pins->w2, w2, failure);
  return FAIL(
      failure,
      "--config has \"%.60s\"; a layer takes fuse=, gather=, strategy=, family=, w13.KEY= and "
      "w2.KEY=, each with a value",
      pair);
}

bool parse_pins(const char *text, struct pins *pins, struct failure *failure) {
  *pins = (struct pins){.fuse = MOEGEMM_AUTO, .gather = MOEGEMM_AUTO};
  if (same_word(text, DEFAULT_CONFIG))
    return true;
  for (struct config_text pair; take_pair(&text, &pair);)
    if (!pin(pair.text, pins, failure))
      return false;
  return true;
}

struct pins pins_of(const char *text) {
  struct pins pins;
  parse_pins(text, &pins, &(struct failure){0});
  return pins;
}

moegemm_layer_desc pinned(moegemm_layer_desc desc, const struct pins *pins) {
  desc.strategy = pins->strategy;
  desc.fuse = pins->fuse;
  desc.gather = pins->gather;
  desc.w13_config = *pins->w13 ? pins->w13 : NULL;
  desc.w2_config = *pins->w2 ? pins->w2 : NULL;
  return desc;
}

/* The library's configs always fit. */
static void append_gemm(struct config_text *plan, const char *prefix, const char *config) {
  for (struct config_text pair; take_pair(&config, &pair);)
    append_item(plan->text, sizeof plan->text, ",", "%s%s", prefix, pair.text);
}

struct config_text spell_pins(const char *strategy, int fuse, int gather, const char *w13,
                              const char *w2) {
  struct config_text plan;
  if (*w13) /* Its GEMMs imply the strategy. */
    snprintf(plan.text, sizeof plan.text, "fuse=%d,gather=%d", fuse, gather);
  else
    snprintf(plan.text, sizeof plan.text, "strategy=%s", strategy);
  append_gemm(&plan, "w13.", w13);
  append_gemm(&plan, "w2.", w2);
  return plan;
}

struct config_text kernel_in(const char *config) {
  struct config_text kernel = {""};
  const char *pair = strstr(config, "kernel=");
  if (pair)
    take_pair(&(const char *){strchr(pair, '=') + 1}, &kernel);
  return kernel;
}
