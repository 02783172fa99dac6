/* Reading the settings of a config.json. An absent key is given its default, in the config too, so
 * that a saved model does not depend on the defaults of a later release. Errors go to the scope. */
#ifndef TG_NN_MODELS_CONFIG_H
#define TG_NN_MODELS_CONFIG_H

#include <jansson.h>
#include <tilegrad/base.h>

/* A whole number from 1 to `limit`; 1 after an error. A `fallback` of 0 makes the key required. */
int64_t tg_config_size(json_t *config, const char *key, int64_t fallback, int64_t limit);

/* A list of at most `max_length` such numbers, which belongs to the config; NULL after an error.
 * `fallback` is JSON text, or NULL if the key is required. */
const json_t *tg_config_sizes(json_t *config, const char *key, const char *fallback, int64_t limit,
                              size_t max_length);

/* Refuses any key that is not in `known`, which ends with NULL: a typo must not pass for a default.
 */
void tg_config_allow_only(json_t *config, const char *const *known);

#endif
