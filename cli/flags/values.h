/* Parsing the text of one flag. */
#ifndef TG_CLI_FLAGS_VALUES_H
#define TG_CLI_FLAGS_VALUES_H

#include "cli/flags/table.h"

/* Sets the flag's field, or raises an error that says what the flag takes. `text` is NULL for a
 * switch, and must last as long as the arguments. */
void tg_store_flag(const tg_flag *which, const char *text, tg_arguments *arguments);

#endif
