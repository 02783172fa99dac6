/* What all the norms ask of their arguments. These raise an error and return false. */
#ifndef TG_OPS_NORM_CHECKS_H
#define TG_OPS_NORM_CHECKS_H

#include <tilegrad/tensor.h>

bool tg_check_eps(const char *name, double eps);

/* Checks a weight, bias or statistic for x: it must be NULL, or have this shape and either x's type
 * or its wide type. `noun` names it in the message. */
bool tg_check_companion(const char *name, const char *noun, const tg_tensor *companion,
                        const tg_tensor *x, tg_shape shape);

#endif
