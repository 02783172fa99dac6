/* Linked with examples/cholesky.c. Tiles that are small enough to emulate would all stay on one
 * GPU, so this says that each op takes long, and fails unless a plan then uses every device. */
#include "runtime/exec/submit.h"
#include "runtime/platform/this_machine.h"

#include <tilegrad/tilegrad.h>

__typeof__(tg_apply_in_place) __wrap_tg_apply_in_place, __real_tg_apply_in_place;
__typeof__(tg_init) __wrap_tg_init, __real_tg_init;
__typeof__(tg_submit) __wrap_tg_submit, __real_tg_submit;

enum { DEVICES = 3 }; /* two GPUs and the CPU */

static bool has_spread;

/* On a small machine, the GPUs would by default leave no core for a CPU worker. */
tg_status __wrap_tg_init(const tg_init_options *given) {
    tg_init_options options = given ? *given : tg_init_defaults();
    options.cpus = 2;
    return __real_tg_init(&options);
}

tg_status __wrap_tg_apply_in_place(const tg_custom_op *op, tg_tensor *const *inputs, size_t count) {
    tg_custom_op slow = *op;
    slow.gpu_seconds = 1e-3;
    slow.cpu_seconds = 1.5e-3;
    return __real_tg_apply_in_place(&slow, inputs, count);
}

tg_status __wrap_tg_submit(tg_plan *plan, const tg_capture *capture) {
    int used = 0;
    for (int d = 0; d < tg_this_machine()->device_count; d++) used += plan->peak_bytes[d] > 0;
    has_spread |= plan->is_task_parallel && used == DEVICES;
    if (!has_spread) return tg_raise(TG_ERROR_STATE, "the first plan uses only %d devices", used);
    return __real_tg_submit(plan, capture);
}
