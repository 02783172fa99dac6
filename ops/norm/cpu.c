/* Layer norm and RMS norm on the CPU. They differ only in whether the mean is subtracted, so both
 * use the functions in cpu_typed.h. */
#include "ops/norm/norm.h"

/* dweight and dbias are summed in subtotals of this many rows, which keeps rounding errors small
 * over a long batch. */
enum { ROWS_PER_SUBTOTAL = 256 };

#define TG_TYPED_SOURCE "ops/norm/cpu_typed.h"
#include "ops/each_real.h"

TG_CPU_KERNEL(layer_norm) {
    return TG_FOR_REAL(call->inputs[0].dtype, normalize)(call, true);
}

TG_CPU_KERNEL(layer_norm_gradient) {
    return TG_FOR_REAL(call->inputs[0].dtype, differentiate)(call, true);
}

TG_CPU_KERNEL(rms_norm) {
    return TG_FOR_REAL(call->inputs[0].dtype, normalize)(call, false);
}

TG_CPU_KERNEL(rms_norm_gradient) {
    return TG_FOR_REAL(call->inputs[0].dtype, differentiate)(call, false);
}
