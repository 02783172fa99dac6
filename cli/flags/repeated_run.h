/* A run's run.json as a --config. */
#ifndef TG_CLI_FLAGS_REPEATED_RUN_H
#define TG_CLI_FLAGS_REPEATED_RUN_H

#include <jansson.h>
#include <stdbool.h>

bool tg_describes_run(const json_t *file);

/* The config that a user would write to repeat the run. The caller frees it; NULL on an error. */
json_t *tg_flags_to_repeat(json_t *run);

#endif
