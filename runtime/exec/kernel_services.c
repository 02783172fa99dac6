#include "runtime/exec/kernel_services.h"

#include "runtime/memory/workspace.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/this_machine.h"

#include <inttypes.h>
#include <starpu.h>
#include <stdarg.h>
#include <stdio.h>

static tg_worker workers[STARPU_NMAXWORKERS];

tg_worker *tg_begin_work(tg_outcome *outcome) {
    tg_worker *worker = &workers[starpu_worker_get_id()];
    worker->outcome = outcome;
    return worker;
}

void tg_run_kernel(const tg_call *calls, const tg_plan_call *planned, int count,
                   tg_device_kind kind) {
    const tg_op *op = planned->op;
    if (kind == TG_DEVICE_CPU)
        op->cpu[calls->isa](calls);
    else if (planned->calls_in_launch > 0)
        op->cuda_shared_launch(calls, count);
    else
        op->cuda(calls);
}

bool tg_call_fail(const tg_call *call, tg_status status, const char *format, ...) {
    char message[256];
    int length = snprintf(message, sizeof message, "%s: ", call->worker->op->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - (size_t)length, format, arguments);
    va_end(arguments);
    tg_outcome_fail(call->worker->outcome, status, message);
    return false;
}

void tg_call_fault(const tg_call *call, int64_t position, int64_t value) {
    if (__atomic_exchange_n(&call->fault->claimed, 1, __ATOMIC_ACQ_REL)) return;
    call->fault->call = call->number;
    call->fault->position = position;
    call->fault->value = value;
    __atomic_store_n(&call->fault->ready, 1, __ATOMIC_RELEASE);
}

#ifndef TG_WITH_CUDA
bool tg_absent_cuda_kernel(const tg_call *call) {
    return tg_call_fail(call, TG_ERROR_DEVICE, "this build has no CUDA");
}
#endif

void *tg_call_workspace_for(const tg_call *call, tg_workspace_use use, int64_t bytes) {
    void *memory = tg_own_workspace(use, bytes);
    if (!memory)
        tg_call_fail(call, TG_ERROR_MEMORY, "no memory for a workspace of %" PRId64 " bytes",
                     tg_size_class(bytes));
    return memory;
}

void *tg_call_workspace(const tg_call *call, int64_t bytes) {
    return tg_call_workspace_for(call, TG_FOR_KERNEL, bytes);
}

void *tg_call_resource(const tg_call *call, const tg_resource *resource) {
    tg_worker *worker = call->worker;
    for (int r = 0; r < worker->resource_count; r++)
        if (worker->resource_kinds[r] == resource) return worker->resources[r];
    if (worker->resource_count == TG_MOST_RESOURCES) {
        tg_call_fail(call, TG_ERROR_STATE, "a worker has too many kinds of resource");
        return NULL;
    }
    void *made = resource->create(call);
    if (made) {
        worker->resource_kinds[worker->resource_count] = resource;
        worker->resources[worker->resource_count++] = made;
    }
    return made;
}

static void clear_worker(void *unused) {
    (void)unused;
    tg_worker *worker = &workers[starpu_worker_get_id()];
    while (worker->resource_count > 0) {
        int r = --worker->resource_count;
        worker->resource_kinds[r]->destroy(worker->resources[r]);
    }
    tg_free_own_workspaces();
}

void tg_kernel_services_stop(void) {
    starpu_execute_on_each_worker(clear_worker, NULL, STARPU_CPU | STARPU_CUDA);
}

typedef struct {
    void (*function)(const tg_call *blank, void *context);
    void *context;
    tg_outcome *outcome;
} request;

static void serve_request(void *argument) {
    const request *own = argument;
    tg_call blank = {.stream = tg_gpu_stream(), .worker = tg_begin_work(own->outcome)};
    own->function(&blank, own->context);
    tg_free_own_workspaces();
}

void tg_run_on_gpu(int device, void (*function)(const tg_call *blank, void *context), void *context,
                   tg_outcome *outcome) {
    unsigned worker = (unsigned)starpu_worker_get_by_devid(
        STARPU_CUDA_WORKER, tg_this_machine()->devices[device].index);
    starpu_execute_on_specific_workers(serve_request, &(request){function, context, outcome}, 1,
                                       &worker, "tilegrad_errand");
}

void tg_call_like(const tg_call *blank, const tg_op *op, tg_call call) {
    call.stream = blank->stream;
    call.worker = blank->worker;
    call.worker->op = op;
    op->cuda(&call);
}

bool tg_call_has_failed(const tg_call *call) {
    return call->worker->outcome->breakdown.status != TG_OK || tg_lasting_failure();
}
