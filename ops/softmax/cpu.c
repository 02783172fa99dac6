/* Softmax, its logarithm and their gradients on the CPU. One function in cpu_typed.h serves all
 * four, and knows a gradient by its second input. */
#include "ops/softmax/softmax.h"

#define TG_TYPED_SOURCE "ops/softmax/cpu_typed.h"
#include "ops/each_real.h"

static bool each_row(const tg_call *call, bool is_log) {
    return TG_FOR_REAL(call->outputs[0].dtype, each_row)(call, is_log);
}

TG_CPU_KERNEL(softmax) {
    return each_row(call, false);
}

TG_CPU_KERNEL(softmax_gradient) {
    return each_row(call, false);
}

TG_CPU_KERNEL(log_softmax) {
    return each_row(call, true);
}

TG_CPU_KERNEL(log_softmax_gradient) {
    return each_row(call, true);
}
