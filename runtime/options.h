#ifndef TG_RUNTIME_OPTIONS_H
#define TG_RUNTIME_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

/* Lays the caller's options, which may be NULL or from an older and smaller struct, over
 * `defaults`. Raises an error for a size that no release has had. */
bool tg_take_options(const char *name, void *defaults, const void *given);

#endif
