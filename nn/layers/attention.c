/* tg_attention_layer: multi-head attention between four linear projections. */
#include <inttypes.h>
#include <tilegrad/nn.h>
#include <tilegrad/ops.h>
#include <tilegrad/transformer.h>

static const char name[] = "tg_attention_layer";

typedef struct {
    tg_module *query, *key, *value, *output;
    int64_t head_width;
    tg_attention_layer_options settings;
} attention_layer;

/* [..., T, heads * D] as [..., heads, T, D]. */
static tg_tensor *split_heads(tg_tensor *x, int64_t head_width) {
    if (tg_check(x) != TG_OK) return x;
    tg_shape shape = tg_shape_of(x);
    shape.dims[shape.rank - 1] /= head_width;
    shape.dims[shape.rank++] = head_width;
    return tg_transpose(tg_reshape(x, shape), -2, -3);
}

static bool is_sequence(const tg_tensor *x) {
    if (tg_check(x) != TG_OK) return false;
    if (tg_rank(x) >= 2 && tg_rank(x) < TG_MAX_RANK) return true;
    tg_raise(TG_ERROR_SHAPE, "%s: the shape %s is not [..., positions, width] of rank 7 at most",
             name, tg_format_shape(tg_shape_of(x)).text);
    return false;
}

static tg_tensor *attention_forward(void *state, const tg_module_call *call) {
    const attention_layer *self = state;
    tg_tensor *x = tg_call_input(call, 0);
    tg_tensor *source = tg_call_input(call, 1) ? tg_call_input(call, 1) : x;
    if (!is_sequence(x) || !is_sequence(source)) return tg_error_tensor();
    tg_attention_options options = tg_attention_defaults();
    options.causal = self->settings.causal;
    options.mask = tg_call_input(call, 2);
    options.dropout = tg_call_is_training(call) ? self->settings.dropout : 0;
    tg_tensor *q = split_heads(tg_forward(self->query, x), self->head_width);
    tg_tensor *k = split_heads(tg_forward(self->key, source), self->head_width);
    tg_tensor *v = split_heads(tg_forward(self->value, source), self->head_width);
    tg_tensor *heads = tg_attention(q, k, v, &options);
    return tg_forward(self->output, tg_flatten(tg_transpose(heads, -2, -3), -2));
}

static tg_status check_attention(int64_t width, int64_t heads,
                                 const tg_attention_layer_options *settings) {
    if (width < 1 || heads < 1 || width % heads != 0)
        return tg_raise(TG_ERROR_SHAPE, "%s: %" PRId64 " heads do not divide the width %" PRId64,
                        name, heads, width);
    if (settings->groups < 1 || heads % settings->groups != 0)
        return tg_raise(TG_ERROR_SHAPE, "%s: %" PRId64 " groups do not divide %" PRId64 " heads",
                        name, settings->groups, heads);
    if (!(settings->dropout >= 0 && settings->dropout <= 1))
        return tg_raise(TG_ERROR_ARGUMENT, "%s: the dropout %g is outside 0 to 1", name,
                        settings->dropout);
    return TG_OK;
}

/* Each projection's seed is a large step from the last. Layers that a user seeds with 1, 2, 3 then
 * share no seed, and so no weights. */
static tg_module *add_projection(tg_module *module, const char *role, int64_t in, int64_t out,
                                 tg_layer_options *options) {
    options->seed += 0x9E3779B97F4A7C15U;
    return tg_module_add_child(module, role, tg_linear_layer(in, out, options));
}

tg_module *tg_attention_layer(int64_t width, int64_t heads,
                              const tg_attention_layer_options *attention,
                              const tg_layer_options *options) {
    tg_attention_layer_options resolved = tg_attention_layer_defaults();
    tg_layer_options each = tg_layer_defaults();
    if (tg_take_options(name, &resolved, attention) != TG_OK ||
        tg_take_options(name, &each, options) != TG_OK)
        return NULL;
    if (resolved.groups == 0) resolved.groups = heads;
    if (check_attention(width, heads, &resolved) != TG_OK) return NULL;
    tg_module *module = tg_module_begin(attention_forward, sizeof(attention_layer));
    if (!module) return NULL;
    attention_layer *self = tg_module_state(module);
    self->settings = resolved;
    self->head_width = width / heads;
    int64_t shared_width = resolved.groups * self->head_width;
    self->query = add_projection(module, "query", width, width, &each);
    self->key = add_projection(module, "key", width, shared_width, &each);
    self->value = add_projection(module, "value", width, shared_width, &each);
    self->output = add_projection(module, "output", width, width, &each);
    return tg_module_end(module);
}
