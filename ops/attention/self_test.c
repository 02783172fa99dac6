/* The self-tests of fused attention, against the plain path by strips. Their sequences end inside a
 * tile, and two query heads share a key head, since those are the cases in which a kernel's
 * indexing would go wrong. */
#include "ops/attention/self_test.h"

#include "ops/attention/attention.h"

extern const tg_op tg_op_attention, tg_op_attention_gradient;

enum { MEMBERS = 2 };

/* Both paths round the weights, their gradient and the results to bf16, at different points. */
static const double TOLERANCE = 0.03;

typedef struct {
    int64_t queries, keys, width;
    tg_attention_attrs attrs;
} sample;

typedef enum { FORWARD = 1, BACKWARD = 2 } passes;

/* For 70 queries and 140 keys. One example ends inside a tile, the next has one token, and the last
 * leaves a whole tile of keys to be skipped. */
static double first_key_of(int64_t query) {
    return query < 20 ? 3 : query == 20 ? 90 : query < 60 ? 91 : 130;
}

static void add_optional_inputs(tg_call *call, tg_view mask, tg_view first_keys) {
    const tg_attention_attrs *attrs = call->attrs;
    if (attrs->has_mask) call->inputs[call->input_count++] = mask;
    if (attrs->is_packed) call->inputs[call->input_count++] = first_keys;
}

static void try_sample(tg_self_test *test, const sample *s, passes compared) {
    const tg_arg args[TG_ATTENTION_ARGS] = {
        [TG_ATTENTION_SCALE] = {.number = 1 / sqrt((double)s->width)},
        [TG_ATTENTION_VALID_KEYS] = {.integer = s->keys},
        [TG_ATTENTION_THRESHOLD] = {.bits = 3U << 30},
        [TG_ATTENTION_KEEP_SCALE] = {.number = 4.0 / 3}};
    const tg_shape by_query = TG_SHAPE(1, 1, MEMBERS, s->queries, s->width);
    const tg_shape by_key = TG_SHAPE(1, 1, 1, s->keys, s->width);
    const tg_shape shapes[] = {by_query, by_key, by_key};
    tg_call call = {.attrs = &s->attrs, .args = args, .output_count = 2};
    for (int i = TG_ATTENTION_Q; i <= TG_ATTENTION_V; i++)
        call.inputs[i] = tg_self_test_view(test, TG_BF16, shapes[i]);
    tg_view mask = tg_self_test_view(test, TG_BOOL, TG_SHAPE(1, 1, 1, s->queries, s->keys));
    tg_view first_keys = tg_self_test_view(test, TG_I32, TG_SHAPE(1, 1, 1, s->queries, 1));
    tg_self_test_fill(test, &first_keys, first_key_of);
    call.input_count = TG_ATTENTION_V + 1;
    add_optional_inputs(&call, mask, first_keys);
    call.outputs[0] = tg_self_test_view(test, TG_BF16, by_query);
    call.outputs[1] = tg_self_test_view(test, TG_F32, TG_SHAPE(1, 1, MEMBERS, s->queries, 1));
    if (compared & FORWARD)
        tg_self_test_compare(test, &tg_op_attention, call, TOLERANCE);
    else
        tg_self_test_call_plainly(test, &tg_op_attention, call);
    if (!(compared & BACKWARD)) return;

    call.inputs[TG_ATTENTION_Y] = call.outputs[0];
    call.inputs[TG_ATTENTION_LOGSUMEXP] = call.outputs[1];
    call.inputs[TG_ATTENTION_DY] = tg_self_test_view(test, TG_BF16, by_query);
    call.input_count = TG_ATTENTION_GRADIENT_INPUTS;
    add_optional_inputs(&call, mask, first_keys);
    call.output_count = TG_COUNT_OF(shapes);
    for (int o = 0; o < call.output_count; o++)
        call.outputs[o] = tg_self_test_view(test, TG_BF16, shapes[o]);
    tg_self_test_compare(test, &tg_op_attention_gradient, call, TOLERANCE);
}

/* One sample for each compiled variant: three widths, each plain, with a mask and dropout, and with
 * a soft cap. The windows end inside a tile, and most of them hide a whole one. The cap is so low
 * that it changes most scores. Packing is compiled into every variant, and has one more sample. */
void tg_self_test_flash_attention(tg_self_test *test) {
    const tg_attention_attrs causal = {.is_causal = true};
    const tg_attention_attrs filtered = {.has_mask = true, .has_dropout = true};
    const tg_attention_attrs local = {.window = 5, .is_causal = true};
    const tg_attention_attrs capped = {.window = 5, .soft_cap = 1, .is_causal = true};
    const tg_attention_attrs packed = {.is_causal = true, .is_packed = true};
    tg_attention_attrs with_all = capped;
    with_all.has_mask = with_all.has_dropout = true;
    const sample samples[] = {{70, 131, 64, causal}, {20, 70, 40, filtered}, {70, 140, 16, capped},
                              {9, 80, 128, local},   {9, 70, 96, filtered},  {9, 80, 80, with_all},
                              {9, 70, 256, causal},  {9, 20, 136, filtered}, {9, 20, 256, capped},
                              {70, 140, 8, packed}};
    for (int s = 0; s < TG_COUNT_OF(samples); s++)
        try_sample(test, &samples[s], FORWARD | BACKWARD);
}

/* cuDNN compiles a kernel for each shape, which delays start-up, so it gets only two samples. The
 * heads of the second are wider than one tile, and do not fill two. */
static void try_cudnn(tg_self_test *test, passes compared) {
    try_sample(test, &(sample){136, 136, 64, {.is_causal = true}}, compared);
    try_sample(test, &(sample){72, 72, 80, {.is_causal = true}}, compared);
}

void tg_self_test_cudnn_attention(tg_self_test *test) {
    try_cudnn(test, FORWARD);
}

void tg_self_test_cudnn_attention_gradient(tg_self_test *test) {
    try_cudnn(test, BACKWARD);
}
