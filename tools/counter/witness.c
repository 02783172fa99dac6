#include "tools/counter/witness.h"

#include "runtime/exec/codelet.h"
#include "runtime/platform/this_machine.h"
#include "tools/hooks/kernel_hooks.h"

#include <pthread.h>
#include <stdlib.h>

static witness the_listener;
static pthread_mutex_t listener_mutex = PTHREAD_MUTEX_INITIALIZER;

/* What each worker has launched since its last kernel returned. */
static TG_ARRAY(emulated_event) pending[STARPU_NMAXWORKERS];

static void hear_event(const emulated_event *event) {
    /* A worker clears some memory of its own as it allocates it, once for all its calls. */
    static _Thread_local emulated_event previous;
    bool clears_new_memory = event->kind == EMULATED_FILL && previous.kind == EMULATED_NEW_MEMORY &&
                             event->bytes == previous.bytes;
    previous = *event;
    if (clears_new_memory) return;
    if (event->kind == EMULATED_PEER_COPY || event->kind == EMULATED_HOST_COPY ||
        event->kind == EMULATED_NEW_MEMORY) {
        pthread_mutex_lock(&listener_mutex);
        if (the_listener.memory_event) the_listener.memory_event(event);
        pthread_mutex_unlock(&listener_mutex);
        return;
    }
    /* The self-tests of the fast paths launch kernels outside any task, and are no part of a
     * step. */
    const struct starpu_task *task = starpu_task_get_current();
    if (!task || !tg_submitted_of(task)) return;
    /* A worker compacts a full card between kernels, so those copies are no kernel's. */
    if (event->kind == EMULATED_DEVICE_COPY && !is_within_kernel()) return;
    int worker = starpu_worker_get_id();
    if (!TG_RESERVE(pending[worker], 1)) abort();
    pending[worker].items[pending[worker].count++] = *event;
}

/* Under kernel_hooks.poison, each new tile is filled with NaNs before its first kernel. Returns how
 * many such fills there are, since the kernel's account does not include them. */
static size_t poisoning_fills(const tg_plan_call *calls, int count) {
    size_t fills = 0;
    for (const tg_plan_call *call = calls; call < calls + count && kernel_hooks.poison; call++)
        for (int o = 0; o < call->output_count; o++)
            fills += call->operands[call->input_count + o].fresh_bytes > 0;
    return fills;
}

static void hear_kernel(const tg_call *calls, const tg_plan_call *planned, int count) {
    int worker = starpu_worker_get_id();
    size_t skipped = poisoning_fills(planned, count);
    witnessed_kernel kernel = {.calls = planned,
                               .call_count = count,
                               .device = tg_device_of_worker(worker),
                               .launches = pending[worker].items + skipped,
                               .launch_count = pending[worker].count - skipped};
    const tg_device *device = &tg_this_machine()->devices[kernel.device];
    tg_account_as_run(planned, device, calls, &kernel.account);
    pthread_mutex_lock(&listener_mutex);
    the_listener.kernel_ran(&kernel);
    pthread_mutex_unlock(&listener_mutex);
    pending[worker].count = 0;
}

void start_witnessing(witness listener) {
    the_listener = listener;
    kernel_hooks.after_gpu_kernel = hear_kernel;
    emulated_set_witness(hear_event);
}

int64_t launches_in(const tg_account *account) {
    int64_t launches = 0;
    for (int i = 0; i < account->count; i++) launches += account->launches[i].repeats;
    return launches;
}
