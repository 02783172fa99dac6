/* A trace that has been read into memory. Times are in microseconds. Names, such as a kernel's
 * op or module, are indices into `texts`. */
#ifndef TG_SCHEDULER_REPORT_READER_TRACE_H
#define TG_SCHEDULER_REPORT_READER_TRACE_H

#include "runtime/base/arena.h"
#include "scheduler/report/reader/scanner.h"
#include "scheduler/trace/format.h"

/* A trace's times are rounded to this many microseconds. */
#define TG_TRACE_RESOLUTION 1e-3

/* A growing array in an arena. */
#define TG_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        int count;                                                                                 \
    }
#define TG_ADD(arena, list) TG_APPEND(arena, (list).items, (list).count)

typedef struct {
    double start;
    double end;
} tg_span;

typedef struct {
    int op;
    int module;
    int phase;
    double flops;
    double bytes;
    double predicted;
} tg_traced_kernel;

typedef struct {
    int first;
    int count;
} tg_range;

typedef struct {
    int64_t id;
    int64_t step;
    int tile;
    int worker;
    tg_traced_kernel whole; /* its `op` is the task's name */
    double submit;
    double ready;
    tg_span span;
    tg_range dependencies;
    int kernel_list; /* -1 if it counts as one kernel */
    int first_kernel_time;
    int planned_device;
    tg_range class_times; /* its predicted time on each class of device; empty if not known */
    int plan;             /* a text: the identity of its plan, or "" in an older trace */
    int index;            /* its number in that plan */
    bool is_carried;      /* its plan means it to run beside the next step */
    /* It is one core's part of the spread task with the same id, and counts as a task that waits
     * for what that one does. Its operations and bytes are counted in that task. */
    bool is_part;
} tg_traced_task;

typedef struct {
    int64_t task; /* an id while the file is read, and then a place in `tasks` */
    bool is_reuse;
    bool lists_tiles; /* an older trace does not */
    tg_range tiles;   /* in `passed_tiles` */
} tg_traced_dependency;

/* Its names are nearly all different, so they are not among the trace's `texts`. */
typedef struct {
    int64_t id;
    const char *value;
    const char *box;
    double bytes;
} tg_traced_tile;

typedef struct {
    int name;
    int memory;
    double memory_bytes;
    int worker_count;
    int class_index; /* the same for devices that are alike; -1 if the trace does not say */
} tg_traced_device;

typedef struct {
    int name;
    int device;
} tg_traced_worker;

typedef struct {
    tg_span span;
    int from;
    int to;
    double bytes;
    int64_t tile; /* this and the next are ids, or -1 */
    int64_t writer;
} tg_transfer;

typedef struct {
    tg_span span;
    tg_activity activity;
    int thread;
} tg_host_span;

/* A call of the allocator, to get memory or to free it. */
typedef struct {
    tg_span span;
    int memory;
    int worker; /* that made the call, or -1 for any other thread */
} tg_allocation;

typedef struct {
    double time;
    int memory;
    double bytes;
} tg_memory_sample;

typedef struct {
    tg_arena arena;
    tg_scanner scanner;
    json_t *header;
    json_t *text_places;
    TG_LIST(const char *) texts;

    TG_LIST(tg_traced_device) devices;
    TG_LIST(tg_traced_worker) workers;
    TG_LIST(tg_traced_task) tasks; /* by id, and each before its parts */
    TG_LIST(tg_traced_dependency) dependencies;
    TG_LIST(int64_t) passed_tiles; /* ids */
    TG_LIST(tg_traced_tile) tiles; /* by id */
    TG_LIST(tg_range) kernel_lists;
    TG_LIST(tg_traced_kernel) kernels;
    TG_LIST(double) kernel_times;
    TG_LIST(double) class_times;
    TG_LIST(tg_transfer) transfers;
    TG_LIST(tg_allocation) allocations;
    TG_LIST(tg_host_span) host_spans;
    TG_LIST(tg_memory_sample) memory_samples;
    double dropped_events;

    int *in_order; /* the tasks, each after those that it waits for */
} tg_trace;

/* Fills a zeroed trace, which must be freed in any case. A failure, here or in any later use of the
 * trace's arena, jumps as tg_scanner's do. */
void tg_read_trace(tg_trace *trace, const char *path, jmp_buf *on_failure);
void tg_free_trace(tg_trace *trace);

/* The last stage of reading: sorts the tasks, and checks and resolves what they refer to. */
void tg_link_tasks(tg_trace *trace);

/* NULL if the trace does not describe it. */
const tg_traced_tile *tg_find_tile(const tg_trace *trace, int64_t id);

static inline const char *tg_text_at(const tg_trace *trace, int place) {
    return trace->texts.items[place];
}

#endif
