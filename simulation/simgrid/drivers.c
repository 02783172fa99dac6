/* What recording, submitting and running a task cost. Left to itself, StarPU would let a task take
 * as long as its policies expect. Here the real codelet runs, with only the kernels simulated. */
#include "simulation/simgrid/world.h"

#include "runtime/exec/kernel_services.h"
#include "runtime/exec/submit.h"
#include "runtime/platform/wait.h"
#include "simulation/effort.h"
#include "simulation/program.h"
#include "simulation/simgrid/redirect.h"
#include "simulation/steps.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The seconds that StarPU's own simulation already charges for each task, when it is submitted and
 * in the worker's loop. They are subtracted from the machine file's times. */
#define CHARGED_FOR_SUBMITTING 1e-6
#define CHARGED_FOR_RUNNING 3e-6

struct _starpu_job;
void _starpu_simgrid_submit_job(int worker, int context, struct _starpu_job *job,
                                struct starpu_perfmodel_arch *arch, double microseconds,
                                double energy, unsigned *finished);

REDIRECT(_starpu_simgrid_submit_job);
REDIRECT(starpu_task_submit);
REDIRECT(tg_run_kernel);
REDIRECT(tg_submit);

static double buffers_factor(struct starpu_task *task) {
    return tg_buffers_factor(task->cl ? (int)STARPU_TASK_GET_NBUFFERS(task) : 0);
}

/* Charges the time to record the step's graph. Planning takes no simulated time, because only the
 * first step plans, and the simulation predicts the later ones. */
tg_status INSTEAD_OF(tg_submit)(tg_plan *plan, const tg_capture *capture) {
    tg_work_on_host(capture->graph.node_count * tg_assumed()->hardware.record_time);
    tg_note_plan(&capture->graph, plan);
    tg_note_programs_plan(&capture->graph, plan);
    return ORIGINAL(tg_submit)(plan, capture);
}

int INSTEAD_OF(starpu_task_submit)(struct starpu_task *task) {
    double time = tg_assumed()->hardware.submit_time * buffers_factor(task);
    /* A core that invites others to a spread task takes the time from no other. */
    (starpu_worker_get_id() < 0 ? tg_work_on_host
                                : tg_spend)(fmax(time - CHARGED_FOR_SUBMITTING, 0));
    return ORIGINAL(starpu_task_submit)(task);
}

static void simulate_kernel(const tg_call *call, const tg_plan_call *planned) {
    const tg_assumption *assumed = tg_assumed();
    bool is_gpu = starpu_worker_get_type(starpu_worker_get_id()) == STARPU_CUDA_WORKER;
    /* What disturbs a core lasts a while, so all the kernels of a CPU task share one draw of noise.
     * A GPU's kernels vary independently, so each has its own draw, and a long task hardly varies.
     */
    int64_t draw = call->worker->task + (is_gpu ? (call->number + 1) << 32 : 0);
    /* So has each core that joins a spread task. */
    if (!tg_submitted_of(starpu_task_get_current())) draw += (int64_t)starpu_worker_get_id() << 32;
    double noise = tg_noise_of(assumed->hardware.noise, assumed->options.seed, draw);
    (is_gpu ? tg_launch_on_gpu : tg_run_on_core)(call, planned, noise);
}

void INSTEAD_OF(tg_run_kernel)(const tg_call *calls, const tg_plan_call *planned, int count,
                               tg_device_kind kind) {
    (void)kind;
    for (int c = 0; c < count; c++) simulate_kernel(&calls[c], &planned[c]);
}

/* StarPU's simulated worker calls this where a real one calls the codelet. `finished` is NULL for a
 * synchronous task, which has ended when this returns. For a GPU's asynchronous task, StarPU's own
 * function is given the time until the stream is empty, and sets `*finished` then. */
void INSTEAD_OF(_starpu_simgrid_submit_job)(int worker, int context, struct _starpu_job *job,
                                            struct starpu_perfmodel_arch *arch, double microseconds,
                                            double energy, unsigned *finished) {
    (void)microseconds, (void)energy;
    static double told_ends_at[TG_MAX_GPUS];
    struct starpu_task *task = starpu_task_get_current();
    const tg_hardware *hardware = &tg_assumed()->hardware;
    bool is_gpu = starpu_worker_get_type(worker) == STARPU_CUDA_WORKER;
    int gpu = starpu_worker_get_devid(worker);
    const tg_processor *processor = is_gpu ? &hardware->gpus[gpu] : &hardware->cpu;
    tg_spend(processor->task_time * buffers_factor(task) - CHARGED_FOR_RUNNING);
    (is_gpu ? task->cl->cuda_funcs[0] : task->cl->cpu_funcs[0])(
        task->dyn_interfaces ? task->dyn_interfaces : task->interfaces, task->cl_arg);
    if (!finished) return;

    /* StarPU counts the duration from the end that it was told for this GPU's previous task. */
    double start = fmax(told_ends_at[gpu], tg_now());
    told_ends_at[gpu] = fmax(tg_stream_ends_at(gpu), start + 1e-8);
    ORIGINAL(_starpu_simgrid_submit_job)
    (worker, context, job, arch, (told_ends_at[gpu] - start) * 1e6, 0, finished);
}

/* Stands in for StarPU's allocation of host memory. No kernel runs, so the pages are never touched
 * and cost nothing, except where the program itself writes a batch or reads a loss, which is 0. */
static int reserve(unsigned node, void **address, size_t bytes, int flags) {
    (void)node, (void)flags;
    *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*address != MAP_FAILED) return 0;
    *address = NULL;
    return -ENOMEM;
}

static int release(unsigned node, void *address, size_t bytes, int flags) {
    (void)node, (void)flags;
    return munmap(address, bytes);
}

void tg_drivers_start(void) {
    char limit[32];
    snprintf(limit, sizeof limit, "%.0f", ceil(tg_assumed()->hardware.cpu.memory / 0x1p20));
    setenv("STARPU_LIMIT_CPU_MEM", limit, 1);
    /* StarPU would charge fixed times for these. The machine file's times take their place. */
    setenv("STARPU_SIMGRID_CUDA_QUEUE_COST", "0", 1);
    setenv("STARPU_SIMGRID_FETCHING_INPUT_COST", "0", 1);
    starpu_malloc_set_hooks(reserve, release);
}
