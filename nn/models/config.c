#include "nn/models/config.h"

#include <inttypes.h>
#include <string.h>

/* Takes over `fallback`. */
static const json_t *setting(json_t *config, const char *key, json_t *fallback) {
    if (fallback && !json_object_get(config, key)) json_object_set(config, key, fallback);
    json_decref(fallback);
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
    tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a whole number from 1 to %" PRId64, key, limit);
    return 1;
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

void tg_config_allow_only(json_t *config, const char *const *known) {
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        const char *const *match = known;
        while (*match && strcmp(*match, key) != 0) match++;
        if (!*match) tg_raise(TG_ERROR_FORMAT, "this model has no setting \"%s\"", key);
    }
}
