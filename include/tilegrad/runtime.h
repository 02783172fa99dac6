/* Starting the workers, asking about them, and tracing what they run. */
#ifndef TILEGRAD_RUNTIME_H
#define TILEGRAD_RUNTIME_H

#include <tilegrad/base.h>

#define TG_AUTO (-1)

typedef struct {
    size_t size;
    int cpus;              /* CPU workers; TG_AUTO is one per core that the process was given */
    int gpus;              /* TG_AUTO is all that are visible */
    const char *scheduler; /* NULL for ours, a name in TG_INFO_SCHEDULERS, or a .so's path */
    int split;             /* above 0: cut the work into this many parts, whatever it costs */
    bool fusion;           /* false: one task for each op and tile */
    bool tf32;             /* true: a GPU may round f32 operands of products to 10 bits */
    /* true: the policy may choose between the CPU and a GPU. Results then vary by rounding from one
     * execution to the next, and the plan's peak memory is no longer a promise. */
    bool free_placement;
    bool alone; /* true: do not join the other processes of srun or mpirun; see ranks.h */
    /* Above 0: run a training step in micro-batches of at most this many samples, and accumulate
     * their gradients. With 0, the planner uses micro-batches and activation checkpointing only as
     * far as memory demands. Either changes results only by rounding. roles.h says which axis
     * counts the samples. */
    int64_t micro_batch;
    /* The bytes that tensors may take, on the host and on each GPU; 0 is nearly all there is. Work
     * that cannot be made to fit is refused with TG_ERROR_MEMORY before it starts. */
    int64_t memory;
    int64_t gpu_memory;
    /* true: any policy gets the plan's fetches and releases, as "tilegrad" and "pinned" do unasked.
     * They assume the planned devices, so each task is then confined to its own. */
    bool planned_moves;
    /* NULL, or the path of a placement or a trace, which gives each task its worker and its turn.
     * The scheduler is then "pinned". Work that the file does not fit is refused. */
    const char *placement;
} tg_init_options;

static inline tg_init_options tg_init_defaults(void) {
    tg_init_options options = {sizeof options, TG_AUTO, TG_AUTO, NULL, 0, true,  false,
                               false,          false,   0,       0,    0, false, NULL};
    return options;
}

/* Starts the workers and waits for them; NULL takes the defaults. Graphs can be recorded without
 * it, but not run. An unknown scheduler or an impossible count of workers is TG_ERROR_ARGUMENT. */
TG_API tg_status tg_init(const tg_init_options *options);

/* Waits for all tasks, ends the calling thread's scopes and stops the workers. Tensors still
 * retained lose their values, and may only be released. tg_init can be called again. Afterwards
 * tg_error tells of a step that failed and was never reported. */
TG_API void tg_shutdown(void);

/* Whether `tilegrad simulate` or `tilegrad plan` runs this program on a described machine. No
 * kernel is then called, and reading a computed tensor gives zeros. It may be asked before tg_init.
 */
TG_API bool tg_is_simulated(void);

/* Waits until every task submitted so far has run. Then raises the error of any training step that
 * has failed, unless a read or another call has reported it. Saving and tg_shutdown do the same. */
TG_API void tg_wait_all(void);

/* Raises the error of a failed step as tg_wait_all does, but does not wait. So it looks only at
 * this thread's steps after which it has realized at least three more times. tg_optimizer_step
 * calls it, and so does any realize that computes gradients. */
TG_API tg_status tg_check_steps(void);

/* Raises TG_ERROR_ARGUMENT if tg_init was given a placement, and it has so far been for none of the
 * training steps that were planned or, without such steps, for none of the work. tg_shutdown does
 * the same, so a placement is never ignored in silence. */
TG_API tg_status tg_check_placement(void);

typedef enum {
    TG_INFO_VERSION = 0,
    TG_INFO_BUILD = 1,      /* the libraries that were built in, with their versions */
    TG_INFO_SCHEDULERS = 2, /* the names that tg_init takes, separated by spaces */
    /* The rest are "" before tg_init. */
    TG_INFO_SCHEDULER = 3,
    TG_INFO_CPU = 4,             /* the processor's name */
    TG_INFO_INSTRUCTION_SET = 5, /* "avx512", "avx2" or "baseline" */
    TG_INFO_GPUS = 6,            /* one line per GPU in use, or the reason why there is none */
    TG_INFO_CORES = 7,      /* the system's numbers of the processors that have workers: "0-3,8" */
    TG_INFO_PLANNING = 8,   /* what plans depend on besides the graph, for tg_plan_as_before */
    TG_INFO_FAST_PATHS = 9, /* those that passed their self-test on the GPUs, separated by spaces */
    TG_INFO_FAILED_PATHS = 10, /* a line for each that failed it, with the reason */
    /* Where each of NVIDIA's libraries is, or why it is not, if a GPU is in use. This loads them.
     */
    TG_INFO_GPU_LIBRARIES = 11
} tg_info_key;

/* The text belongs to the library and lasts until tg_shutdown. It is "" for an unknown key. */
TG_API const char *tg_info(tg_info_key key);

typedef enum {
    TG_COUNT_CPU_WORKERS = 0,
    TG_COUNT_GPU_WORKERS = 1,
    TG_COUNT_LIVE_HANDLES = 2, /* StarPU data handles, in use or pooled */
    TG_COUNT_LIVE_BYTES = 3,   /* their total size */
    TG_COUNT_PLANS_BUILT = 4,  /* since tg_init; a steady training loop builds no more */
    TG_COUNT_TASKS_SUBMITTED = 5,
    TG_COUNT_HOST_MEMORY = 6, /* the bytes that tensors may take there */
    TG_COUNT_GPU_MEMORY = 7,  /* and on the first GPU */
    TG_COUNT_BYTES_SENT = 8,  /* of tiles, by this rank to the others */
    TG_COUNT_MICRO_BATCHES =
        9 /* of the last training step that this thread submitted or rehearsed */
} tg_count_key;

/* Counts what has been submitted, and does not wait for it. 0 for an unknown key. */
TG_API int64_t tg_count(tg_count_key key);

/* For resuming exactly. Takes the TG_INFO_PLANNING text of an earlier process, and tells whether
 * the same graphs will give the same bits here. Nodes of one kind differ a little in their memory,
 * which can change a plan. So this also adopts the earlier memory limits, if they are within 2% of
 * the present ones and break no limit given to tg_init. Several ranks adopt the earlier figures
 * of the network too. */
TG_API bool tg_plan_as_before(const char *planning);

/* Names the ops that this thread records from now on, and their gradients, in traces and plans;
 * NULL is no name. tg_forward and optimizers do so with each module's dotted name. Returns the
 * previous name, for you to restore; that text is never freed. A graph with other names needs
 * another plan, so do not put a step's number into one. Names past the first 65,536 of a process
 * are ignored. */
TG_API const char *tg_set_label(const char *label);

/* Traces the work submitted from now on, as Chrome trace events in the file `path`. Each realize's
 * tasks are added soon after they have run, and the file is valid meanwhile. It replaces only an
 * earlier trace; any other file is TG_ERROR_IO. */
TG_API tg_status tg_trace_begin(const char *path);

/* Labels the work submitted from now on with a step number. Does nothing without a trace. */
TG_API void tg_trace_step(int64_t step);

/* Waits for the traced work and completes the file. tg_shutdown does the same. */
TG_API tg_status tg_trace_end(void);

#endif
