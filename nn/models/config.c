/* Typed getters for the keys of a config. After an error each still returns a harmless value, so
 * that a family can read all its keys and check for an error once. */
#include "nn/models/config.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

void tg_config_default(json_t *config, const char *key, json_t *value) {
    if (value && !json_object_get(config, key)) json_object_set(config, key, value);
    json_decref(value);
}

/* Takes over `fallback`. */
static const json_t *setting(json_t *config, const char *key, json_t *fallback) {
    tg_config_default(config, key, fallback);
    const json_t *value = json_object_get(config, key);
    if (!value) tg_raise(TG_ERROR_FORMAT, "the config has no \"%s\"", key);
    return value;
}

static bool is_size(const json_t *value, int64_t limit) {
    return json_integer_value(value) >= 1 && json_integer_value(value) <= limit;
}

int64_t tg_config_size(json_t *config, const char *key, int64_t fallback, int64_t limit) {
    const json_t *value = setting(config, key, fallback ? json_integer(fallback) : NULL);
    if (is_size(value, limit)) return json_integer_value(value);
    tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a whole number from 1 to %" PRId64 ", in bare digits",
             key, limit);
    return 1;
}

int64_t tg_config_optional_size(json_t *config, const char *key, int64_t fallback, int64_t limit) {
    tg_config_default(config, key, json_null());
    return json_is_null(json_object_get(config, key)) ? fallback
                                                      : tg_config_size(config, key, 0, limit);
}

int64_t tg_config_count(json_t *config, const char *key, int64_t fallback) {
    const json_t *value = setting(config, key, json_integer(fallback));
    if (json_is_integer(value) && json_integer_value(value) >= 0) return json_integer_value(value);
    tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a whole number from 0 up, in bare digits", key);
    return fallback;
}

double tg_config_number(json_t *config, const char *key, double fallback) {
    const json_t *value = setting(config, key, json_real(fallback));
    if (json_is_number(value) && json_number_value(value) >= 0) return json_number_value(value);
    tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a number from 0 up", key);
    return fallback;
}

double tg_config_probability(json_t *config, const char *key, double fallback) {
    if (json_is_null(json_object_get(config, key))) return 0;
    double probability = tg_config_number(config, key, fallback);
    if (probability >= 1) tg_raise(TG_ERROR_FORMAT, "\"%s\" must be below 1", key);
    return probability;
}

double tg_config_cap(json_t *config, const char *key, double fallback) {
    const json_t *value = setting(config, key, fallback > 0 ? json_real(fallback) : json_null());
    double cap = json_number_value(value);
    if (json_is_null(value) || (cap >= FLT_MIN && cap <= FLT_MAX)) return cap;
    tg_raise(TG_ERROR_FORMAT, "\"%s\" must be null or a number above 0 that f32 can hold", key);
    return 0;
}

bool tg_config_switch(json_t *config, const char *key, bool fallback) {
    const json_t *value = setting(config, key, json_boolean(fallback));
    if (!json_is_boolean(value)) tg_raise(TG_ERROR_FORMAT, "\"%s\" must be true or false", key);
    return json_is_true(value);
}

const char *tg_config_text(json_t *config, const char *key, const char *fallback) {
    const char *text = json_string_value(setting(config, key, json_string(fallback)));
    if (!text) tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a string", key);
    return text ? text : fallback;
}

const json_t *tg_config_sizes(json_t *config, const char *key, const char *fallback, int64_t limit,
                              size_t max_length) {
    const json_t *list = setting(config, key, fallback ? json_loads(fallback, 0, NULL) : NULL);
    bool valid = json_is_array(list) && json_array_size(list) <= max_length;
    for (size_t i = 0; valid && i < json_array_size(list); i++)
        valid = is_size(json_array_get(list, i), limit);
    if (valid) return list;
    tg_raise(TG_ERROR_FORMAT,
             "\"%s\" must be a list of at most %zu whole numbers from 1 to %" PRId64, key,
             max_length, limit);
    return NULL;
}

void tg_config_rename(json_t *config, const char *alias, const char *key) {
    json_t *value = json_object_get(config, alias);
    if (value && json_object_set(config, key, value) == 0) json_object_del(config, alias);
}

void tg_config_refuse(const json_t *config, const char *key) {
    const json_t *value = json_object_get(config, key);
    if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) > 0 ||
        json_object_size(value) > 0 || json_array_size(value) > 0)
        tg_raise(TG_ERROR_FORMAT, "the config sets \"%s\", which is not supported", key);
}

void tg_config_allow_only(json_t *config, const char *const *known) {
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        const char *const *match = known;
        while (*match && strcmp(*match, key) != 0) match++;
        if (!*match) tg_raise(TG_ERROR_FORMAT, "this model has no setting \"%s\"", key);
    }
}
