/* The op harness's rows for the ops that take indices: embedding, gather and scatter_add. */
#include "tests/ops/harness/row.h"
#include "tests/support/dice.h"

/* The case's `dims` is the shape of the indices. Every third is the last, so that some repeat. */
static array indices_of(const op_call *call) {
    const tg_shape *table = &call->args->shapes[0];
    int64_t extent = table->dims[wrap_axis(call->args->axis, table->rank)];
    array indices = array_zeros(call->args->dims);
    dice die = {(uint64_t)indices.count};
    for (int64_t i = 0; i < indices.count; i++)
        indices.data[i] = i % 3 == 1 ? (double)(extent - 1) : roll(&die, extent);
    return indices;
}

/* Matrices of indices are i32 and are read through strides. */
static tg_tensor *indices_tensor(const op_call *call) {
    array indices = indices_of(call);
    if (indices.shape.rank != 2) return tensor_from(indices, TG_I64);
    return tg_transpose(tensor_from(array_transpose(indices, 0, 1), TG_I32), 0, 1);
}

static const op_case embedding_cases[] = {
    {.shapes = {DIMS(7, 5)}, .dims = DIMS(11)},
    {.shapes = {DIMS(9, 4)}, .dims = DIMS(4, 5)},
    {.shapes = {DIMS(5, 1)}, .dims = DIMS(2, 1, 4)},
    {.shapes = {DIMS(1, 6)}, .dims = DIMS(5)},
    {.shapes = {DIMS(5, 3)}, .dims = NO_DIMS},
    {.shapes = {DIMS(5, 3)}, .dims = DIMS(2, 0)},
    {.shapes = {DIMS(6, 531)}, .dims = DIMS(5)},
    {.shapes = {DIMS(19, 136)}, .dims = DIMS(3, 14)},
    {.shapes = {DIMS(41, 3)}, .dims = DIMS(7, 151)},
};

RECORD(embedding) {
    return tg_embedding(x[0], indices_tensor(call));
}

REFERENCE(embedding) {
    array ids = indices_of(call);
    int64_t width = x[0].shape.dims[1];
    array result = array_zeros(shape_with(ids.shape, ids.shape.rank, width));
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] = x[0].data[(int64_t)ids.data[i / width] * width + i % width];
    return result;
}

/* As with tied weights, the table has a second gradient for the first to be added to. */
#define tied_embedding_cases embedding_cases

RECORD(tied_embedding) {
    tg_tensor *rows = record_embedding(call, x);
    return tg_concat((tg_tensor *[]){tg_flatten(rows, 0), tg_flatten(tg_neg(x[0]), 0)}, 2, 0);
}

REFERENCE(tied_embedding) {
    array rows = reference_embedding(call, x);
    array parts[] = {
        array_reshape(rows, TG_SHAPE(rows.count)),
        array_reshape(array_zip(times, x[0], array_full(TG_SCALAR, -1)), TG_SHAPE(-1))};
    return array_concat(parts, 2, 0);
}

#define INDEXED(table, along, ...)                                                                 \
    { .shapes = {table, DIMS(__VA_ARGS__)}, .axis = (along), .dims = DIMS(__VA_ARGS__) }

static const op_case gather_cases[] = {
    INDEXED(DIMS(7), 0, 11),
    INDEXED(DIMS(5, 7), 1, 5, 1),
    INDEXED(DIMS(5, 7), 0, 9, 7),
    INDEXED(DIMS(1, 7), 0, 5, 7),
    INDEXED(DIMS(5, 7), -1, 4, 9),
    INDEXED(DIMS(4, 5, 6), -2, 3, 7, 1),
    INDEXED(DIMS(5, 7), 1, 5, 0),
    INDEXED(DIMS(5, 7), 1, 0, 2),
    INDEXED(DIMS(2, 1, 2, 1, 3, 1, 2, 2), 4, 2, 1, 2, 1, 5, 1, 2, 2),
    INDEXED(DIMS(3, 29), 1, 3, 401),
};

/* Where element `index` of the indices points. */
static double *target_of(const op_call *call, array table, array indices, tg_shape index) {
    index.dims[wrap_axis(call->args->axis, index.rank)] = (int64_t)*array_at(indices, &index);
    return array_at(table, &index);
}

RECORD(gather) {
    return tg_gather(x[0], call->args->axis, indices_tensor(call));
}

REFERENCE(gather) {
    array indices = indices_of(call), result = array_zeros(indices.shape);
    tg_shape index = first_index(result.shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, result.shape))
        result.data[i] = *target_of(call, x[0], indices, index);
    return result;
}

#define scatter_add_cases gather_cases

RECORD(scatter_add) {
    return tg_scatter_add(x[0], call->args->axis, indices_tensor(call), x[1]);
}

REFERENCE(scatter_add) {
    array indices = indices_of(call), result = array_copy(x[0]);
    tg_shape index = first_index(indices.shape);
    for (int64_t i = 0; i < indices.count; i++, next_index(&index, indices.shape))
        *target_of(call, result, indices, index) += x[1].data[i];
    result.terms = indices.shape.dims[wrap_axis(call->args->axis, index.rank)];
    return result;
}

const op_row lookup_rows[] = {
    {OP(embedding, 1), .types = ALL_TYPES, .accuracy = EXACT},
    {OP(tied_embedding, 1), .types = F32 | F64 | BF16, .accuracy = EXACT},
    {OP(gather, 1), .types = ALL_TYPES, .accuracy = EXACT},
    {OP(scatter_add, 2), .types = NUMERIC, .accuracy = ABSOLUTE},
    {0},
};
