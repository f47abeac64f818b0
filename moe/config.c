#include "moe/config.h"

#include "kernels/sm90/geometry.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  const char *name;
  size_t offset;
  int32_t low;
  int32_t high;
  bool doubles; /* Only powers of two are allowed. */
} config_key;

#define KEY(field, low, high) {#field, offsetof(mg_config, field), low, high, false}
static const config_key keys[] = {
    KEY(kernel, 0, MG_KERNEL_COUNT - 1),
    KEY(ctas, 1, 3),
    KEY(stages, 3, MG_STAGES),
    {"cluster", offsetof(mg_config, cluster), 1, MG_MAX_CLUSTER, true},
    KEY(split, 0, MG_MAX_PEERS),
    KEY(trim, 0, 1),
    KEY(queue, 0, 1),
    KEY(cohort, 1, 64),
    KEY(evict, 0, 1),
    KEY(pdl, 0, 1),
    KEY(prefetch, 0, 1),
};
#undef KEY
enum { KEYS = sizeof keys / sizeof *keys, WORD_BYTES = 48 };
_Static_assert(KEYS * sizeof(int32_t) == sizeof(mg_config), "every choice has a key");

static int32_t get(const mg_config *config, const config_key *key) {
  return *(const int32_t *)((const char *)config + key->offset);
}

static void set(mg_config *config, const config_key *key, int32_t value) {
  *(int32_t *)((char *)config + key->offset) = value;
}

static void spell(const config_key *key, int32_t value, char word[WORD_BYTES]) {
  if (key->offset == offsetof(mg_config, kernel))
    (void)snprintf(word, WORD_BYTES, "%s", mg_kernels[value].name);
  else if (key->offset == offsetof(mg_config, split) && value == 0)
    (void)snprintf(word, WORD_BYTES, "auto");
  else
    (void)snprintf(word, WORD_BYTES, "%d", value);
}

static void append(char *text, size_t capacity, const char *separator, const char *word) {
  const size_t length = strlen(text);
  (void)snprintf(text + length, capacity - length, "%s%s", length ? separator : "", word);
}

static bool equals(const char *word, const char *text, int length) {
  return strncmp(word, text, (size_t)length) == 0 && !word[length];
}

static bool parse_value(const config_key *key, const char *text, int length, mg_config *pins,
                        mg_reason *why) {
  char allowed[sizeof why->text] = "";
  for (int32_t value = key->low; value <= key->high; value += key->doubles ? value : 1) {
    char word[WORD_BYTES];
    spell(key, value, word);
    if (equals(word, text, length)) {
      set(pins, key, value);
      return true;
    }
    append(allowed, sizeof allowed, ", ", word);
  }
  return mg_refuse(why, "%s is \"%.*s\"; allowed: %s", key->name, mg_min(length, WORD_BYTES), text,
                   allowed);
}

static bool parse_pair(const char *text, int length, mg_config *pins, mg_reason *why) {
  const int name_length = (int)strcspn(text, "=, ");
  char allowed[128] = "";
  for (const config_key *key = keys; key < keys + KEYS; key++) {
    if (name_length < length && equals(key->name, text, name_length))
      return parse_value(key, text + name_length + 1, length - name_length - 1, pins, why);
    append(allowed, sizeof allowed, ", ", key->name);
  }
  return mg_refuse(why, "\"%.*s\" is not key=value with one of the keys %s",
                   mg_min(length, WORD_BYTES), text, allowed);
}

bool mg_parse_config(const char *text, mg_config *pins, mg_reason *why) {
  for (const config_key *key = keys; key < keys + KEYS; key++)
    set(pins, key, MG_UNPINNED);
  while (text && *(text += strspn(text, ", "))) {
    const size_t length = strcspn(text, ", ");
    if (!parse_pair(text, (int)(length < MG_CONFIG_TEXT_BYTES ? length : MG_CONFIG_TEXT_BYTES),
                    pins, why))
      return false;
    text += length;
  }
  return true;
}

const char *mg_find_idle_pin(const mg_config *pins) {
  if (pins->kernel == MG_UNPINNED || pins->kernel >= MG_FIRST_SM90_KERNEL)
    return NULL;
  for (const config_key *key = keys + 1; key < keys + KEYS; key++)
    if (get(pins, key) != MG_UNPINNED)
      return key->name;
  return NULL;
}

void mg_format_config(const mg_config *config, char text[MG_CONFIG_TEXT_BYTES]) {
  text[0] = '\0';
  const int count =
      config->kernel < MG_FIRST_SM90_KERNEL ? 1 : KEYS; /* Those have no other choice. */
  for (const config_key *key = keys; key < keys + count; key++) {
    char word[WORD_BYTES];
    spell(key, get(config, key), word);
    append(text, MG_CONFIG_TEXT_BYTES, ",", key->name);
    append(text, MG_CONFIG_TEXT_BYTES, "=", word);
  }
}

mg_config mg_pin_config(mg_config config, const mg_config *pins) {
  for (const config_key *key = keys; key < keys + KEYS; key++)
    if (get(pins, key) != MG_UNPINNED)
      set(&config, key, get(pins, key));
  return config;
}

bool mg_same_config(const mg_config *a, const mg_config *b) {
  return memcmp(a, b, sizeof *a) == 0;
}
