/* Turns a call's views, attributes and args into a tg_attention_problem, which every kernel and the
 * account start from. */
#include "ops/attention/attention.h"

static tg_heads heads_of(const tg_view *view) {
    int64_t strides[5];
    for (int d = 0; d < 5; d++) strides[d] = view->dims[d] == 1 ? 0 : view->strides[d];
    return (tg_heads){view->data, strides[0], strides[1], strides[2], strides[3], strides[4]};
}

void tg_describe_attention(const tg_call *call, tg_attention_problem *problem) {
    const tg_attention_attrs *attrs = call->attrs;
    const tg_view *q = &call->inputs[0];
    const tg_view *v = &call->inputs[2];
    bool is_gradient = call->input_count >= TG_ATTENTION_GRADIENT_INPUTS;
    const tg_view *results = is_gradient ? &call->inputs[TG_ATTENTION_Y] : call->outputs;
    const tg_arg usual[TG_ATTENTION_ARGS] = {
        [TG_ATTENTION_SCALE] = {.number = 1}, [TG_ATTENTION_VALID_KEYS] = {.integer = v->dims[3]}};
    const tg_arg *args = call->args ? call->args : usual;
    *problem = (tg_attention_problem){
        .q = heads_of(q),
        .k = heads_of(&call->inputs[1]),
        .v = heads_of(v),
        .y = heads_of(&results[0]),
        .logsumexp = heads_of(&results[1]),
        .dtype = q->dtype,
        .is_gradient = is_gradient,
        .batches = q->dims[0],
        .heads = q->dims[1],
        .members = q->dims[2],
        .queries = q->dims[3],
        .keys = args[TG_ATTENTION_VALID_KEYS].integer,
        .all_keys = v->dims[3],
        .key_width = q->dims[4],
        .value_width = v->dims[4],
        .is_causal = attrs->is_causal,
        .is_packed = attrs->is_packed,
        .window = attrs->window,
        .soft_cap = attrs->soft_cap,
        .scale = args[TG_ATTENTION_SCALE].number,
        .drops = attrs->has_dropout,
        .seed = args[TG_ATTENTION_SEED].bits,
        .call = args[TG_ATTENTION_CALL].bits,
        .threshold = args[TG_ATTENTION_THRESHOLD].bits,
        .keep_scale = attrs->has_dropout ? args[TG_ATTENTION_KEEP_SCALE].number : 1,
        .first_batch = q->origin[0],
        .first_head = q->origin[0] * q->full[1] + q->origin[1],
        .all_heads = q->full[1],
    };
    const tg_view *optional = &call->inputs[is_gradient ? TG_ATTENTION_GRADIENT_INPUTS : 3];
    if (attrs->has_mask) problem->mask = heads_of(optional++);
    if (attrs->is_packed) problem->first_keys = heads_of(optional);
    if (!is_gradient) return;
    problem->dy = heads_of(&call->inputs[TG_ATTENTION_DY]);
    problem->dq = heads_of(&call->outputs[0]);
    problem->dk = heads_of(&call->outputs[1]);
    problem->dv = heads_of(&call->outputs[2]);
}
