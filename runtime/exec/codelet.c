#include "runtime/exec/codelet.h"

#include "runtime/exec/estimate.h"
#include "runtime/exec/fork_join.h"
#include "runtime/exec/kernel_services.h"
#include "runtime/ir/spread.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/memory/workspace.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

enum { EITHER_KIND = TG_DEVICE_CUDA + 1 };

static struct {
    tg_isa isa;
    bool allows_tf32;
    bool places_freely;
    struct starpu_perfmodel model;
    struct starpu_codelet by_kind[EITHER_KIND + 1];
} codelets;

static tg_view bind_view(const tg_plan_operand *operand, const tg_plan_task *task, void **buffers) {
    tg_view view = operand->view;
    if (operand->access != TG_NO_DATA) {
        const tg_replica *replica =
            buffers[operand->access == TG_IN_SCRATCH ? task->access_count : operand->access];
        view.data = tg_data_of(replica) + operand->offset;
    }
    return view;
}

/* Fills in what differs between the calls of a task. */
static void bind_call(tg_call *call, const tg_submitted *submitted, const tg_plan_call *planned,
                      void **buffers) {
    call->attrs = planned->attrs;
    call->args = submitted->replay->args + planned->first_arg;
    const int64_t *skipped_rows = submitted->replay->skipped_rows;
    call->skipped_rows = skipped_rows ? skipped_rows[call->number] : 0;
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

static void run_shared_launch(const tg_call *common, const tg_submitted *submitted,
                              const tg_plan_call *planned, void **buffers) {
    tg_call calls[TG_MOST_IN_LAUNCH];
    for (int c = 0; c < planned->calls_in_launch; c++) {
        calls[c] = *common;
        calls[c].number += c;
        bind_call(&calls[c], submitted, &planned[c], buffers);
    }
    tg_run_kernel(calls, planned, planned->calls_in_launch, TG_DEVICE_CUDA);
}

/* A spread call, as its lead hands it to the other cores. */
typedef struct {
    const tg_call *common;
    const tg_submitted *submitted;
    const tg_plan_call *planned;
    void **buffers;
} spread_call;

static void run_part(void *context, int part) {
    const spread_call *whole = context;
    const tg_replay *replay = whole->submitted->replay;
    tg_call_part room;
    const tg_plan_call *planned = tg_part_of_call(whole->planned, part, &room);
    tg_call call = *whole->common;
    call.worker = tg_begin_work(replay->outcome);
    call.worker->task = whole->submitted->sequence;
    call.worker->op = planned->op;
    bind_call(&call, whole->submitted, planned, whole->buffers);
    double start = replay->parts ? tg_now() : 0;
    tg_run_kernel(&call, planned, 1, TG_DEVICE_CPU);
    if (replay->parts)
        replay->parts[whole->planned->spread->first_part + part] =
            (tg_part_run){starpu_worker_get_id(), start, tg_now()};
}

/* No copy of a buffer can be under way while the task that writes it runs. */
static void note_contents(const tg_submitted *submitted, void **buffers) {
    for (int a = 0; a < submitted->task->access_count; a++)
        if (submitted->task->accesses[a].mode & TG_WRITE)
            tg_set_content(((const tg_replica *)buffers[a])->handle,
                           tg_content_of((tg_access){submitted->sequence, a, true}));
}

static void run_task(tg_submitted *submitted, void **buffers, tg_device_kind kind) {
    const tg_replay *replay = submitted->replay;
    const tg_plan_task *task = submitted->task;
    tg_note_task_started();
    submitted->worker = starpu_worker_get_id();
    submitted->launched = tg_now();
    const tg_failure *lasting = tg_lasting_failure();
    if (lasting) tg_outcome_fail(replay->outcome, lasting->status, lasting->message);

    if (replay->observer.begun) note_contents(submitted, buffers);

    tg_call call;
    call.isa = codelets.isa;
    call.tf32 = codelets.allows_tf32;
    call.refused_paths = tg_this_machine()->devices[task->device].refused_paths;
    call.stream = kind == TG_DEVICE_CUDA ? tg_gpu_stream() : NULL;
    call.worker = tg_begin_work(replay->outcome);
    call.worker->task = submitted->sequence;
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
        call.number = task->first_call + c;
        if (is_shared) {
            run_shared_launch(&call, submitted, planned, buffers);
        } else if (planned->spread) {
            tg_run_parts(tg_part_count(planned), run_part,
                         &(spread_call){&call, submitted, planned, buffers});
        } else {
            bind_call(&call, submitted, planned, buffers);
            tg_run_kernel(&call, planned, 1, kind);
        }
        int count = is_shared ? planned->calls_in_launch : 1;
        const tg_plan_call *last = planned + count - 1;
        c += count;
        if (replay->call_ends && (c == task->call_count || !tg_is_same_kernel(last, last + 1)))
            replay->call_ends[last - replay->plan->calls] = tg_take_stamp(gpu, call.stream);
    }
}

static void run_on_cpu(void **buffers, void *submitted) {
    run_task(submitted, buffers, TG_DEVICE_CPU);
    tg_dismiss_cores();
}

static void run_on_gpu(void **buffers, void *submitted) {
    const tg_plan *plan = ((tg_submitted *)submitted)->replay->plan;
    const tg_plan_task *task = ((tg_submitted *)submitted)->task;
    bool has_workspaces = tg_this_machine()->devices[task->device].kind == TG_DEVICE_CUDA &&
                          tg_needs_scratch_buffer(plan, task, TG_DEVICE_CUDA);
    char *scratch = has_workspaces ? tg_data_of(buffers[task->access_count]) : NULL;
    if (scratch)
        tg_lend_workspaces(scratch + plan->scratch_bytes[TG_DEVICE_CUDA],
                           plan->gpu_workspace_bytes);
    run_task(submitted, buffers, TG_DEVICE_CUDA);
    tg_lend_workspaces(NULL, plan->gpu_workspace_bytes);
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

static int is_on_planned_device(unsigned worker, struct starpu_task *task,
                                unsigned implementation) {
    (void)implementation;
    return tg_device_of_worker((int)worker) == tg_submitted_of(task)->task->device;
}

static struct starpu_codelet make_codelet(const char *name, uint32_t where) {
    return (struct starpu_codelet){.where = where,
                                   .cpu_funcs = {where & STARPU_CPU ? run_on_cpu : NULL},
                                   .cuda_funcs = {where & STARPU_CUDA ? run_on_gpu : NULL},
                                   .cuda_flags = {STARPU_CUDA_ASYNC},
                                   .nbuffers = STARPU_VARIABLE_NBUFFERS,
                                   .model = &codelets.model,
                                   .name = name};
}

void tg_codelets_start(tg_isa isa, const tg_init_options *options) {
    const tg_machine *machine = tg_this_machine();
    codelets.isa = isa;
    codelets.allows_tf32 = options->tf32;
    bool is_free = options->free_placement && !options->planned_moves;
    codelets.places_freely = is_free && tg_has_both_kinds(machine);
    /* StarPU writes into these, and what it wrote is void after a shutdown. */
    codelets.model =
        (struct starpu_perfmodel){.type = STARPU_PER_ARCH, .arch_cost_function = expected_time};
    codelets.by_kind[TG_DEVICE_CPU] = make_codelet("tilegrad_cpu", STARPU_CPU);
    codelets.by_kind[TG_DEVICE_CUDA] = make_codelet("tilegrad_cuda", STARPU_CUDA);
    codelets.by_kind[EITHER_KIND] = make_codelet("tilegrad_either", STARPU_CPU | STARPU_CUDA);
    bool has_several_gpus = machine->device_count > 1 && machine->devices[1].kind == TG_DEVICE_CUDA;
    if (options->planned_moves && has_several_gpus)
        codelets.by_kind[TG_DEVICE_CUDA].can_execute = is_on_planned_device;
    else if (!is_free && tg_has_unlike_gpus(machine))
        codelets.by_kind[TG_DEVICE_CUDA].can_execute = is_like_planned;
}

static bool can_run_on_either(const tg_submitted *submitted) {
    const tg_plan_call *calls = submitted->replay->plan->calls + submitted->task->first_call;
    for (int c = 0; c < submitted->task->call_count; c++)
        if (calls[c].spread || !calls[c].op->cuda || !calls[c].op->cpu[codelets.isa]) return false;
    return true;
}

struct starpu_codelet *tg_codelet_for(const tg_submitted *submitted) {
    if (codelets.places_freely && can_run_on_either(submitted))
        return &codelets.by_kind[EITHER_KIND];
    return &codelets.by_kind[tg_this_machine()->devices[submitted->task->device].kind];
}

const tg_submitted *tg_submitted_of(const struct starpu_task *task) {
    return task->cl && task->cl->model == &codelets.model ? task->cl_arg : NULL;
}
