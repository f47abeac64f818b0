/* Configurations as text: "kernel=sm90_e4m3_n128_m280,cluster=2". Text is how users pin choices and
 * how tuning caches name them, so it keeps its meaning when the kernel table changes. */
#ifndef MG_MOE_CONFIG_H
#define MG_MOE_CONFIG_H

#include "kernels/family.h"
#include "moe/reason.h"

enum { MG_CONFIG_TEXT_BYTES = 192 };

mg_config mg_no_pins(void);

/* Choices that `text` leaves open are MG_UNPINNED. NULL leaves them all. */
bool mg_parse_config(const char *text, mg_config *pins, mg_reason *why);

/* False unless `text` names a kernel, and only what this library has. */
bool mg_parse_stored_config(const char *text, mg_config *config);

/* The first key that `pins` sets though their kernel has no such choice, or NULL. */
const char *mg_find_idle_pin(const mg_config *pins);

/* `pin` may be MG_UNPINNED. */
bool mg_is_in_family(int32_t kernel, int32_t pin);

/* Whether its own family has all its values. Text may have those of any. */
bool mg_is_in_range(const mg_config *config);

void mg_format_config(const mg_config *config, char text[MG_CONFIG_TEXT_BYTES]);

bool mg_obeys(const mg_config *config, const mg_config *pins);

bool mg_same_config(const mg_config *a, const mg_config *b);

#endif
