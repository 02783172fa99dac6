/* The descriptors and public functions of embedding, gather and scatter_add. Reading and adding are
 * each other's gradients. */
#include "ops/elementwise/elementwise.h"
#include "ops/lookup/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <tilegrad/functional.h>

extern const tg_op tg_op_embedding, tg_op_embedding_gradient, tg_op_gather, tg_op_scatter_add;

typedef struct {
    char ids[TG_MAX_RANK + 1];
    char items[TG_MAX_RANK + 1];
    char table[TG_MAX_RANK + 1];
} terms;

/* The indexed axis is 'v'. */
static terms name_axes(const tg_signature *node) {
    int axis = *(const int32_t *)node->attrs;
    if (axis == TG_BY_ROWS) return (terms){"*", "*w", "vw"};
    terms named = {{0}, {0}, {0}};
    for (int d = 0; d < node->inputs[0]->shape.rank; d++)
        named.ids[d] = named.items[d] = named.table[d] = (char)('a' + d);
    named.table[axis] = 'v';
    return named;
}

static void apply_axes(const tg_signature *node, tg_rule *rule, const char *ids, const char *input,
                       const char *result) {
    char text[4 * (TG_MAX_RANK + 2)];
    snprintf(text, sizeof text, "%s,%s,%s->%s", ids, input, result, result);
    tg_rule_name_axes(rule, node, text);
    if (*(const int32_t *)node->attrs == TG_BY_ROWS) rule->inputs[1].strides = TG_STRIDES_ROWS;
    const tg_shape *shape = &node->inputs[0]->shape;
    rule->flops = 200 * (double)tg_product(shape->dims, shape->rank);
}

static void reading_axes(const tg_signature *node, tg_rule *rule) {
    terms named = name_axes(node);
    apply_axes(node, rule, named.ids, named.table, named.items);
    tg_dtype dtype = node->outputs[0].dtype;
    if (dtype != tg_wide_dtype(dtype)) rule->combine = TG_COMBINE_IN_ORDER;
}

static void adding_axes(const tg_signature *node, tg_rule *rule) {
    terms named = name_axes(node);
    apply_axes(node, rule, named.ids, named.items, named.table);
    rule->outputs[0].overwrites = 1U << 2;
    rule->inputs[2].is_addend = true;
}

static tg_tensor *record(const tg_op *op, int32_t axis, tg_tensor *ids, tg_tensor *input,
                         tg_type result) {
    return tg_record(&(tg_request){.op = op,
                                   .attrs = &axis,
                                   .input_count = 2,
                                   .inputs = {ids, input},
                                   .outputs = {result}},
                     NULL);
}

static tg_tensor *read_items(int32_t axis, tg_tensor *ids, tg_tensor *table) {
    tg_type items = {tg_shape_of(ids), tg_dtype_of(table)};
    if (axis == TG_BY_ROWS) items.shape.dims[items.shape.rank++] = tg_shape_of(table).dims[1];
    return record(axis == TG_BY_ROWS ? &tg_op_embedding : &tg_op_gather, axis, ids, table, items);
}

/* Into zeros of the wide type. */
static tg_tensor *add_items(int32_t axis, tg_tensor *ids, tg_tensor *items, tg_shape table) {
    return record(axis == TG_BY_ROWS ? &tg_op_embedding_gradient : &tg_op_scatter_add, axis, ids,
                  items, (tg_type){table, tg_wide_dtype(tg_dtype_of(items))});
}

static void reading_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    const tg_tensor *table = context->inputs[1];
    gradients[1] = tg_as_dtype(add_items(*(const int32_t *)context->attrs, context->inputs[0],
                                         context->upstream[0], tg_shape_of(table)),
                               tg_dtype_of(table));
}

static void adding_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[1] = tg_as_dtype(
        read_items(*(const int32_t *)context->attrs, context->inputs[0], context->upstream[0]),
        tg_dtype_of(context->inputs[1]));
}

/* Fuses the sum of this gradient and another, as when an embedding is tied to the output layer.
 * Adding into the other gradient touches only the rows that the batch names, whereas starting from
 * a table of zeros would take three more passes over it. */
static bool fuse_addition(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                          tg_fusable *fused) {
    int base = tg_other_addend(producer, consumer, shared);
    if (base < 0 || producer->input_count > 2) return false;
    *fused = *producer;
    fused->inputs[fused->input_count++] = base;
    return true;
}

static tg_shape_text whole_shape(const tg_view *view) {
    tg_shape shape = {.rank = view->rank};
    for (int d = 0; d < view->rank; d++) shape.dims[d] = view->full[d];
    return tg_format_shape(shape);
}

static void explain(const char *name, const tg_view *table, const tg_fault *fault, char *text,
                    size_t size) {
    snprintf(text, size,
             "%s: the index %" PRId64 " at position %" PRId64 " is out of range for the shape %s",
             name, fault->value, fault->position, whole_shape(table).text);
}

#define DEFINE_OP(id, kernel, table, ...)                                                          \
    static void explain_##id(const tg_view *operands, const tg_fault *fault, char *text,           \
                             size_t size) {                                                        \
        explain(#id, &operands[table], fault, text, size);                                         \
    }                                                                                              \
    const tg_op tg_op_##id = {.name = #id,                                                         \
                              .attrs_size = sizeof(int32_t),                                       \
                              .explain_fault = explain_##id,                                       \
                              .account = tg_##kernel##_account,                                    \
                              .cpu = TG_CPU_KERNELS(kernel),                                       \
                              .cuda = TG_CUDA_KERNEL(kernel),                                      \
                              __VA_ARGS__}
#define READS .axes = reading_axes, .gradient = reading_gradient
#define ADDS .axes = adding_axes, .gradient = adding_gradient, .fuse = fuse_addition
DEFINE_OP(embedding, gather, 1, READS);
DEFINE_OP(gather, gather, 1, READS);
DEFINE_OP(embedding_gradient, scatter_add, 2, ADDS);
DEFINE_OP(scatter_add, scatter_add, 2, ADDS);

tg_tensor *tg_embedding(tg_tensor *table, tg_tensor *ids) {
    if (!tg_usable("embedding", table) || !tg_require_integers("embedding", "ids", ids))
        return tg_error_tensor();
    if (tg_rank(table) != 2 || tg_rank(ids) == TG_MAX_RANK ||
        (tg_dim(table, 0) == 0 && tg_numel(ids) > 0))
        return TG_FAIL(TG_ERROR_SHAPE, "embedding: the ids %s cannot choose rows of the table %s",
                       TG_SHAPE_TEXT(ids), TG_SHAPE_TEXT(table));
    tg_tensor *rows = read_items(TG_BY_ROWS, ids, table);
    return tg_rank(ids) > 0 ? tg_imply_batch(rows) : rows;
}

/* Resolves the axis, and finds the part of x that the indices can reach. */
static bool find_reach(const char *name, tg_tensor *x, int *axis, tg_tensor *indices,
                       tg_shape *reach) {
    tg_shape shape = tg_shape_of(x);
    if (!tg_usable(name, x) || !tg_require_integers(name, "indices", indices) ||
        !tg_resolve_axis(name, &shape, *axis, axis))
        return false;
    *reach = tg_shape_of(indices);
    reach->dims[*axis] = shape.dims[*axis];
    bool fits = reach->rank == shape.rank && (shape.dims[*axis] > 0 || tg_numel(indices) == 0);
    for (int d = 0; d < shape.rank && fits; d++) fits = reach->dims[d] <= shape.dims[d];
    return fits ||
           TG_REFUSE(TG_ERROR_SHAPE, "%s: the indices %s do not fit axis %d of the shape %s", name,
                     TG_SHAPE_TEXT(indices), *axis, TG_SHAPE_TEXT(x));
}

tg_tensor *tg_gather(tg_tensor *x, int axis, tg_tensor *indices) {
    tg_shape reach;
    if (!find_reach("gather", x, &axis, indices, &reach)) return tg_error_tensor();
    for (int d = 0; d < reach.rank; d++)
        if (reach.dims[d] < tg_shape_of(x).dims[d]) x = tg_slice(x, d, 0, reach.dims[d], 1);
    return read_items(axis, indices, x);
}

tg_tensor *tg_scatter_add(tg_tensor *x, int axis, tg_tensor *indices, tg_tensor *values) {
    tg_shape reach;
    if (!find_reach("scatter_add", x, &axis, indices, &reach) ||
        !tg_require_same_dtype("scatter_add", x, values))
        return tg_error_tensor();
    if (!tg_shape_equal(tg_shape_of(indices), tg_shape_of(values)))
        return TG_FAIL(TG_ERROR_SHAPE, "scatter_add: the indices are %s, but the values are %s",
                       TG_SHAPE_TEXT(indices), TG_SHAPE_TEXT(values));
    tg_tensor *sums = add_items(axis, indices, values, reach);
    for (int d = 0; d < reach.rank; d++) {
        tg_shape rest = tg_shape_of(sums);
        rest.dims[d] = tg_dim(x, d) - reach.dims[d];
        if (rest.dims[d] > 0)
            sums = tg_concat((tg_tensor *[]){sums, tg_zeros(rest, tg_dtype_of(sums))}, 2, d);
    }
    return tg_as_dtype(tg_add(x, sums), tg_dtype_of(x));
}
