#include "moe/tuning.h"

#include "moe/files.h"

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

enum { HEADER_BYTES = sizeof header - 1, TRAILER_BYTES = 26, LINE_BYTES = 1024, NAME_BYTES = 192 };
enum { KEY_FIELD, DEVICE_FIELD, SHAPE_FIELD, ROWS_FIELD, TIME_FIELD, CONFIG_FIELD, FIELDS };

/* An entry serves batches up to this many times as large or as small. */
static const double nearby_rows = 1.5;

/* ---- Keys ---- */

typedef struct {
  char device[NAME_BYTES];
  char shape[NAME_BYTES];
  uint64_t key;
} identity;

static void name_device(const mg_profile *profile, char name[NAME_BYTES]) {
  (void)snprintf(name, NAME_BYTES, "%s/sm_%d/%d", profile->device_name, profile->compute_capability,
                 mg_usable_sms(profile));
}

static int32_t size_or_zero(int32_t size) {
  return size == MG_WHOLE ? 0 : size;
}

static identity identify(const mg_problem *problem, const mg_profile *profile) {
  const mg_formats *formats = &problem->formats;
  const mg_grouping *block = &formats->weight_scales;
  char blocks[32] = "";
  if (block->rows != MG_BLOCK_N || block->cols != MG_GROUP_K)
    (void)snprintf(blocks, sizeof blocks, ",block=%dx%d", size_or_zero(block->rows),
                   size_or_zero(block->cols));
  identity of;
  name_device(profile, of.device);
  (void)snprintf(of.shape, sizeof of.shape, "%s,experts=%d,n=%d,k=%d,%s*%s,group=%d%s%s",
                 mg_layout_name(problem->capacity.layout), problem->capacity.experts, problem->n,
                 problem->k, mg_type_name(formats->input), mg_type_name(formats->weights),
                 size_or_zero(formats->input_scales.cols), blocks,
                 problem->batch_invariant ? ",invariant" : "");
  of.key = XXH64(of.shape, strlen(of.shape), XXH64(of.device, strlen(of.device), 0));
  return of;
}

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
  mg_reason ignored;
  if (!fields[CONFIG_FIELD] || strcmp(fields[DEVICE_FIELD], device) != 0 ||
      !mg_parse_config(fields[CONFIG_FIELD], &entry->config, &ignored))
    return false;
  entry->key = strtoull(fields[KEY_FIELD], NULL, 16);
  entry->rows = (int32_t)strtol(fields[ROWS_FIELD], NULL, 10);
  return entry->rows > 0 && entry->config.kernel != MG_UNPINNED;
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
  char device[NAME_BYTES];
  name_device(profile, device);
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

const mg_config *mg_tuning_find(const mg_tuning *tuning, const mg_problem *problem,
                                const mg_profile *profile) {
  const uint64_t key = identify(problem, profile).key;
  const mg_config *nearest = NULL;
  double least = log(nearby_rows);
  for (size_t i = 0; i < tuning->count; i++) {
    const mg_tuning_entry *entry = &tuning->entries[i];
    const double distance = fabs(log((double)entry->rows / problem->expected_rows));
    if (entry->key == key && distance <= least) { /* Of equals, the one loaded last. */
      nearest = &entry->config;
      least = distance;
    }
  }
  return nearest;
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

bool mg_tuning_store(const char *path, const mg_problem *problem, const mg_profile *profile,
                     const mg_config *config, double us, mg_reason *why) {
  const identity of = identify(problem, profile);
  char choice[MG_CONFIG_TEXT_BYTES];
  mg_format_config(config, choice);
  new_line line;
  line.name_bytes = (size_t)snprintf(line.text, LINE_BYTES, "%016" PRIx64 "\t%s\t%s\t%d\t", of.key,
                                     of.device, of.shape, problem->expected_rows);
  /* Whole nanoseconds, since the host's locale may have a decimal comma. */
  (void)snprintf(line.text + line.name_bytes, LINE_BYTES - line.name_bytes, "%lld\t%s\n",
                 llround(us * 1e3), choice);
  return mg_update_file(path, merge_line, &line, why);
}
