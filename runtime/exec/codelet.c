#include "runtime/exec/codelet.h"

#include "runtime/base/testing.h"
#include "runtime/exec/estimate.h"
#include "runtime/exec/workers.h"
#include "runtime/memory/blocks.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/wait.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_RESOURCES = 16, POISON = 0xFF };

typedef struct {
    uintptr_t memory;
    int64_t bytes;
} workspace;

struct tg_worker {
    _Alignas(64) tg_outcome *outcome; /* of the task at hand */
    const tg_op *op;
    workspace workspaces[TG_WORKSPACE_COUNT];
    int resource_count;
    const tg_resource *resource_kinds[MAX_RESOURCES];
    void *resources[MAX_RESOURCES];
};

tg_testing_options tg_testing;
void (*tg_kernel_stand_in)(const tg_call *call, const tg_plan_call *planned);
void (*tg_kernel_witness)(const tg_call *calls, const tg_plan_call *planned, int count);

static tg_worker workers[STARPU_NMAXWORKERS];
static tg_isa chosen_isa;
static bool allows_tf32;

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

static void free_workspace(workspace *space) {
    if (!space->memory) return;
    tg_gpu_finish_stream();
    starpu_free_on_node_flags(starpu_worker_get_local_memory_node(), space->memory,
                              (size_t)space->bytes, STARPU_MALLOC_COUNT);
    tg_blocks_yield(starpu_worker_get_local_memory_node(), -space->bytes);
    *space = (workspace){0};
}

void tg_free_own_workspaces(void) {
    workspace *spaces = workers[starpu_worker_get_id()].workspaces;
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) free_workspace(&spaces[use]);
}

void *tg_call_workspace_for(const tg_call *call, tg_workspace_use use, int64_t bytes) {
    workspace *space = &call->worker->workspaces[use];
    if (bytes > space->bytes || !space->memory) {
        free_workspace(space);
        bytes = tg_size_class(bytes);
        unsigned node = starpu_worker_get_local_memory_node();
        tg_blocks_yield(node, bytes);
        /* StarPU would refuse it where tiles fill its own limit, though it could evict them. */
        space->memory = starpu_malloc_on_node_flags(node, (size_t)bytes,
                                                    STARPU_MALLOC_COUNT | STARPU_MEMORY_OVERFLOW);
        if (!space->memory) {
            tg_blocks_yield(node, -bytes);
            tg_call_fail(call, TG_ERROR_MEMORY, "no memory for a workspace of %" PRId64 " bytes",
                         bytes);
            return NULL;
        }
        space->bytes = bytes;
        tg_ask_for_huge_pages(node, (void *)space->memory, (size_t)bytes);
    }
    return (void *)space->memory;
}

void *tg_call_workspace(const tg_call *call, int64_t bytes) {
    return tg_call_workspace_for(call, TG_FOR_KERNEL, bytes);
}

void *tg_call_resource(const tg_call *call, const tg_resource *resource) {
    tg_worker *worker = call->worker;
    for (int r = 0; r < worker->resource_count; r++)
        if (worker->resource_kinds[r] == resource) return worker->resources[r];
    if (worker->resource_count == MAX_RESOURCES) {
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

static tg_view bind_view(const tg_plan_operand *operand, const tg_plan_task *task, void **buffers) {
    tg_view view = operand->view;
    if (operand->access != TG_NO_DATA) {
        const tg_replica *replica =
            buffers[operand->access == TG_IN_SCRATCH ? task->access_count : operand->access];
        view.data = (char *)replica->data + operand->offset;
    }
    return view;
}

static void poison(const tg_call *call, const tg_plan_call *planned, tg_device_kind kind) {
    for (int o = 0; o < call->output_count; o++) {
        size_t bytes = (size_t)planned->operands[call->input_count + o].fresh_bytes;
        if (bytes == 0) continue;
        if (kind == TG_DEVICE_CPU)
            memset(call->outputs[o].data, POISON, bytes);
        else
            tg_gpu_fill(call->outputs[o].data, POISON, bytes);
    }
}

/* Fills in what differs between the calls of a task. */
static void bind_call(tg_call *call, const tg_submitted *submitted, const tg_plan_call *planned,
                      void **buffers) {
    call->number = planned - submitted->replay->plan->calls;
    call->attrs = planned->attrs;
    call->args = submitted->replay->args + planned->first_arg;
    call->input_count = planned->input_count;
    call->output_count = planned->output_count;
    for (int i = 0; i < call->input_count; i++)
        call->inputs[i] = bind_view(&planned->operands[i], submitted->task, buffers);
    for (int o = 0; o < call->output_count; o++) {
        call->outputs[o] =
            bind_view(&planned->operands[call->input_count + o], submitted->task, buffers);
        call->accumulate[o] = planned->accumulate[o];
    }
}

static void run_call(tg_call *call, const tg_submitted *submitted, const tg_plan_call *planned,
                     void **buffers, tg_device_kind kind) {
    bind_call(call, submitted, planned, buffers);
    if (tg_testing.poison) poison(call, planned, kind);
    if (tg_testing.before_kernel) tg_testing.before_kernel(planned->op->name);
    if (tg_kernel_stand_in)
        tg_kernel_stand_in(call, planned);
    else
        (kind == TG_DEVICE_CUDA ? planned->op->cuda : planned->op->cpu[chosen_isa])(call);
    if (tg_kernel_witness && kind == TG_DEVICE_CUDA) tg_kernel_witness(call, planned, 1);
}

static void run_shared_launch(const tg_call *common, const tg_submitted *submitted,
                              const tg_plan_call *planned, void **buffers) {
    tg_call calls[TG_MOST_IN_LAUNCH];
    int count = planned->calls_in_launch;
    for (int c = 0; c < count; c++) {
        calls[c] = *common;
        bind_call(&calls[c], submitted, &planned[c], buffers);
        if (tg_testing.poison) poison(&calls[c], &planned[c], TG_DEVICE_CUDA);
    }
    if (tg_testing.before_kernel) tg_testing.before_kernel(planned->op->name);
    if (tg_kernel_stand_in)
        for (int c = 0; c < count; c++) tg_kernel_stand_in(&calls[c], &planned[c]);
    else
        planned->op->cuda_shared_launch(calls, count);
    if (tg_kernel_witness) tg_kernel_witness(calls, planned, count);
}

static void run_task(tg_submitted *submitted, void **buffers, tg_device_kind kind) {
    const tg_replay *replay = submitted->replay;
    const tg_plan_task *task = submitted->task;
    tg_note_task_started();
    submitted->worker = starpu_worker_get_id();
    submitted->launched = tg_now();
    const tg_failure *lasting = tg_lasting_failure();
    if (lasting) tg_outcome_fail(replay->outcome, lasting->status, lasting->message);

    tg_call call;
    call.isa = chosen_isa;
    call.tf32 = allows_tf32;
    call.refused_paths = tg_this_machine()->devices[task->device].refused_paths;
    call.stream = kind == TG_DEVICE_CUDA ? tg_gpu_stream() : NULL;
    call.worker = &workers[submitted->worker];
    call.worker->outcome = replay->outcome;
    /* A GPU's atomics on the host's memory hold only among its own threads. */
    call.fault =
        &replay->outcome->report[starpu_worker_get_memory_node((unsigned)submitted->worker)];
    int gpu = replay->call_ends ? starpu_worker_get_devid(submitted->worker) : 0;
    if (replay->call_ends) submitted->started = tg_take_stamp(gpu, call.stream);
    for (int c = 0; c < task->call_count && replay->outcome->breakdown.status == TG_OK;) {
        const tg_plan_call *planned = &replay->plan->calls[task->first_call + c];
        /* Under free placement a core may get a GPU's task, and then makes the calls in turn. */
        bool is_shared = kind == TG_DEVICE_CUDA && planned->calls_in_launch > 0;
        call.worker->op = planned->op;
        if (is_shared)
            run_shared_launch(&call, submitted, planned, buffers);
        else
            run_call(&call, submitted, planned, buffers, kind);
        int count = is_shared ? planned->calls_in_launch : 1;
        const tg_plan_call *last = planned + count - 1;
        c += count;
        if (replay->call_ends && (c == task->call_count || !tg_is_same_kernel(last, last + 1)))
            replay->call_ends[last - replay->plan->calls] = tg_take_stamp(gpu, call.stream);
    }
}

#ifndef TG_WITH_CUDA
bool tg_absent_cuda_kernel(const tg_call *call) {
    return tg_call_fail(call, TG_ERROR_DEVICE, "this build has no CUDA");
}
#endif

static void run_on_cpu(void **buffers, void *submitted) {
    run_task(submitted, buffers, TG_DEVICE_CPU);
}

static void run_on_gpu(void **buffers, void *submitted) {
    run_task(submitted, buffers, TG_DEVICE_CUDA);
}

static int device_of(const struct starpu_perfmodel_device *wanted) {
    int worker = 0;
    while (starpu_worker_get_type(worker) != wanted->type ||
           (wanted->type == STARPU_CUDA_WORKER && starpu_worker_get_devid(worker) != wanted->devid))
        worker++;
    return tg_device_of_worker(worker);
}

/* StarPU's own policies get our estimate, in microseconds, and so never calibrate. */
static double expected_time(struct starpu_task *task, struct starpu_perfmodel_arch *arch,
                            unsigned implementation) {
    (void)implementation;
    return tg_estimate(tg_submitted_of(task), device_of(&arch->devices[0])) * 1e6;
}

static int is_like_planned(unsigned worker, struct starpu_task *task, unsigned implementation) {
    (void)implementation;
    const tg_device *devices = tg_this_machine()->devices;
    return tg_are_alike(&devices[tg_device_of_worker((int)worker)],
                        &devices[tg_submitted_of(task)->task->device]);
}

enum { EITHER_KIND = TG_DEVICE_CUDA + 1 };

static struct starpu_perfmodel model;
static struct starpu_codelet codelets[EITHER_KIND + 1];
static bool places_freely;

static struct starpu_codelet make_codelet(const char *name, uint32_t where) {
    return (struct starpu_codelet){.where = where,
                                   .cpu_funcs = {where & STARPU_CPU ? run_on_cpu : NULL},
                                   .cuda_funcs = {where & STARPU_CUDA ? run_on_gpu : NULL},
                                   .cuda_flags = {STARPU_CUDA_ASYNC},
                                   .nbuffers = STARPU_VARIABLE_NBUFFERS,
                                   .model = &model,
                                   .name = name};
}

void tg_codelets_start(tg_isa isa, bool tf32, bool free_placement) {
    const tg_machine *machine = tg_this_machine();
    chosen_isa = isa;
    allows_tf32 = tf32;
    places_freely = free_placement && tg_has_both_kinds(machine);
    /* StarPU writes into these, and what it wrote is void after a shutdown. */
    model = (struct starpu_perfmodel){.type = STARPU_PER_ARCH, .arch_cost_function = expected_time};
    codelets[TG_DEVICE_CPU] = make_codelet("tilegrad_cpu", STARPU_CPU);
    codelets[TG_DEVICE_CUDA] = make_codelet("tilegrad_cuda", STARPU_CUDA);
    codelets[EITHER_KIND] = make_codelet("tilegrad_either", STARPU_CPU | STARPU_CUDA);
    if (!free_placement && tg_has_unlike_gpus(machine))
        codelets[TG_DEVICE_CUDA].can_execute = is_like_planned;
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

void tg_codelets_stop(void) {
    starpu_execute_on_each_worker(clear_worker, NULL, STARPU_CPU | STARPU_CUDA);
}

typedef struct {
    void (*function)(const tg_call *blank, void *context);
    void *context;
    tg_outcome *outcome;
} errand;

static void run_errand(void *argument) {
    const errand *own = argument;
    tg_call blank = {.stream = tg_gpu_stream(), .worker = &workers[starpu_worker_get_id()]};
    blank.worker->outcome = own->outcome;
    own->function(&blank, own->context);
    tg_free_own_workspaces();
}

void tg_run_on_gpu(int device, void (*function)(const tg_call *blank, void *context), void *context,
                   tg_outcome *outcome) {
    unsigned worker = (unsigned)starpu_worker_get_by_devid(
        STARPU_CUDA_WORKER, tg_this_machine()->devices[device].index);
    starpu_execute_on_specific_workers(run_errand, &(errand){function, context, outcome}, 1,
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

static bool has_both_kernels(const tg_submitted *submitted) {
    const tg_plan_call *calls = submitted->replay->plan->calls + submitted->task->first_call;
    for (int c = 0; c < submitted->task->call_count; c++)
        if (!calls[c].op->cuda || !calls[c].op->cpu[chosen_isa]) return false;
    return true;
}

struct starpu_codelet *tg_codelet_for(const tg_submitted *submitted) {
    if (places_freely && has_both_kernels(submitted)) return &codelets[EITHER_KIND];
    return &codelets[tg_this_machine()->devices[submitted->task->device].kind];
}

const tg_submitted *tg_submitted_of(const struct starpu_task *task) {
    return task->cl && task->cl->model == &model ? task->cl_arg : NULL;
}
