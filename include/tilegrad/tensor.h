/* Making tensors, changing them and reading them.
 *
 * A tensor is a name for an immutable value. Calls only record how to compute values; those that
 * wait say so. Every returned tensor belongs to the innermost scope. */
#ifndef TILEGRAD_TENSOR_H
#define TILEGRAD_TENSOR_H

#include <tilegrad/base.h>

typedef enum {
    TG_F32 = 0,
    TG_F64 = 1,
    TG_BF16 = 2,
    TG_F16 = 3,
    TG_I32 = 4,
    TG_I64 = 5,
    TG_U8 = 6,
    TG_BOOL = 7 /* one byte, 0 or 1 */
} tg_dtype;

/* Bytes per element, and a name such as "f32"; 0 and "invalid" for no type. */
TG_API size_t tg_dtype_size(tg_dtype dtype);
TG_API const char *tg_dtype_name(tg_dtype dtype);
TG_API bool tg_dtype_is_float(tg_dtype dtype);

#define TG_MAX_RANK 8

/* The extents of a row-major tensor. Also serves as a list of axes. */
typedef struct {
    int rank;
    int64_t dims[TG_MAX_RANK];
} tg_shape;

/* TG_SHAPE(2, 3) is a matrix's shape, TG_SCALAR a single number's, and TG_AXES(0, -1) a list. */
#ifdef __cplusplus
template <typename... Extent> constexpr tg_shape TG_SHAPE(Extent... extents) {
    return tg_shape{sizeof...(extents), {static_cast<int64_t>(extents)...}};
}
#define TG_SCALAR (tg_shape{0, {0}})
#else
#define TG_SHAPE(...)                                                                              \
    ((tg_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TG_SCALAR ((tg_shape){0, {0}})
#endif
#define TG_AXES(...) TG_SHAPE(__VA_ARGS__)

/* A shape as text, such as "[2, 3]": printf("%s", tg_format_shape(shape).text). */
typedef struct {
    char text[TG_MAX_RANK * 22 + 8];
} tg_shape_text;
TG_API tg_shape_text tg_format_shape(tg_shape shape);

TG_API bool tg_shape_equal(tg_shape a, tg_shape b);

/* Copies `count` row-major elements of type `dtype`; the count must be the shape's. Needs tg_init.
 */
TG_API tg_tensor *tg_from_array(const void *data, size_t count, tg_shape shape, tg_dtype dtype);

/* The same value in every element. A scalar has rank 0. */
TG_API tg_tensor *tg_full(tg_shape shape, double value, tg_dtype dtype);
TG_API tg_tensor *tg_zeros(tg_shape shape, tg_dtype dtype);
TG_API tg_tensor *tg_ones(tg_shape shape, tg_dtype dtype);
TG_API tg_tensor *tg_scalar(double value, tg_dtype dtype);

/* The vector start, start + step, and so on, short of stop. */
TG_API tg_tensor *tg_arange(double start, double stop, double step, tg_dtype dtype);

/* Ones on the diagonal of a [rows, columns] matrix. */
TG_API tg_tensor *tg_eye(int64_t rows, int64_t columns, tg_dtype dtype);

/* A tensor's shape and type are known when it is recorded, so none of these waits. NULL and error
 * tensors count as f32 scalars here. A negative axis counts from the end; one out of range raises
 * an error and gives 0. */
TG_API tg_shape tg_shape_of(const tg_tensor *tensor);
TG_API tg_dtype tg_dtype_of(const tg_tensor *tensor);
TG_API int tg_rank(const tg_tensor *tensor);
TG_API int64_t tg_dim(const tg_tensor *tensor, int axis);
TG_API int64_t tg_numel(const tg_tensor *tensor);

/* Gives `target` a new value: `value`, broadcast and cast to the target's shape and type. Ops
 * recorded earlier keep the old one. The update runs with the thread's next tg_realize or read. */
TG_API tg_status tg_assign(tg_tensor *target, tg_tensor *value);
TG_API tg_status tg_assign_add(tg_tensor *target, tg_tensor *increment);
TG_API tg_status tg_fill(tg_tensor *target, double value);

/* Casts a tensor that is not trainable in place, so that whoever holds it has the new type, as a
 * layer holds a frozen weight. Nothing is computed until the tensor is next needed. */
TG_API tg_status tg_convert(tg_tensor *target, tg_dtype dtype);

/* Writes `value`, cast to the target's type, over the target from position `start` of one axis on.
 * Their other extents are equal. It runs when tg_assign would, and in place if nothing else needs
 * the old value. `start` is an input of the plan, so it may change in every step. */
TG_API tg_status tg_assign_slice(tg_tensor *target, int axis, int64_t start, tg_tensor *value);

/* Plans and submits the work for these tensors and for the thread's pending updates, as one graph.
 * Does not wait for it, but may wait for earlier work when too much is in flight. */
TG_API tg_status tg_realize(tg_tensor *tensor);
TG_API tg_status tg_realize_all(tg_tensor *const *tensors, size_t count);

/* The readers realize the tensor and wait for its value, but not for other work in flight. */

/* Copies out all `count` elements, row-major. Both `count` and `dtype` must be the tensor's. */
TG_API tg_status tg_read(tg_tensor *tensor, void *data, size_t count, tg_dtype dtype);

/* The only element, or the one at `index`, as in tg_at(t, TG_AXES(1, 2)). NaN on an error. */
TG_API double tg_item(tg_tensor *tensor);
TG_API double tg_at(tg_tensor *tensor, tg_shape index);

#endif
