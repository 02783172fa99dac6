/* Reading the settings of rotary position embeddings (RoPE) from a config, and computing their
 * frequencies. */
#include "nn/models/rope.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "nn/models/config.h"

/* Llama 3's scaling: a frequency whose wavelength, in positions, is above `long_wavelength` is
 * divided by `factor`, one below `short_wavelength` is left alone, and those between blend the two.
 * With both limits 0, all are divided, which is linear scaling. */
typedef struct {
    double theta, factor, short_wavelength, long_wavelength;
} rope;

static double frequency(const rope *self, int64_t pair, int64_t head_size) {
    double plain = pow(self->theta, -2 * (double)pair / (double)head_size),
           wavelength = 2 * M_PI / plain;
    if (wavelength > self->long_wavelength) return plain / self->factor;
    if (wavelength < self->short_wavelength) return plain;
    double kept = (1 / wavelength - 1 / self->long_wavelength) /
                  (1 / self->short_wavelength - 1 / self->long_wavelength);
    return kept * plain + (1 - kept) * plain / self->factor;
}

static double positive(json_t *parameters, const char *key) {
    double value = json_number_value(json_object_get(parameters, key));
    if (!(value > 0)) tg_raise(TG_ERROR_FORMAT, "the rope needs a \"%s\" above 0", key);
    return value;
}

/* One object with all the settings, by transformers' order of precedence. */
static json_t *gather(json_t *config) {
    json_t *given = NULL;
    const char *keys[] = {"rope_parameters", "rope_scaling"};
    for (size_t i = 0; i < TG_LENGTH(keys); i++) {
        json_t *value = json_object_get(config, keys[i]);
        if (value && !json_is_object(value) && !json_is_null(value))
            tg_raise(TG_ERROR_FORMAT, "\"%s\" must be an object or null", keys[i]);
        if (json_object_size(value) > 0) given = value;
    }
    json_t *parameters = given ? json_copy(given) : json_object();
    const char *inherited[] = {"rope_theta", "partial_rotary_factor"};
    for (size_t i = 0; i < TG_LENGTH(inherited); i++)
        tg_config_default(parameters, inherited[i],
                          json_copy(json_object_get(config, inherited[i])));
    tg_config_default(parameters, "rope_theta", json_real(10000));
    tg_config_default(parameters, "rope_type", json_copy(json_object_get(parameters, "type")));
    return parameters;
}

static void read_llama3(json_t *config, json_t *parameters, int64_t context, rope *result) {
    const char *key = "original_max_position_embeddings";
    if (json_object_get(config, key))
        json_object_set(parameters, key, json_object_get(config, key));
    tg_config_default(parameters, key, json_integer(context));
    double original = positive(parameters, key);
    result->factor = positive(parameters, "factor");
    result->long_wavelength = original / positive(parameters, "low_freq_factor");
    result->short_wavelength = original / positive(parameters, "high_freq_factor");
    if (result->short_wavelength >= result->long_wavelength)
        tg_raise(TG_ERROR_FORMAT, "\"high_freq_factor\" must be above \"low_freq_factor\"");
}

static rope read_rope(json_t *config, int64_t context) {
    json_t *parameters = gather(config);
    rope result = {.theta = positive(parameters, "rope_theta"), .factor = 1};
    const char *type = tg_config_text(parameters, "rope_type", "default");
    bool is_plain = strcmp(type, "default") == 0;
    if (strcmp(type, "llama3") == 0)
        read_llama3(config, parameters, context, &result);
    else if (strcmp(type, "linear") == 0)
        result.factor = positive(parameters, "factor");
    else if (!is_plain)
        tg_raise(TG_ERROR_FORMAT,
                 "the rope type \"%s\" is not supported, only default, linear and llama3", type);
    const json_t *part = json_object_get(parameters, "partial_rotary_factor");
    if (json_is_number(part) && json_number_value(part) != 1)
        tg_raise(TG_ERROR_FORMAT, "a \"partial_rotary_factor\" other than 1 is not supported");
    const char *key;
    json_t *value;
    json_object_foreach(parameters, key, value) {
        if (json_is_object(value))
            tg_raise(TG_ERROR_FORMAT, "a rope of its own for \"%s\" layers is not supported", key);
    }

    json_object_set_new(config, "rope_theta", json_real(result.theta));
    json_object_set(config, "rope_scaling", is_plain ? json_null() : parameters);
    json_object_set_new(config, "rope_parameters", parameters);
    return result;
}

tg_tensor *tg_config_rope(json_t *config, int64_t head_size, int64_t context) {
    tg_config_refuse(config, "rope_interleaved");
    rope settings = read_rope(config, context);
    if (head_size % 2 != 0)
        tg_raise(TG_ERROR_SHAPE, "rotary positions need an even \"head_dim\", not %" PRId64,
                 head_size);
    int64_t pairs = head_size / 2;
    float *values = tg_error() == TG_OK ? tg_zeroed((size_t)pairs, sizeof *values) : NULL;
    if (!values) return tg_error_tensor();
    for (int64_t i = 0; i < pairs; i++) values[i] = (float)frequency(&settings, i, head_size);
    tg_tensor *frequencies = tg_from_array(values, (size_t)pairs, TG_SHAPE(pairs), TG_F32);
    free(values);
    return frequencies;
}
