#include "text/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const yyjson_write_flag WRITING =
    YYJSON_WRITE_ESCAPE_UNICODE | YYJSON_WRITE_ALLOW_INVALID_UNICODE;

static yyjson_val *unless_null(yyjson_val *value) {
  const bool is_null =
      yyjson_is_null(value) || (yyjson_is_real(value) && !isfinite(yyjson_get_real(value)));
  return is_null ? NULL : value;
}

yyjson_doc *parse_json(const char *text, struct failure *failure) {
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
  return document;
}

yyjson_val *json_member(yyjson_val *object, const char *key) {
  return unless_null(yyjson_obj_get(object, key));
}

yyjson_val *json_element(yyjson_val *array_or_object, int index) {
  yyjson_obj_iter members = yyjson_obj_iter_with(array_or_object);
  for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));)
    if (members.idx == (size_t)index + 1)
      return unless_null(yyjson_obj_iter_get_val(key));
  return unless_null(yyjson_arr_get(array_or_object, (size_t)index));
}

const char *json_string(yyjson_val *value) {
  return yyjson_is_str(value) ? yyjson_get_str(value) : "";
}

double json_number(yyjson_val *value) {
  return yyjson_is_bool(value)  ? yyjson_get_bool(value)
         : yyjson_is_num(value) ? yyjson_get_num(value)
                                : NAN;
}

const char *spell_json(yyjson_val *value) {
  static char *text;
  free(text);
  text = yyjson_val_write(value, WRITING, NULL);
  return text ? text : "null";
}

const char *quote_json(const char *text) {
  yyjson_val string = {0};
  yyjson_set_str(&string, text);
  return spell_json(&string);
}
