#include "runtime/base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    bool is_float;
} dtypes[] = {
    [TG_F32] = {"f32", 4, true}, [TG_F64] = {"f64", 8, true},    [TG_BF16] = {"bf16", 2, true},
    [TG_F16] = {"f16", 2, true}, [TG_I32] = {"i32", 4, false},   [TG_I64] = {"i64", 8, false},
    [TG_U8] = {"u8", 1, false},  [TG_BOOL] = {"bool", 1, false},
};

static bool is_dtype(tg_dtype dtype) {
    return (unsigned)dtype < (unsigned)TG_COUNT_OF(dtypes);
}

size_t tg_dtype_size(tg_dtype dtype) {
    return is_dtype(dtype) ? dtypes[dtype].size : 0;
}

const char *tg_dtype_name(tg_dtype dtype) {
    return is_dtype(dtype) ? dtypes[dtype].name : "invalid";
}

bool tg_dtype_is_float(tg_dtype dtype) {
    return is_dtype(dtype) && dtypes[dtype].is_float;
}

tg_shape_text tg_format_shape(tg_shape shape) {
    tg_shape_text result = {"["};
    size_t length = 1;
    for (int d = 0; d < shape.rank && d < TG_MAX_RANK; d++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   d ? ", " : "", shape.dims[d]);
    result.text[length] = ']';
    return result;
}

bool tg_shape_equal(tg_shape a, tg_shape b) {
    return a.rank == b.rank && a.rank >= 0 && a.rank <= TG_MAX_RANK &&
           memcmp(a.dims, b.dims, (size_t)a.rank * sizeof a.dims[0]) == 0;
}

int64_t tg_product(const int64_t *extents, int count) {
    int64_t product = 1;
    for (int d = 0; d < count; d++) product *= extents[d];
    return product;
}

int64_t tg_type_bytes(const tg_type *type) {
    return tg_product(type->shape.dims, type->shape.rank) * (int64_t)tg_dtype_size(type->dtype);
}

bool tg_next_index(int64_t *index, const int64_t *extents, int rank) {
    for (int d = rank - 1; d >= 0; d--) {
        if (++index[d] < extents[d]) return true;
        index[d] = 0;
    }
    return false;
}

bool tg_check_rank(const char *name, int rank) {
    if (rank >= 0 && rank <= TG_MAX_RANK) return true;
    tg_raise(TG_ERROR_SHAPE, "%s: rank %d is outside 0 to %d", name, rank, TG_MAX_RANK);
    return false;
}

bool tg_check_type(const char *name, const tg_type *type) {
    if (!is_dtype(type->dtype)) {
        tg_raise(TG_ERROR_TYPE, "%s: %d is no element type", name, (int)type->dtype);
        return false;
    }
    if (!tg_check_rank(name, type->shape.rank)) return false;
    /* An extent of 0 counts as 1 here, since strides are products of the others. */
    int64_t bytes = (int64_t)tg_dtype_size(type->dtype);
    for (int d = 0; d < type->shape.rank; d++) {
        int64_t extent = type->shape.dims[d];
        if (extent < 0 || extent > TG_MAX_BYTES / bytes) {
            tg_raise(TG_ERROR_SHAPE, "%s: the shape %s %s", name, tg_format_shape(type->shape).text,
                     extent < 0 ? "has a negative extent" : "is too large");
            return false;
        }
        bytes *= tg_max64(extent, 1);
    }
    return true;
}

bool tg_resolve_axis(const char *name, const tg_shape *shape, int64_t axis, int *resolved) {
    if (axis < -shape->rank || axis >= shape->rank) {
        tg_raise(TG_ERROR_SHAPE, "%s: axis %" PRId64 " is out of range for the shape %s", name,
                 axis, tg_format_shape(*shape).text);
        return false;
    }
    *resolved = (int)(axis < 0 ? axis + shape->rank : axis);
    return true;
}

bool tg_broadcast_into(tg_shape *shape, const tg_shape *other) {
    tg_shape result = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
    for (int back = 1; back <= result.rank; back++) {
        int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1) return false;
        result.dims[result.rank - back] = a == 1 ? b : a;
    }
    *shape = result;
    return true;
}
