/* Making primitives, which is all that differs between oneDNN 2 and 3. */
#include "ops/onednn/primitive.h"

#include <string.h>

#define TRY(expression)                                                                            \
    do {                                                                                           \
        dnnl_status_t tried = (expression);                                                        \
        if (tried != dnnl_success) return tried;                                                   \
    } while (0)

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t layout_ref;
#define REF(layout) (layout)
#define layout_by_strides dnnl_memory_desc_create_with_strides
#define layout_by_tag dnnl_memory_desc_create_with_tag
#define free_layout dnnl_memory_desc_destroy
#define append_sum(ops) dnnl_post_ops_append_sum(ops, 1, 0, dnnl_data_type_undef)
#define append_relu(ops) dnnl_post_ops_append_eltwise(ops, dnnl_eltwise_relu, 0, 0)
#else
typedef const dnnl_memory_desc_t *layout_ref;
#define REF(layout) (&(layout))
#define layout_by_strides dnnl_memory_desc_init_by_strides
#define layout_by_tag dnnl_memory_desc_init_by_tag
#define free_layout(layout) ((void)0)
#define append_sum(ops) dnnl_post_ops_append_sum(ops, 1)
#define append_relu(ops) dnnl_post_ops_append_eltwise(ops, 1, dnnl_eltwise_relu, 0, 0)
#endif

/* What must be freed whether or not the making succeeds. */
typedef struct {
    dnnl_engine_t engine;
    dnnl_memory_desc_t given[TG_DNN_TENSORS];
    dnnl_memory_desc_t any_weights;
    dnnl_post_ops_t post_ops;
    dnnl_primitive_attr_t attributes;
    dnnl_post_ops_t summing_ops;
    dnnl_primitive_attr_t summing;
    dnnl_primitive_desc_t forward;
    dnnl_primitive_desc_t chosen;
} descriptors;

static const int dnnl_args[][TG_DNN_TENSORS] = {
    [TG_DNN_MATMUL] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST},
    [TG_DNN_CONV] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST},
    [TG_DNN_CONV_INPUT_GRADIENT] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, 0, DNNL_ARG_DIFF_DST},
    [TG_DNN_CONV_WEIGHT_GRADIENT] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS,
                                     DNNL_ARG_DIFF_DST},
};

#if DNNL_VERSION_MAJOR < 3
static bool is_named(const_dnnl_primitive_desc_t choice, const char *part) {
    const char *name = "";
    dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, (void *)&name);
    return strstr(name, part) != NULL;
}

/* For the bf16 products of a backward pass, oneDNN 2's first choice short of AMX is slower than its
 * second, and half as fast when it adds to a large result. */
static void prefer_gemm(descriptors *w, const void *op, dnnl_primitive_desc_t *made) {
    dnnl_primitive_desc_iterator_t choices = NULL;
    if (is_named(*made, "amx") || is_named(*made, "gemm:") ||
        dnnl_primitive_desc_iterator_create(&choices, op, w->attributes, w->engine, NULL))
        return;
    dnnl_primitive_desc_t second = dnnl_primitive_desc_iterator_next(choices) == dnnl_success
                                       ? dnnl_primitive_desc_iterator_fetch(choices)
                                       : NULL;
    bool is_better = second && is_named(second, "gemm:");
    dnnl_primitive_desc_destroy(is_better ? *made : second);
    if (is_better) *made = second;
    dnnl_primitive_desc_iterator_destroy(choices);
}
#endif

static dnnl_status_t describe(descriptors *w, const tg_dnn_problem *p, tg_dnn_kind kind,
                              dnnl_primitive_desc_t *made) {
    layout_ref source = REF(w->given[TG_DNN_SOURCE]);
    layout_ref weights =
        kind == TG_DNN_MATMUL ? REF(w->given[TG_DNN_WEIGHTS]) : REF(w->any_weights);
    layout_ref bias = p->tensors[TG_DNN_BIAS].rank ? REF(w->given[TG_DNN_BIAS]) : NULL;
    layout_ref result = REF(w->given[TG_DNN_RESULT]);
    const dnnl_dims_t stride = {p->stride[0], p->stride[1]};
    const dnnl_dims_t dilates = {p->dilates[0], p->dilates[1]};
    const dnnl_dims_t padding = {p->padding[0], p->padding[1]};
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
    if (kind == TG_DNN_MATMUL)
        return dnnl_matmul_primitive_desc_create(made, w->engine, source, weights, bias, result,
                                                 w->attributes);
    if (kind == TG_DNN_CONV)
        return dnnl_convolution_forward_primitive_desc_create(
            made, w->engine, dnnl_forward_training, direct, source, weights, bias, result, stride,
            dilates, padding, padding, w->attributes);
    if (kind == TG_DNN_CONV_INPUT_GRADIENT)
        return dnnl_convolution_backward_data_primitive_desc_create(
            made, w->engine, direct, source, weights, result, stride, dilates, padding, padding,
            w->forward, w->attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        made, w->engine, direct, source, weights, bias, result, stride, dilates, padding, padding,
        w->forward, w->attributes);
#else
    union {
        dnnl_matmul_desc_t matmul;
        dnnl_convolution_desc_t conv;
    } op;
    if (kind == TG_DNN_MATMUL)
        TRY(dnnl_matmul_desc_init(&op.matmul, source, weights, bias, result));
    else if (kind == TG_DNN_CONV)
        TRY(dnnl_dilated_convolution_forward_desc_init(&op.conv, dnnl_forward_training, direct,
                                                       source, weights, bias, result, stride,
                                                       dilates, padding, padding));
    else if (kind == TG_DNN_CONV_INPUT_GRADIENT)
        TRY(dnnl_dilated_convolution_backward_data_desc_init(
            &op.conv, direct, source, weights, result, stride, dilates, padding, padding));
    else
        TRY(dnnl_dilated_convolution_backward_weights_desc_init(
            &op.conv, direct, source, weights, bias, result, stride, dilates, padding, padding));
    TRY(dnnl_primitive_desc_create(made, &op, w->attributes, w->engine, w->forward));
    if (p->is_bf16[TG_DNN_WEIGHTS] && p->tensors[TG_DNN_WEIGHTS].strides[1] == 1)
        prefer_gemm(w, &op, made);
    return dnnl_success;
#endif
}

static dnnl_status_t make_attributes(dnnl_primitive_attr_t *attributes, dnnl_post_ops_t *ops,
                                     bool sums, bool has_relu) {
    TRY(dnnl_post_ops_create(ops));
    if (sums) TRY(append_sum(*ops));
    if (has_relu) TRY(append_relu(*ops));
    TRY(dnnl_primitive_attr_create(attributes));
    return dnnl_primitive_attr_set_post_ops(*attributes, *ops);
}

static dnnl_status_t describe_layouts(descriptors *w, const tg_dnn_problem *problem) {
    for (int t = 0; t < TG_DNN_TENSORS; t++) {
        const tg_dnn_tensor *tensor = &problem->tensors[t];
        dnnl_dims_t dims = {0};
        dnnl_dims_t strides = {0};
        memcpy(dims, tensor->dims, sizeof tensor->dims);
        memcpy(strides, tensor->strides, sizeof tensor->strides);
        if (tensor->rank > 0)
            TRY(layout_by_strides(&w->given[t], (int)tensor->rank, dims,
                                  problem->is_bf16[t] ? dnnl_bf16 : dnnl_f32, strides));
        if (t == TG_DNN_WEIGHTS)
            TRY(layout_by_tag(&w->any_weights, (int)tensor->rank, dims, dnnl_f32,
                              dnnl_format_tag_any));
    }
    return dnnl_success;
}

static int64_t reserve(tg_dnn_primitive *self, layout_ref layout) {
    int64_t offset = self->workspace_bytes;
    self->workspace_bytes += tg_round_up((int64_t)dnnl_memory_desc_get_size(layout), 256);
    return offset;
}

/* Gradient primitives cannot add to their results, so the reorder after them does. */
static dnnl_status_t make_operand(tg_dnn_primitive *self, descriptors *w, int t) {
    tg_dnn_operand *operand = &self->operands[t];
    operand->dnnl_arg = dnnl_args[self->problem.kind][t];
    operand->is_written =
        operand->dnnl_arg == DNNL_ARG_DIFF_WEIGHTS || operand->dnnl_arg == DNNL_ARG_DIFF_BIAS;
    layout_ref given = REF(w->given[t]);
    TRY(dnnl_memory_create(&operand->memory, given, w->engine, DNNL_MEMORY_NONE));
    layout_ref wanted =
        dnnl_primitive_desc_query_md(w->chosen, dnnl_query_exec_arg_md, operand->dnnl_arg);
    bool sums = operand->is_written && self->problem.accumulates;
    if (!sums && dnnl_memory_desc_equal(given, wanted)) return dnnl_success;

    operand->staged_offset = reserve(self, wanted);
    TRY(dnnl_memory_create(&operand->staged, wanted, w->engine, DNNL_MEMORY_NONE));
    dnnl_primitive_desc_t reorder = NULL;
    TRY(dnnl_reorder_primitive_desc_create(&reorder, operand->is_written ? wanted : given,
                                           w->engine, operand->is_written ? given : wanted,
                                           w->engine, sums ? w->summing : NULL));
    dnnl_status_t status = dnnl_primitive_create(&operand->reorder, reorder);
    dnnl_primitive_desc_destroy(reorder);
    return status;
}

static dnnl_status_t make(tg_dnn_primitive *self, descriptors *w) {
    const tg_dnn_problem *problem = &self->problem;
    tg_dnn_kind kind = (tg_dnn_kind)problem->kind;
    TRY(describe_layouts(w, problem));
    TRY(make_attributes(&w->attributes, &w->post_ops, problem->accumulates && kind == TG_DNN_MATMUL,
                        problem->has_relu));
    TRY(dnnl_primitive_attr_set_scratchpad_mode(w->attributes, dnnl_scratchpad_mode_user));
    TRY(make_attributes(&w->summing, &w->summing_ops, true, false));
    if (kind > TG_DNN_CONV) TRY(describe(w, problem, TG_DNN_CONV, &w->forward));
    TRY(describe(w, problem, kind, &w->chosen));
    TRY(dnnl_primitive_create(&self->primitive, w->chosen));

    layout_ref scratchpad = dnnl_primitive_desc_query_md(w->chosen, dnnl_query_scratchpad_md, 0);
    reserve(self, scratchpad);
    TRY(dnnl_memory_create(&self->scratchpad, scratchpad, w->engine, DNNL_MEMORY_NONE));
    for (int t = 0; t < TG_DNN_TENSORS; t++)
        if (problem->tensors[t].rank > 0) TRY(make_operand(self, w, t));
    return dnnl_success;
}

dnnl_status_t tg_dnn_create(tg_dnn_primitive *self, dnnl_engine_t engine) {
    descriptors w = {.engine = engine};
    dnnl_status_t status = make(self, &w);
    for (int t = 0; t < TG_DNN_TENSORS; t++) free_layout(w.given[t]);
    free_layout(w.any_weights);
    dnnl_post_ops_destroy(w.post_ops);
    dnnl_post_ops_destroy(w.summing_ops);
    dnnl_primitive_attr_destroy(w.attributes);
    dnnl_primitive_attr_destroy(w.summing);
    dnnl_primitive_desc_destroy(w.forward);
    dnnl_primitive_desc_destroy(w.chosen);
    return status;
}

void tg_dnn_destroy(tg_dnn_primitive *self) {
    for (int t = 0; t < TG_DNN_TENSORS; t++) {
        dnnl_memory_destroy(self->operands[t].memory);
        dnnl_memory_destroy(self->operands[t].staged);
        dnnl_primitive_destroy(self->operands[t].reorder);
    }
    dnnl_memory_destroy(self->scratchpad);
    dnnl_primitive_destroy(self->primitive);
    *self = (tg_dnn_primitive){0};
}
