/* What op authors need in order to write one op in terms of others. Each function passes on an
 * error tensor, and records nothing where nothing is to be done. */
#ifndef TG_OPS_COMPOSE_H
#define TG_OPS_COMPOSE_H

#include "runtime/api/record.h"
#include "runtime/api/roles.h"

#include <tilegrad/ops.h>

/* For messages: TG_SHAPE_TEXT(x) is a tensor's shape, and TG_TYPE_TEXT(type) that of a tg_type. */
#define TG_SHAPE_TEXT(tensor) tg_format_shape(tg_shape_of(tensor)).text
#define TG_TYPE_TEXT(type) tg_format_shape((type)->shape).text

/* Raises an error and gives false, for shape rules. */
#define TG_REFUSE(...) (tg_raise(__VA_ARGS__), false)

/* As tg_cast and tg_reshape, but they return x itself if it already has that type or shape. */
tg_tensor *tg_as_dtype(tg_tensor *x, tg_dtype dtype);
tg_tensor *tg_as_shape(tg_tensor *x, tg_shape shape);

/* tg_sum_over, with the result left in the wide type. */
tg_tensor *tg_wide_sum(tg_tensor *x, tg_shape axes, bool keep);

/* Undoes a broadcast and a promotion: sums a gradient down to the shape and type of `like`. */
tg_tensor *tg_sum_like(tg_tensor *gradient, const tg_tensor *like);

/* The *wide* type, in which kernels compute and sum: f64 for f64, f32 for the other floats, and i64
 * for integers and bool. */
tg_dtype tg_wide_dtype(tg_dtype dtype);

/* x in that type; NULL stays NULL. */
tg_tensor *tg_widen(tg_tensor *x);

/* PyTorch's type for the result of an op on these tensors. */
tg_dtype tg_promoted_dtype(tg_tensor *const *tensors, int count);

/* Raises an error unless the tensor is usable and has a float type. */
bool tg_require_float(const char *name, const tg_tensor *tensor);

/* Raises an error unless the tensor is usable and holds integers. `noun` names it in the plural. */
bool tg_require_integers(const char *name, const char *noun, const tg_tensor *tensor);

/* Raises an error unless the usable tensor is [..., T] for `heads` [..., heads, T, columns], with
 * leading axes that broadcast. `noun` is as above. */
bool tg_require_one_for_each_token(const char *name, const char *noun, const tg_tensor *tensor,
                                   tg_shape heads);

/* Raises an error unless `other` is usable and has the type of `first`. */
bool tg_require_same_dtype(const char *name, const tg_tensor *first, const tg_tensor *other);

#endif
