#include "moe/tuning.h"

#include "moe/files.h"
#include "moe/tuning_keys.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "moegemm-tuning "
static const char header[] = MAGIC "1\n";
static const char trailer_format[] = "checksum %016" PRIx64 "\n";

enum { HEADER_BYTES = sizeof header - 1, TRAILER_BYTES = 26, LINE_BYTES = 1024 };
enum { KEY_FIELD, DEVICE_FIELD, SHAPE_FIELD, ROWS_FIELD, TIME_FIELD, CONFIG_FIELD, FIELDS };

/* An entry serves batches up to this many times as large or as small. */
static const double nearby_rows = 1.5;

/* ---- Reading ---- */

/* On success, the entries are the whole lines between the header and the trailer. */
static bool check_frame(const mg_text *text, mg_reason *why) {
  if (strncmp(text->data, MAGIC, strlen(MAGIC)) != 0)
    return mg_refuse(why, "it is not a moegemm tuning cache");
  const long version = strtol(text->data + strlen(MAGIC), NULL, 10);
  if (version > 1)
    return mg_refuse(why, "it has format version %ld, and this library reads version 1", version);
  if (text->length < HEADER_BYTES + TRAILER_BYTES || strlen(text->data) != text->length)
    return mg_refuse(why, "it is damaged: cut short, or not text");
  const size_t body = text->length - TRAILER_BYTES;
  char trailer[TRAILER_BYTES + 1];
  (void)snprintf(trailer, sizeof trailer, trailer_format, XXH64(text->data, body, 0));
  if (strncmp(text->data, header, HEADER_BYTES) != 0 || text->data[body - 1] != '\n' ||
      strcmp(text->data + body, trailer) != 0)
    return mg_refuse(why, "it is damaged: its checksum does not match");
  return true;
}

static const char *next_line(const char *line) {
  return strchr(line, '\n') + 1;
}

/* Returns false if the line is for another device, or for a kernel that this library lacks. */
static bool parse_entry(const char *line, const char *device, mg_tuning_entry *entry) {
  char copy[LINE_BYTES];
  char *fields[FIELDS];
  char *rest = copy;
  (void)snprintf(copy, sizeof copy, "%.*s", (int)strcspn(line, "\n"), line);
  for (int i = 0; i < FIELDS; i++)
    fields[i] = strsep(&rest, "\t");
  if (!fields[CONFIG_FIELD] || strcmp(fields[DEVICE_FIELD], device) != 0)
    return false;
  entry->is_layer = strncmp(fields[SHAPE_FIELD], MG_LAYER_PREFIX, strlen(MG_LAYER_PREFIX)) == 0;
  entry->key = strtoull(fields[KEY_FIELD], NULL, 16);
  entry->rows = (int32_t)strtol(fields[ROWS_FIELD], NULL, 10);
  return entry->rows > 0 &&
         (entry->is_layer ? mg_parse_layer_config(fields[CONFIG_FIELD], &entry->layer)
                          : mg_parse_stored_config(fields[CONFIG_FIELD], &entry->gemm));
}

static bool add_entries(mg_tuning *tuning, const mg_text *text, const char *device,
                        mg_reason *why) {
  const char *end = text->data + text->length - TRAILER_BYTES;
  size_t capacity = tuning->count + 1;
  for (const char *line = text->data + HEADER_BYTES; line < end; line = next_line(line))
    capacity++;
  mg_tuning_entry *entries = realloc(tuning->entries, capacity * sizeof *entries);
  if (!entries)
    return mg_refuse(why, "there is no memory for its %zu entries", capacity);
  tuning->entries = entries;

  const size_t before = tuning->count;
  for (const char *line = text->data + HEADER_BYTES; line < end; line = next_line(line))
    tuning->count += parse_entry(line, device, &entries[tuning->count]);
  return tuning->count > before ||
         mg_refuse(why, "it has no entry for this device and its usable SMs (%s)", device);
}

bool mg_tuning_load(mg_tuning *tuning, const char *path, const mg_profile *profile,
                    mg_reason *why) {
  char device[MG_NAME_BYTES];
  mg_name_device(profile, device);
  mg_text text = {0};
  const bool loaded = mg_read_file(path, &text, why) && check_frame(&text, why) &&
                      add_entries(tuning, &text, device, why);
  free(text.data);
  return loaded;
}

void mg_tuning_free(mg_tuning *tuning) {
  free(tuning->entries);
  *tuning = (mg_tuning){0};
}

static const mg_tuning_entry *find_nearest(const mg_tuning *tuning, mg_identity of, bool is_layer) {
  const mg_tuning_entry *nearest = NULL;
  double least = log(nearby_rows);
  for (size_t i = 0; i < tuning->count; i++) {
    const mg_tuning_entry *entry = &tuning->entries[i];
    const double distance = fabs(log((double)entry->rows / of.rows));
    /* Of equals, the one loaded last. */
    if (entry->key == of.key && entry->is_layer == is_layer && distance <= least) {
      nearest = entry;
      least = distance;
    }
  }
  return nearest;
}

const mg_config *mg_tuning_find(const mg_tuning *tuning, const mg_problem *problem,
                                const mg_profile *profile) {
  const mg_tuning_entry *entry = find_nearest(tuning, mg_identify_gemm(problem, profile), false);
  return entry ? &entry->gemm : NULL;
}

const mg_layer_config *mg_tuning_find_layer(const mg_tuning *tuning, const mg_layer_problem *layer,
                                            const mg_profile *profile) {
  const mg_tuning_entry *entry = find_nearest(tuning, mg_identify_layer(layer, profile), true);
  return entry ? &entry->layer : NULL;
}

/* ---- Writing ---- */

typedef struct {
  char text[LINE_BYTES];
  size_t name_bytes; /* The fields up to the rows, which say which older line it replaces. */
} new_line;

static void put(mg_text *text, const char *bytes, size_t length) {
  memcpy(text->data + text->length, bytes, length);
  text->length += length;
}

static bool merge_line(const mg_text *current, const void *context, mg_text *updated,
                       mg_reason *why) {
  const new_line *added = context;
  if (current->length && !check_frame(current, why))
    return false;
  updated->data = malloc(current->length + HEADER_BYTES + LINE_BYTES + TRAILER_BYTES + 1);
  if (!updated->data)
    return mg_refuse(why, "there is no memory to rewrite it");

  put(updated, header, HEADER_BYTES);
  if (current->length) {
    const char *end = current->data + current->length - TRAILER_BYTES;
    for (const char *line = current->data + HEADER_BYTES; line < end; line = next_line(line))
      if (strncmp(line, added->text, added->name_bytes) != 0)
        put(updated, line, (size_t)(next_line(line) - line));
  }
  put(updated, added->text, strlen(added->text));
  (void)snprintf(updated->data + updated->length, TRAILER_BYTES + 1, trailer_format,
                 XXH64(updated->data, updated->length, 0));
  updated->length += TRAILER_BYTES;
  return true;
}

static bool store(const char *path, mg_identity of, const char *choice, double us, mg_reason *why) {
  new_line line;
  line.name_bytes = (size_t)snprintf(line.text, LINE_BYTES, "%016" PRIx64 "\t%s\t%s\t%d\t", of.key,
                                     of.device, of.shape, of.rows);
  /* Whole nanoseconds, since the host's locale may have a decimal comma. */
  (void)snprintf(line.text + line.name_bytes, LINE_BYTES - line.name_bytes, "%lld\t%s\n",
                 llround(us * 1e3), choice);
  return mg_update_file(path, merge_line, &line, why);
}

bool mg_tuning_store(const char *path, const mg_problem *problem, const mg_profile *profile,
                     const mg_config *config, double us, mg_reason *why) {
  char choice[MG_CONFIG_TEXT_BYTES];
  mg_format_config(config, choice);
  return store(path, mg_identify_gemm(problem, profile), choice, us, why);
}

bool mg_tuning_store_layer(const char *path, const mg_layer_problem *layer,
                           const mg_profile *profile, const mg_layer_config *config, double us,
                           mg_reason *why) {
  char choice[MG_LAYER_CONFIG_TEXT_BYTES];
  mg_format_layer_config(config, choice);
  return store(path, mg_identify_layer(layer, profile), choice, us, why);
}
