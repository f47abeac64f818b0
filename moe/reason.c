#include "moe/reason.h"

#include <stdarg.h>
#include <stdio.h>

void mg_say(mg_reason *why, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(why->text, sizeof why->text, format, arguments);
  va_end(arguments);
}
