/* The variables of StarPU's that a sweep may set. StarPU ignores a name that it does not know, so a
 * misspelt one would give a flat curve, and it aborts on a value that is no number. */
#ifndef TG_CLI_SWEEP_VARIABLES_H
#define TG_CLI_SWEEP_VARIABLES_H

#include <tilegrad/base.h>

/* `allows_unknown` is for a policy of the user's, which may read variables of its own. */
tg_status tg_check_variable(const char *name, const char *value, bool allows_unknown);

#endif
