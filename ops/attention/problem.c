#include "ops/attention/attention.h"

static tg_heads heads_of(const tg_view *view) {
    int64_t strides[5];
    for (int d = 0; d < 5; d++) strides[d] = view->dims[d] == 1 ? 0 : view->strides[d];
    return (tg_heads){view->data, strides[0], strides[1], strides[2], strides[3], strides[4]};
}

void tg_plan_attention(const tg_call *call, tg_attention_problem *problem) {
    const tg_attention_attrs *attrs = call->attrs;
    const tg_view *q = &call->inputs[0];
    const tg_view *v = &call->inputs[2];
    bool is_gradient = call->output_count > 1;
    *problem = (tg_attention_problem){
        .q = heads_of(q),
        .k = heads_of(&call->inputs[1]),
        .v = heads_of(v),
        .y = heads_of(is_gradient ? &call->inputs[3] : &call->outputs[0]),
        .dtype = q->dtype,
        .batches = q->dims[0],
        .heads = q->dims[1],
        .members = q->dims[2],
        .queries = q->dims[3],
        .keys = call->args[TG_ATTENTION_VALID_KEYS].integer,
        .all_keys = v->dims[3],
        .key_width = q->dims[4],
        .value_width = v->dims[4],
        .is_causal = attrs->is_causal,
        .scale = call->args[TG_ATTENTION_SCALE].number,
        .drops = attrs->has_dropout,
        .seed = call->args[TG_ATTENTION_SEED].bits,
        .call = call->args[TG_ATTENTION_CALL].bits,
        .threshold = call->args[TG_ATTENTION_THRESHOLD].bits,
        .boost = call->args[TG_ATTENTION_BOOST].number,
        .first_head = q->origin[0] * q->full[1] + q->origin[1],
        .all_heads = q->full[1],
    };
    if (attrs->has_mask) problem->mask = heads_of(&call->inputs[call->input_count - 1]);
    if (!is_gradient) return;
    problem->dq = heads_of(&call->outputs[0]);
    problem->dk = heads_of(&call->outputs[1]);
    problem->dv = heads_of(&call->outputs[2]);
}
