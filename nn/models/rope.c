/* Reading the settings of rotary position embeddings (RoPE) from a config, and computing their
 * frequencies. Each type of scaling slows some of the plain frequencies down, so that a longer
 * sequence turns through the angles that the model was trained on. */
#include "nn/models/rope.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ops.h>
#include <tilegrad/transformer.h>

#include "io/support.h"
#include "nn/models/config.h"

static const char original_key[] = "original_max_position_embeddings",
                  fraction_key[] = "partial_rotary_factor";

/* A rope while it is computed. */
typedef struct {
    json_t *parameters;
    json_t *outer_original; /* the original context if the config has it beside them, or NULL */
    double theta;
    int64_t head_size, context;
    int64_t width, pairs; /* of the part of a head that turns; an odd width is rounded up */
    float *values;        /* [pairs] */
    tg_rope result;
} builder;

static double positive(const builder *self, const char *key) {
    double value = json_number_value(json_object_get(self->parameters, key));
    if (!(value > 0)) tg_raise(TG_ERROR_FORMAT, "the rope needs a \"%s\" above 0", key);
    return value;
}

static double optional(const builder *self, const char *key, double fallback) {
    const json_t *value = json_object_get(self->parameters, key);
    return !value || json_is_null(value) ? fallback : positive(self, key);
}

/* For the keys of which transformers takes 0 as absent too. */
static double nonzero(const builder *self, const char *key, double fallback) {
    const json_t *value = json_object_get(self->parameters, key);
    return json_is_number(value) && json_number_value(value) == 0 ? fallback
                                                                  : optional(self, key, fallback);
}

/* Unlike the other settings, this one comes first from outside the parameters. */
static double original_context(const builder *self) {
    if (self->outer_original) json_object_set(self->parameters, original_key, self->outer_original);
    tg_config_default(self->parameters, original_key, json_integer(self->context));
    return positive(self, original_key);
}

static double plain(const builder *self, int64_t pair) {
    return pow(self->theta, -2 * (double)pair / (double)self->width);
}

static tg_tensor *frequencies_of(const builder *self) {
    for (int64_t i = 0; i < self->pairs; i++)
        if (!isfinite(self->values[i]))
            tg_raise(TG_ERROR_FORMAT, "the rope's settings give a frequency that is not finite");
    return tg_from_array(self->values, (size_t)self->pairs, TG_SHAPE(self->pairs), TG_F32);
}

static void scale_by_nothing(builder *self) {
    for (int64_t i = 0; i < self->pairs; i++) self->values[i] = (float)plain(self, i);
}

static void scale_linearly(builder *self) {
    double factor = positive(self, "factor");
    for (int64_t i = 0; i < self->pairs; i++) self->values[i] = (float)(plain(self, i) / factor);
}

/* A frequency whose wavelength, in positions, is above the long one is divided by the factor, one
 * below the short one is left alone, and those between blend the two. */
static void scale_as_llama3(builder *self) {
    double original = original_context(self), factor = positive(self, "factor");
    double longest = original / positive(self, "low_freq_factor");
    double shortest = original / positive(self, "high_freq_factor");
    if (shortest >= longest)
        tg_raise(TG_ERROR_FORMAT, "\"high_freq_factor\" must be above \"low_freq_factor\"");
    for (int64_t i = 0; i < self->pairs; i++) {
        double frequency = plain(self, i), wavelength = 2 * M_PI / frequency;
        double kept = (1 / wavelength - 1 / longest) / (1 / shortest - 1 / longest);
        kept = fmin(fmax(kept, 0), 1);
        self->values[i] = (float)(kept * frequency + (1 - kept) * frequency / factor);
    }
}

/* The number of the pair, as a real one, that makes so many turns in the original context. */
static double pair_with_turns(const builder *self, double turns, double original) {
    return (double)self->width * log(original / (2 * M_PI * turns)) / (2 * log(self->theta));
}

static double yarn_gain(double factor, double weight) {
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

/* As Llama 3's, but the blend is linear in the pair's number, and the scores are sharpened. */
static void scale_as_yarn(builder *self) {
    double original = original_context(self);
    double factor = json_is_null(json_object_get(self->parameters, "factor"))
                        ? (double)self->context / original
                        : positive(self, "factor");
    double first = pair_with_turns(self, nonzero(self, "beta_fast", 32), original);
    double last = pair_with_turns(self, nonzero(self, "beta_slow", 1), original);
    if (!json_object_get(self->parameters, "truncate") ||
        tg_config_switch(self->parameters, "truncate", true)) {
        first = floor(first);
        last = ceil(last);
    }
    first = fmax(first, 0);
    last = fmin(last, (double)self->width - 1);
    double span = last == first ? 0.001 : last - first;
    for (int64_t i = 0; i < self->pairs; i++) {
        double slowed = fmin(fmax(((double)i - first) / span, 0), 1);
        self->values[i] = (float)(plain(self, i) * (1 - slowed + slowed / factor));
    }

    double above = nonzero(self, "mscale", 0), below = nonzero(self, "mscale_all_dim", 0);
    double gain = above > 0 && below > 0 ? yarn_gain(factor, above) / yarn_gain(factor, below)
                                         : yarn_gain(factor, 1);
    self->result.scale = optional(self, "attention_factor", gain);
    self->result.extended_context = factor * original;
}

static void divide_by_list(builder *self, const char *key) {
    const json_t *factors = json_object_get(self->parameters, key);
    bool is_valid = json_array_size(factors) == (size_t)self->pairs;
    for (int64_t i = 0; is_valid && i < self->pairs; i++) {
        double factor = json_number_value(json_array_get(factors, (size_t)i));
        is_valid = factor > 0;
        self->values[i] = (float)(plain(self, i) / factor);
    }
    if (!is_valid)
        tg_raise(TG_ERROR_FORMAT, "the rope needs a \"%s\" of %" PRId64 " numbers above 0", key,
                 self->pairs);
}

/* Each frequency has a factor of its own, from one of two lists. */
static void scale_as_longrope(builder *self) {
    double original = self->result.original_context = original_context(self);
    double factor = optional(self, "factor", (double)self->context / original);
    double gain = factor > 1 ? sqrt(1 + log(factor) / log(original)) : 1;
    self->result.scale = optional(self, "attention_factor", gain);
    divide_by_list(self, "long_factor");
    self->result.long_frequencies = frequencies_of(self);
    divide_by_list(self, "short_factor");
}

static void compute(builder *self, const char *type) {
    static const struct {
        const char *type;
        void (*scale)(builder *self);
    } known[] = {{"default", scale_by_nothing},
                 {"linear", scale_linearly},
                 {"llama3", scale_as_llama3},
                 {"yarn", scale_as_yarn},
                 {"longrope", scale_as_longrope}};
    for (size_t i = 0; i < TG_LENGTH(known); i++) {
        if (strcmp(known[i].type, type) != 0) continue;
        known[i].scale(self);
        self->result.frequencies = frequencies_of(self);
        if (!isfinite((float)self->result.scale))
            tg_raise(TG_ERROR_FORMAT, "the rope's \"attention_factor\" is not finite");
        return;
    }
    tg_raise(
        TG_ERROR_FORMAT,
        "the rope type \"%s\" is not supported, only default, linear, llama3, yarn and longrope",
        type);
}

static void read_width(builder *self, const tg_rope_keys *keys) {
    int64_t head_size = self->head_size;
    const json_t *value = json_object_get(self->parameters, fraction_key);
    double fraction = json_is_number(value) ? json_number_value(value) : 1;
    if (!keys->fraction_key && fraction != 1)
        tg_raise(TG_ERROR_FORMAT, "this model_type has no \"%s\" other than 1", fraction_key);
    else if (keys->fraction_key && !(json_is_number(value) && fraction >= 0 && fraction <= 1))
        tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a number from 0 to 1", keys->fraction_key);
    else
        self->width = (int64_t)((double)head_size * fraction);
    self->pairs = (self->width + 1) / 2;
    if (2 * self->pairs > head_size)
        tg_raise(TG_ERROR_SHAPE, "rotary positions need an even \"head_dim\", not %" PRId64,
                 head_size);
}

static const char *read_type(json_t *parameters, const tg_rope_keys *keys) {
    tg_config_default(parameters, "rope_type", json_copy(json_object_get(parameters, "type")));
    const char *type = tg_config_text(parameters, "rope_type", "default");
    if (!keys->has_only_longrope || strcmp(type, "default") == 0) return type;
    if (strcmp(type, "su") != 0 && strcmp(type, "yarn") != 0 && strcmp(type, "longrope") != 0)
        tg_raise(TG_ERROR_FORMAT, "this model_type has no rope type \"%s\", only longrope", type);
    json_object_set_new(parameters, "rope_type", json_string("longrope"));
    return "longrope";
}

/* A setting in the parameters comes before one beside them. Both places are left with it. */
static void share(json_t *config, const char *outer_key, json_t *parameters, const char *key,
                  json_t *fallback) {
    tg_config_default(parameters, key, json_copy(json_object_get(config, outer_key)));
    tg_config_default(parameters, key, fallback);
    json_t *value = json_object_get(parameters, key);
    if (value) json_object_set(config, outer_key, value);
}

/* Completes the parameters too. */
static tg_rope read_rope(json_t *config, const tg_rope_keys *keys, builder self) {
    json_t *parameters = self.parameters;
    tg_config_refuse(config, "rope_interleaved");
    share(config, keys->theta_key, parameters, "rope_theta", json_real(keys->theta));
    share(config, keys->fraction_key ? keys->fraction_key : fraction_key, parameters, fraction_key,
          keys->fraction_key ? json_real(keys->fraction) : NULL);
    const char *key, *type = read_type(parameters, keys);
    json_t *value;
    json_object_foreach(parameters, key, value) {
        if (json_is_object(value))
            tg_raise(TG_ERROR_FORMAT, "this model_type has no rope of its own for \"%s\" layers",
                     key);
    }
    self.result.scale = 1;
    self.theta = positive(&self, "rope_theta");
    read_width(&self, keys);
    if (tg_error() == TG_OK && self.pairs > 0)
        self.values = tg_zeroed((size_t)self.pairs, sizeof *self.values);
    if (self.values) compute(&self, type);
    free(self.values);
    return self.result;
}

/* NULL if the key is absent, null or empty. */
static json_t *object_at(const json_t *parent, const char *key) {
    json_t *value = json_object_get(parent, key);
    if (value && !json_is_object(value) && !json_is_null(value))
        tg_raise(TG_ERROR_FORMAT, "\"%s\" must be an object or null", key);
    return json_object_size(value) > 0 ? value : NULL;
}

static bool is_scaled(const json_t *parameters) {
    const char *type = json_string_value(json_object_get(parameters, "rope_type"));
    return type && strcmp(type, "default") != 0;
}

/* For Phi-3, transformers 4 takes only a "type" and the two lists of factors. The keys that are
 * left out here are beside "rope_scaling" too. */
static json_t *shortened_for_longrope(json_t *parameters) {
    json_t *scaling = json_copy(parameters);
    const char *left_out[] = {"rope_type", "rope_theta", fraction_key, original_key};
    for (size_t i = 0; i < TG_LENGTH(left_out); i++) json_object_del(scaling, left_out[i]);
    json_object_set_new(scaling, "type", json_string("longrope"));
    return scaling;
}

static void write_scaling(json_t *config, json_t *parameters, const tg_rope_keys *keys) {
    if (is_scaled(parameters) && keys->has_only_longrope)
        json_object_set_new(config, "rope_scaling", shortened_for_longrope(parameters));
    else
        json_object_set(config, "rope_scaling", is_scaled(parameters) ? parameters : json_null());
}

tg_rope tg_config_rope(json_t *config, const tg_rope_keys *keys, int64_t head_size,
                       int64_t context) {
    json_t *newer = object_at(config, "rope_parameters"),
           *older = object_at(config, "rope_scaling");
    json_t *parameters = older || newer ? json_copy(older ? older : newer) : json_object();
    tg_rope rope = read_rope(config, keys,
                             (builder){.parameters = parameters,
                                       .outer_original = json_object_get(config, original_key),
                                       .head_size = head_size,
                                       .context = context});
    write_scaling(config, parameters, keys);
    json_object_set_new(config, "rope_parameters", parameters);
    return rope;
}

tg_rope tg_config_rope_of_layers(json_t *config, const char *layer_type, const tg_rope_keys *keys,
                                 int64_t head_size, int64_t context) {
    json_t *all = object_at(config, "rope_parameters"), *own = object_at(all, layer_type), *value;
    const char *key;
    json_object_foreach(all, key, value) {
        if (!json_is_object(value) && !json_is_null(value))
            tg_raise(TG_ERROR_FORMAT,
                     "\"rope_parameters\" must have an object for each type of layer, not \"%s\"",
                     key);
    }
    bool is_full = strcmp(layer_type, "full_attention") == 0;
    json_t *parameters = own ? json_copy(own) : json_object();
    json_t *older = is_full ? object_at(config, "rope_scaling") : NULL;
    if (older) json_object_update(parameters, older);
    /* Here transformers 4 honours the old name of the type, and transformers 5 does not. */
    if (json_object_get(older, "type") && !json_object_get(older, "rope_type"))
        tg_raise(TG_ERROR_FORMAT, "\"rope_scaling\" must call its \"type\" \"rope_type\"");
    tg_rope rope =
        read_rope(config, keys,
                  (builder){.parameters = parameters, .head_size = head_size, .context = context});
    if (is_full) write_scaling(config, parameters, keys);
    if (!all) json_object_set_new(config, "rope_parameters", json_object());
    json_object_set_new(json_object_get(config, "rope_parameters"), layer_type, parameters);
    return rope;
}

void tg_rope_retain(const tg_rope *rope) {
    if (rope->frequencies) tg_retain(rope->frequencies);
    if (rope->long_frequencies) tg_retain(rope->long_frequencies);
}

void tg_rope_release(const tg_rope *rope) {
    tg_release(rope->frequencies);
    tg_release(rope->long_frequencies);
}

bool tg_rope_is_long(const tg_rope *rope, int64_t length) {
    return rope->long_frequencies && (double)length > rope->original_context;
}

/* For each token, whether its example is longer than the original context. That is so if the token
 * which stands that far behind the example's start still belongs to it. */
static tg_tensor *in_long_example(const tg_rope *rope, tg_tensor *first_keys) {
    double last = (double)tg_dim(first_keys, 1) - 1;
    tg_tensor *beyond = tg_add(first_keys, tg_scalar(floor(rope->original_context), TG_I32));
    tg_tensor *in_row = tg_clamp(beyond, 0, last);
    return tg_logical_and(tg_equal(beyond, in_row),
                          tg_equal(tg_gather(first_keys, 1, in_row), first_keys));
}

tg_tensor *tg_rope_apply(const tg_rope *rope, tg_tensor *x, int64_t start,
                         const tg_packing *packing) {
    if (!rope->frequencies) return x;
    tg_rotary_options options = tg_rotary_defaults();
    options.start = start;
    options.scale = rope->scale;
    options.positions = packing->positions;
    bool is_long = tg_rope_is_long(rope, start + tg_dim(x, -2));
    tg_tensor *turned =
        tg_rotary_with(x, is_long ? rope->long_frequencies : rope->frequencies, &options);
    if (!is_long || !packing->first_keys) return turned;
    /* A long row may hold short examples too. */
    tg_tensor *takes_long = tg_reshape(in_long_example(rope, packing->first_keys),
                                       TG_SHAPE(tg_dim(x, 0), 1, tg_dim(x, -2), 1));
    return tg_where(takes_long, turned, tg_rotary_with(x, rope->frequencies, &options));
}
