/* Why something was refused or chosen, in words for the user. */
#ifndef MG_MOE_REASON_H
#define MG_MOE_REASON_H

#include <stdbool.h>

typedef struct {
  char text[488];
} mg_reason;

__attribute__((format(printf, 2, 3))) void mg_say(mg_reason *why, const char *format, ...);

/* For `return mg_refuse(why, ...)`. A macro, so that compilers see that it is false. */
#define mg_refuse(...) (mg_say(__VA_ARGS__), false)

#endif
