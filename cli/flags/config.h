/* Reading the file of --config. docs/runs.md gives the rules to users. */
#ifndef TG_CLI_FLAGS_CONFIG_H
#define TG_CLI_FLAGS_CONFIG_H

#include <jansson.h>

#include "cli/flags.h"

/* The file's flags as the command line would give them: an object with a list for each flag's name,
 * which has a text for each use, or a null for a switch that is on. Keys and types are checked, but
 * not what the texts say. The caller frees it; NULL on an error. */
json_t *tg_read_config(const char *path, tg_command_id command);

/* Whether a flag that is typed or swept, with this value, sets aside the file's flag `name`. */
bool tg_flag_overrules(const char *flag, const char *value, const char *name);

#endif
