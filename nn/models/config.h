/* Reading the settings of a config.json. An absent key is given its default, in the config too, so
 * that a saved model does not depend on the defaults of a later release. Errors go to the scope. */
#ifndef TG_NN_MODELS_CONFIG_H
#define TG_NN_MODELS_CONFIG_H

#include <jansson.h>
#include <tilegrad/base.h>

/* A whole number from 1 to `limit`; 1 after an error. A `fallback` of 0 makes the key required. */
int64_t tg_config_size(json_t *config, const char *key, int64_t fallback, int64_t limit);

/* The same for a key whose default depends on other settings. Null or an absent key gives
 * `fallback`, and the config keeps null. */
int64_t tg_config_optional_size(json_t *config, const char *key, int64_t fallback, int64_t limit);

int64_t tg_config_count(json_t *config, const char *key, int64_t fallback); /* from 0 up */
double tg_config_number(json_t *config, const char *key, double fallback);  /* from 0 up */
double tg_config_probability(json_t *config, const char *key,
                             double fallback);                          /* below 1; null is 0 */
double tg_config_cap(json_t *config, const char *key, double fallback); /* above 0; null is 0 */
bool tg_config_switch(json_t *config, const char *key, bool fallback);
const char *tg_config_text(json_t *config, const char *key, const char *fallback);

/* A list of at most `max_length` sizes, which belongs to the config; NULL after an error.
 * `fallback` is JSON text, or NULL if the key is required. */
const json_t *tg_config_sizes(json_t *config, const char *key, const char *fallback, int64_t limit,
                              size_t max_length);

/* Takes over `value`, which may be NULL, and gives it to the key if that is absent. */
void tg_config_default(json_t *config, const char *key, json_t *value);

/* Moves the value of `alias`, if it is there, to `key`. */
void tg_config_rename(json_t *config, const char *alias, const char *key);

/* Refuses a key unless it is absent, null, false or empty. */
void tg_config_refuse(const json_t *config, const char *key);

/* Refuses any key that is not in `known`, which ends with NULL: a typo must not pass for a default.
 */
void tg_config_allow_only(json_t *config, const char *const *known);

#endif
