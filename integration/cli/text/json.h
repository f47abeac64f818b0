/* Beside yyjson's own calls. A NULL value is one that is missing or null. */
#ifndef CLI_TEXT_JSON_H
#define CLI_TEXT_JSON_H

#include <yyjson.h>

#include "text/console.h"

/* NULL on failure. It takes comments, and Python's Infinity and NaN as null. */
yyjson_doc *parse_json(const char *text, struct failure *failure);

yyjson_val *json_member(yyjson_val *object, const char *key);
yyjson_val *json_element(yyjson_val *array_or_object, int index);
const char *json_string(yyjson_val *value); /* Empty unless it is a string. */
double json_number(yyjson_val *value);      /* NaN unless it is one. False and true are. */

/* A value, or a string, as JSON spells it. The text lasts until the next call of either. */
const char *spell_json(yyjson_val *value);
const char *quote_json(const char *text);

#endif
