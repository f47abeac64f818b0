#include "text/words.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int folded(char letter) {
  return letter == ' ' || letter == '_' ? '-' : tolower((unsigned char)letter);
}

bool same_word(const char *a, const char *b) {
  for (; *a && *b; a++, b++)
    if (folded(*a) != folded(*b))
      return false;
  return *a == *b;
}

char *trim(char *text) {
  while (isspace((unsigned char)*text))
    text++;
  size_t length = strlen(text);
  while (length > 0 && isspace((unsigned char)text[length - 1]))
    text[--length] = '\0';
  return text;
}

const char *word_for(const struct choice *choices, int32_t value) {
  for (; choices->word; choices++)
    if (choices->value == value)
      return choices->word;
  return "unknown";
}

bool parse_choice(const char *what, const char *text, const struct choice *choices, int32_t *value,
                  struct failure *failure) {
  char allowed[256] = "";
  for (const struct choice *choice = choices; choice->word; choice++) {
    if (same_word(text, choice->word)) {
      *value = choice->value;
      return true;
    }
    const char *joint = choice[1].word ? ", " : " or ";
    const size_t used = strlen(allowed);
    snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? joint : "", choice->word);
  }
  return FAIL(failure, "%s is \"%.40s\"; it must be %s", what, text, allowed);
}

bool parse_integer(const char *what, const char *text, struct range range, int64_t *value,
                   struct failure *failure) {
  char *end;
  errno = 0;
  const int64_t number = strtoll(text, &end, 10);
  if (end == text || *end || errno || number < range.least || number > range.most)
    return FAIL(failure, "%s is \"%.40s\"; it must be a whole number from %" PRId64 " to %" PRId64,
                what, text, range.least, range.most);
  *value = number;
  return true;
}
