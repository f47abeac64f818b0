/* JSON, by the library yyjson. A NULL value is one that is missing or null. */
#ifndef CLI_TEXT_JSON_H
#define CLI_TEXT_JSON_H

#include "text/console.h"

struct json;
struct json_document;

/* NULL on failure. It takes comments, and Python's Infinity and NaN as null. */
struct json_document *parse_json(const char *text, struct failure *failure);
void free_json(struct json_document *document);
const struct json *json_root(struct json_document *document);

const struct json *json_member(const struct json *object, const char *key);
const struct json *json_element(const struct json *array_or_object, int index);
const char *json_string(const struct json *value); /* Empty unless it is a string. */
double json_number(const struct json *value);      /* NaN unless it is one. False and true are. */

/* A value, or a string, as JSON spells it. The text lasts until the next call of either. */
const char *spell_json(const struct json *value);
const char *quote_json(const char *text);

#endif
