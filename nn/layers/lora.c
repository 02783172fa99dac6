/* Choosing the weights to freeze, and the linear layers that get an adapter. */
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/lora.h>
#include <tilegrad/tape.h>

#include "io/support.h"
#include "nn/layers/linear.h"
#include "nn/modules/module.h"

tg_status tg_module_freeze(tg_module *module, const char *pattern) {
    if (!pattern) return tg_raise(TG_ERROR_ARGUMENT, "tg_module_freeze: the pattern is NULL");
    tg_scope scope = tg_scope_begin();
    tg_dict *parameters = tg_module_parameters(module, NULL);
    char *within = tg_text("%s.*", pattern);
    size_t count = within ? tg_dict_size(parameters) : 0, matches = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = tg_dict_name(parameters, i);
        if (fnmatch(pattern, name, 0) != 0 && fnmatch(within, name, 0) != 0) continue;
        tg_set_trainable(tg_dict_tensor(parameters, i), false);
        matches++;
    }
    if (matches == 0)
        tg_raise(
            TG_ERROR_ARGUMENT,
            "the pattern \"%s\" matches no parameter to freeze; a pattern covers a whole name, "
            "such as %s or %s",
            pattern, count ? tg_dict_name(parameters, 0) : "0.weight",
            count ? tg_dict_name(parameters, count / 2) : "0.bias");
    free(within);
    tg_dict_free(parameters);
    return tg_scope_pass(scope);
}

bool tg_is_lora_target(const char *name, const char *target, size_t length) {
    size_t whole = strlen(name);
    return whole >= length && memcmp(name + whole - length, target, length) == 0 &&
           (whole == length || name[whole - length - 1] == '.');
}

typedef struct {
    const char *text;
    size_t length;
} target;

/* Takes the next target from a list, with or without blanks around its commas. It is empty at the
 * list's end. */
static target next_target(const char **rest) {
    *rest += strspn(*rest, ", ");
    target next = {*rest, strcspn(*rest, ", ")};
    *rest += next.length;
    return next;
}

static bool is_listed(const char *name, const char *targets) {
    if (!targets) return true;
    for (target one; (one = next_target(&targets)).length > 0;)
        if (tg_is_lora_target(name, one.text, one.length)) return true;
    return false;
}

/* What a module has for one target, or with no `wanted.text`, for all. */
typedef struct {
    target wanted;
    size_t frozen, trainable;
    char kinds[256]; /* the last parts of its trainable layers' names, for a message */
} census;

static void count_layer(void *context, const char *name, tg_module *layer) {
    census *self = context;
    const tg_linear_state *state = tg_module_state(layer);
    bool is_trainable = tg_is_trainable(state->base.weight);
    if (state->down) tg_raise(TG_ERROR_STATE, "the layer \"%s\" has an adapter already", name);
    if (!self->wanted.text || tg_is_lora_target(name, self->wanted.text, self->wanted.length))
        ++*(is_trainable ? &self->trainable : &self->frozen);
    const char *kind = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    size_t used = strlen(self->kinds);
    if (is_trainable && !is_listed(kind, self->kinds))
        snprintf(self->kinds + used, sizeof self->kinds - used, "%s%s", used ? ", " : "", kind);
}

static void check_target(tg_module *module, target wanted) {
    census found = {.wanted = wanted};
    tg_visit_linear_layers(module, count_layer, &found);
    if (found.trainable > 0) return;
    if (!wanted.text)
        tg_raise(TG_ERROR_ARGUMENT, "there is no layer for LoRA: %s",
                 found.frozen ? "every linear layer is frozen already" : "none is linear");
    else if (found.frozen > 0)
        tg_raise(TG_ERROR_ARGUMENT,
                 "the LoRA target \"%.*s\" matches only frozen layers or a model's head, which get "
                 "no adapter",
                 (int)wanted.length, wanted.text);
    else
        tg_raise(TG_ERROR_ARGUMENT,
                 "the LoRA target \"%.*s\" matches no linear layer; there are %s",
                 (int)wanted.length, wanted.text, *found.kinds ? found.kinds : "none to train");
}

static void check_options(tg_module *module, const tg_lora_options *options) {
    if (options->rank < 1 || options->rank > TG_MAX_LORA_RANK)
        tg_raise(TG_ERROR_ARGUMENT, "LoRA's rank must be from 1 to %d, not %" PRId64,
                 TG_MAX_LORA_RANK, options->rank);
    if (!(options->alpha >= 0 && isfinite(options->alpha)))
        tg_raise(TG_ERROR_ARGUMENT, "LoRA's alpha must be above 0, not %g", options->alpha);
    if (!(options->dropout >= 0 && options->dropout < 1))
        tg_raise(TG_ERROR_ARGUMENT, "LoRA's dropout must be in [0, 1), not %g", options->dropout);
    const char *rest = options->targets;
    if (!rest) check_target(module, (target){0});
    if (rest && !rest[strspn(rest, ", ")])
        tg_raise(TG_ERROR_ARGUMENT, "the list of LoRA's targets is empty");
    for (target one; rest && (one = next_target(&rest)).length > 0;) check_target(module, one);
}

static tg_tensor *add_factor(tg_module *layer, const char *name, tg_shape shape,
                             tg_initializer initializer, tg_dtype dtype) {
    tg_layer_options options = tg_layer_defaults();
    options.dtype = dtype;
    tg_module *factor = tg_module_begin(NULL, 0);
    tg_tensor *weight = tg_module_add_weight(factor, shape, initializer, &options);
    return tg_module_graft(layer, name, tg_module_end(factor)) ? weight : NULL;
}

/* A layer that two parents share is visited twice. */
static void add_adapter(void *context, const char *name, tg_module *layer) {
    const tg_lora_options *options = context;
    tg_linear_state *state = tg_module_state(layer);
    tg_tensor *weight = state->base.weight;
    if (state->down || !tg_is_trainable(weight) || !is_listed(name, options->targets)) return;
    tg_dtype dtype = tg_dtype_of(weight) == TG_F64 ? TG_F64 : TG_F32;
    tg_tensor *down = add_factor(layer, "lora_A", TG_SHAPE(options->rank, tg_dim(weight, 1)),
                                 TG_INIT_DEFAULT, dtype);
    tg_tensor *up = add_factor(layer, "lora_B", TG_SHAPE(tg_dim(weight, 0), options->rank),
                               TG_INIT_ZEROS, dtype);
    if (!down || !up) return;
    double scale = options->alpha > 0 ? options->alpha / (double)options->rank : 1;
    *state = (tg_linear_state){state->base, down, up, scale, options->dropout};
}

tg_status tg_module_add_lora(tg_module *module, const tg_lora_options *options) {
    tg_scope scope = tg_scope_begin();
    tg_lora_options resolved = tg_lora_defaults(0);
    tg_take_options("tg_module_add_lora", &resolved, options);
    if (resolved.targets && strcmp(resolved.targets, "all-linear") == 0) resolved.targets = NULL;
    tg_dict *base = tg_module_parameters(module, NULL);
    if (tg_error() == TG_OK) check_options(module, &resolved);
    tg_visit_linear_layers(module, add_adapter, &resolved);
    for (size_t i = 0; i < tg_dict_size(base) && tg_error() == TG_OK; i++)
        tg_set_trainable(tg_dict_tensor(base, i), false);
    tg_dict_free(base);
    return tg_scope_pass(scope);
}
