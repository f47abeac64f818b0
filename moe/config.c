#include "moe/config.h"

#include <stdio.h>
#include <string.h>

enum { MAX_KEYS = sizeof(mg_config) / sizeof(int32_t), WORD_BYTES = 48 };

typedef struct {
  mg_config_key at[MAX_KEYS];
  int32_t count;
} key_list;

static void add_key(key_list *keys, const mg_config_key *key) {
  mg_config_key *known = keys->at;
  while (known < keys->at + keys->count && known->offset != key->offset)
    known++;
  if (known == keys->at + keys->count)
    keys->at[keys->count++] = *key;
  known->low = mg_min(known->low, key->low);
  known->high = mg_max(known->high, key->high);
}

/* `kernel`, and then the keys of `family`. If that is NULL, all keys, with any family's values. */
static key_list list_keys(const mg_family *family) {
  key_list keys = {
      {MG_KEY(kernel, .high = mg_kernel_count - 1), MG_KEY(family, .high = mg_family_count - 1)},
      family ? 1 : 2};
  for (int32_t i = 0; i < mg_family_count; i++)
    for (int32_t j = 0; (!family || family == mg_families[i]) && j < mg_families[i]->key_count; j++)
      add_key(&keys, &mg_families[i]->keys[j]);
  return keys;
}

static int32_t get(const mg_config *config, const mg_config_key *key) {
  return *(const int32_t *)((const char *)config + key->offset);
}

static void set(mg_config *config, const mg_config_key *key, int32_t value) {
  *(int32_t *)((char *)config + key->offset) = value;
}

static void spell(const mg_config_key *key, int32_t value, char word[WORD_BYTES]) {
  if (key->offset == offsetof(mg_config, kernel))
    (void)snprintf(word, WORD_BYTES, "%s", mg_kernels[value].name);
  else if (key->offset == offsetof(mg_config, family))
    (void)snprintf(word, WORD_BYTES, "%s", mg_families[value]->name);
  else if (key->zero && value == 0)
    (void)snprintf(word, WORD_BYTES, "%s", key->zero);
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

static bool parse_value(const mg_config_key *key, const char *text, int length, mg_config *pins,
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
  if (key->offset == offsetof(mg_config, kernel)) /* All names would not fit. */
    return mg_refuse(why,
                     "kernel is \"%.*s\", which names no kernel. rank_gemm_configs and `moegemm "
                     "explain --all` list those that fit a problem",
                     mg_min(length, WORD_BYTES), text);
  return mg_refuse(why, "%s is \"%.*s\"; allowed: %s", key->name, mg_min(length, WORD_BYTES), text,
                   allowed);
}

static bool parse_pair(const char *text, int length, mg_config *pins, mg_reason *why) {
  const int name_length = (int)strcspn(text, "=, ");
  const key_list keys = list_keys(NULL);
  char allowed[128] = "";
  for (const mg_config_key *key = keys.at; key < keys.at + keys.count; key++) {
    if (name_length < length && equals(key->name, text, name_length))
      return parse_value(key, text + name_length + 1, length - name_length - 1, pins, why);
    append(allowed, sizeof allowed, ", ", key->name);
  }
  return mg_refuse(why, "\"%.*s\" is not key=value with one of the keys %s",
                   mg_min(length, WORD_BYTES), text, allowed);
}

mg_config mg_no_pins(void) {
  _Static_assert(MG_UNPINNED == -1, "all its bits are set");
  mg_config pins;
  memset(&pins, 0xFF, sizeof pins);
  return pins;
}

bool mg_parse_config(const char *text, mg_config *pins, mg_reason *why) {
  *pins = mg_no_pins();
  while (text && *(text += strspn(text, ", "))) {
    const size_t length = strcspn(text, ", ");
    if (!parse_pair(text, (int)(length < MG_CONFIG_TEXT_BYTES ? length : MG_CONFIG_TEXT_BYTES),
                    pins, why))
      return false;
    text += length;
  }
  return true;
}

bool mg_parse_stored_config(const char *text, mg_config *config) {
  mg_reason ignored;
  return mg_parse_config(text, config, &ignored) && config->kernel != MG_UNPINNED;
}

const char *mg_find_idle_pin(const mg_config *pins) {
  if (pins->kernel == MG_UNPINNED)
    return NULL;
  const key_list all = list_keys(NULL);
  const key_list own = list_keys(mg_family_of(pins));
  mg_config others = *pins;
  if (mg_is_in_family(pins->kernel, pins->family))
    others.family = MG_UNPINNED;
  for (int32_t i = 0; i < own.count; i++)
    set(&others, &own.at[i], MG_UNPINNED);
  for (int32_t i = 0; i < all.count; i++)
    if (get(&others, &all.at[i]) != MG_UNPINNED)
      return all.at[i].name;
  return NULL;
}

bool mg_is_in_family(int32_t kernel, int32_t pin) {
  return pin == MG_UNPINNED || mg_kernels[kernel].family == mg_families[pin];
}

bool mg_is_in_range(const mg_config *config) {
  const mg_family *family = mg_family_of(config);
  for (int32_t i = 0; i < family->key_count; i++) {
    const mg_config_key *key = &family->keys[i];
    if (get(config, key) < key->low || get(config, key) > key->high)
      return false;
  }
  return true;
}

void mg_format_config(const mg_config *config, char text[MG_CONFIG_TEXT_BYTES]) {
  text[0] = '\0';
  if (config->kernel == MG_UNPINNED)
    return;
  const key_list keys = list_keys(mg_family_of(config));
  for (const mg_config_key *key = keys.at; key < keys.at + keys.count; key++) {
    char word[WORD_BYTES];
    spell(key, get(config, key), word);
    append(text, MG_CONFIG_TEXT_BYTES, ",", key->name);
    append(text, MG_CONFIG_TEXT_BYTES, "=", word);
  }
}

bool mg_obeys(const mg_config *config, const mg_config *pins) {
  const mg_config pinned = mg_pin_config(*config, pins);
  return mg_same_config(config, &pinned);
}

bool mg_same_config(const mg_config *a, const mg_config *b) {
  return memcmp(a, b, sizeof *a) == 0;
}
