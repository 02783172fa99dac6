/* The checks of arguments that layer norm, RMS norm and batch norm share. */
#include "ops/norm/checks.h"

#include "ops/compose.h"

#include <math.h>

bool tg_check_eps(const char *name, double eps) {
    return (eps >= 0 && isfinite(eps)) ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: eps is %g, but must be finite and at least 0", name,
                     eps);
}

bool tg_check_companion(const char *name, const char *noun, const tg_tensor *companion,
                        const tg_tensor *x, tg_shape shape) {
    if (!companion) return true;
    if (!tg_usable(name, companion)) return false;
    if (!tg_shape_equal(tg_shape_of(companion), shape))
        return TG_REFUSE(TG_ERROR_SHAPE, "%s: the %s is %s, where the input %s needs %s", name,
                         noun, TG_SHAPE_TEXT(companion), TG_SHAPE_TEXT(x),
                         tg_format_shape(shape).text);
    return tg_dtype_of(companion) == tg_wide_dtype(tg_dtype_of(x)) ||
           tg_require_same_dtype(name, x, companion);
}
