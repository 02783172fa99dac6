/* Arithmetic on shapes and element types. */
#ifndef TG_RUNTIME_BASE_SHAPE_H
#define TG_RUNTIME_BASE_SHAPE_H

#include <tilegrad/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TG_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* The most bytes in one tensor. Well short of 2^63, so that offsets and sums cannot overflow. */
#define TG_MAX_BYTES ((int64_t)1 << 56)

typedef struct {
    tg_shape shape;
    tg_dtype dtype;
} tg_type;

static inline int64_t tg_min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t tg_max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t tg_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t tg_round_up(int64_t a, int64_t multiple) {
    return tg_ceil_div(a, multiple) * multiple;
}

int64_t tg_product(const int64_t *extents, int count);
int64_t tg_type_bytes(const tg_type *type);

/* Advances a row-major index within `extents`; false once it has wrapped around to zero. */
bool tg_next_index(int64_t *index, const int64_t *extents, int rank);

/* These raise an error that starts with `name` and return false. */
bool tg_check_rank(const char *name, int rank);
bool tg_check_type(const char *name, const tg_type *type);
bool tg_resolve_axis(const char *name, const tg_shape *shape, int64_t axis, int *resolved);

/* Widens `shape` to hold `other` by NumPy's rule; false if they clash. */
bool tg_broadcast_into(tg_shape *shape, const tg_shape *other);

#ifdef __cplusplus
}
#endif

#endif
