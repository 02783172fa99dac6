/* Casts, reshapes, type promotion and checks of types, for the functions that record ops. */
#include "ops/compose.h"

tg_tensor *tg_as_dtype(tg_tensor *x, tg_dtype dtype) {
    return x && tg_dtype_of(x) == dtype ? x : tg_cast(x, dtype);
}

tg_tensor *tg_as_shape(tg_tensor *x, tg_shape shape) {
    return x && tg_shape_equal(tg_shape_of(x), shape) ? x : tg_reshape(x, shape);
}

tg_tensor *tg_sum_like(tg_tensor *gradient, const tg_tensor *like) {
    tg_shape from = tg_shape_of(gradient);
    tg_shape to = tg_shape_of(like);
    tg_shape axes = {0};
    for (int d = 0; d < from.rank; d++) {
        int own = d - (from.rank - to.rank);
        if (from.dims[d] != 1 && (own < 0 || to.dims[own] == 1)) axes.dims[axes.rank++] = d;
    }
    if (axes.rank > 0) gradient = tg_wide_sum(gradient, axes, true);
    return tg_as_dtype(tg_as_shape(gradient, to), tg_dtype_of(like));
}

tg_dtype tg_wide_dtype(tg_dtype dtype) {
    if (!tg_dtype_is_float(dtype)) return TG_I64;
    return dtype == TG_F64 ? TG_F64 : TG_F32;
}

tg_tensor *tg_widen(tg_tensor *x) {
    return x ? tg_as_dtype(x, tg_wide_dtype(tg_dtype_of(x))) : NULL;
}

static int category(tg_dtype dtype) {
    return tg_dtype_is_float(dtype) ? 2 : dtype != TG_BOOL;
}

tg_dtype tg_promoted_dtype(tg_tensor *const *tensors, int count) {
    /* The highest category decides. Within it, scalars count only if there is nothing else. */
    tg_dtype result = TG_BOOL;
    int highest = -1;
    for (int i = 0; i < count; i++) {
        tg_dtype dtype = tg_dtype_of(tensors[i]);
        int standing = 2 * category(dtype) + (tg_rank(tensors[i]) > 0);
        if (standing < highest) continue;
        if (standing > highest || tg_dtype_size(dtype) > tg_dtype_size(result))
            result = dtype;
        else if (dtype != result && tg_dtype_size(dtype) == tg_dtype_size(result))
            result = TG_F32; /* bf16 with f16 */
        highest = standing;
    }
    return result;
}

bool tg_require_float(const char *name, const tg_tensor *tensor) {
    return tg_usable(name, tensor) &&
           (tg_dtype_is_float(tg_dtype_of(tensor)) ||
            TG_REFUSE(TG_ERROR_TYPE, "%s: the %s tensor is %s, where a float type is needed", name,
                      TG_SHAPE_TEXT(tensor), tg_dtype_name(tg_dtype_of(tensor))));
}

bool tg_require_integers(const char *name, const char *noun, const tg_tensor *tensor) {
    return tg_usable(name, tensor) &&
           (category(tg_dtype_of(tensor)) == category(TG_I64) ||
            TG_REFUSE(TG_ERROR_TYPE, "%s: the %s %s are %s, not integers", name, noun,
                      TG_SHAPE_TEXT(tensor), tg_dtype_name(tg_dtype_of(tensor))));
}

bool tg_require_one_for_each_token(const char *name, const char *noun, const tg_tensor *tensor,
                                   tg_shape heads) {
    tg_shape tokens = heads, both = tg_shape_of(tensor);
    tokens.rank = heads.rank > 2 ? heads.rank - 2 : 1;
    int64_t length = tokens.dims[tokens.rank - 1] = heads.dims[heads.rank - 2];
    return (both.rank > 0 && tg_dim(tensor, -1) == length && tg_broadcast_into(&both, &tokens) &&
            tg_shape_equal(both, tokens)) ||
           TG_REFUSE(TG_ERROR_SHAPE, "%s: the %s %s are not one for each of the tokens %s", name,
                     noun, TG_SHAPE_TEXT(tensor), tg_format_shape(tokens).text);
}

bool tg_require_same_dtype(const char *name, const tg_tensor *first, const tg_tensor *other) {
    return tg_usable(name, first) && tg_usable(name, other) &&
           (tg_dtype_of(first) == tg_dtype_of(other) ||
            TG_REFUSE(TG_ERROR_TYPE, "%s: %s %s and %s %s must have one type; cast one of them",
                      name, tg_dtype_name(tg_dtype_of(first)), TG_SHAPE_TEXT(first),
                      tg_dtype_name(tg_dtype_of(other)), TG_SHAPE_TEXT(other)));
}
