#include "text/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yyjson.h>

static const yyjson_write_flag WRITING =
    YYJSON_WRITE_ESCAPE_UNICODE | YYJSON_WRITE_ALLOW_INVALID_UNICODE;

static const struct json *wrap(yyjson_val *value) {
  const bool is_null =
      yyjson_is_null(value) || (yyjson_is_real(value) && !isfinite(yyjson_get_real(value)));
  return is_null ? NULL : (const struct json *)value;
}

struct json_document *parse_json(const char *text, struct failure *failure) {
  yyjson_read_err error;
  yyjson_doc *document =
      yyjson_read_opts((char *)text, strlen(text),
                       YYJSON_READ_ALLOW_COMMENTS | YYJSON_READ_ALLOW_INF_AND_NAN, NULL, &error);
  if (!document) {
    size_t line = 1;
    for (size_t at = 0; at < error.pos; at++)
      line += text[at] == '\n';
    describe_failure(failure, "%s at line %zu", error.msg, line);
  }
  return (struct json_document *)document;
}

void free_json(struct json_document *document) {
  yyjson_doc_free((yyjson_doc *)document);
}

const struct json *json_root(struct json_document *document) {
  return wrap(yyjson_doc_get_root((yyjson_doc *)document));
}

const struct json *json_member(const struct json *object, const char *key) {
  return wrap(yyjson_obj_get((yyjson_val *)object, key));
}

const struct json *json_element(const struct json *array_or_object, int index) {
  yyjson_obj_iter members = yyjson_obj_iter_with((yyjson_val *)array_or_object);
  for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));)
    if (members.idx == (size_t)index + 1)
      return wrap(yyjson_obj_iter_get_val(key));
  return wrap(yyjson_arr_get((yyjson_val *)array_or_object, (size_t)index));
}

const char *json_string(const struct json *value) {
  return yyjson_is_str((yyjson_val *)value) ? yyjson_get_str((yyjson_val *)value) : "";
}

double json_number(const struct json *value) {
  yyjson_val *number = (yyjson_val *)value;
  return yyjson_is_bool(number)  ? yyjson_get_bool(number)
         : yyjson_is_num(number) ? yyjson_get_num(number)
                                 : NAN;
}

const char *spell_json(const struct json *value) {
  static char *text;
  free(text);
  text = yyjson_val_write((yyjson_val *)value, WRITING, NULL);
  return text ? text : "null";
}

const char *quote_json(const char *text) {
  yyjson_val string = {0};
  yyjson_set_str(&string, text);
  return spell_json((const struct json *)&string);
}
