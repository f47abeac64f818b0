#include "text/json.h"

#include <nlohmann/json.hpp>

using tree = nlohmann::json;

static const tree &unwrap(const json *value) {
  static const tree null;
  return value ? *reinterpret_cast<const tree *>(value) : null;
}

static const json *wrap(const tree &value) {
  return value.is_null() ? nullptr : reinterpret_cast<const json *>(&value);
}

json *parse_json(const char *text, failure *failure) try {
  std::string strict = text;
  for (const char *word : {"-Infinity", "Infinity", "NaN"})
    for (size_t at = 0; (at = strict.find(word, at)) != std::string::npos;)
      strict.replace(at, std::strlen(word), "null");
  return reinterpret_cast<json *>(new tree(tree::parse(strict, nullptr, true, true)));
} catch (const tree::exception &error) {
  describe_failure(failure, "%s", std::strchr(error.what(), ' ') + 1); // Past its [id].
  return nullptr;
}

void free_json(json *document) {
  delete reinterpret_cast<tree *>(document);
}

const json *json_member(const json *object, const char *key) {
  return unwrap(object).contains(key) ? wrap(unwrap(object)[key]) : nullptr;
}

const json *json_element(const json *array_or_object, int index) {
  const tree &all = unwrap(array_or_object);
  return all.is_structured() && size_t(index) < all.size() ? wrap(*std::next(all.begin(), index))
                                                           : nullptr;
}

const char *json_string(const json *value) {
  return unwrap(value).is_string() ? unwrap(value).get_ref<const std::string &>().c_str() : "";
}

double json_number(const json *value) {
  const tree &number = unwrap(value);
  return number.is_boolean()  ? double(number.get<bool>())
         : number.is_number() ? number.get<double>()
                              : NAN;
}

const char *spell_json(const json *value) {
  static std::string text;
  text = unwrap(value).dump(-1, ' ', false, tree::error_handler_t::replace);
  return text.c_str();
}

const char *quote_json(const char *text) {
  const tree string = text;
  return spell_json(wrap(string));
}
