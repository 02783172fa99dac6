/* Writes Chrome trace events. Each run's go to the file once it is over, so memory stays bounded.
 */
#include "runtime/realize.h"
#include "runtime/run.h"
#include "runtime/workers.h"

#include <errno.h>
#include <jansson.h>
#include <starpu.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1 };

static struct {
    FILE *file;
    char *path;
    bool has_events;
    int error; /* the errno of the first write that failed */
} trace;

static void check_write(bool succeeded) {
    if (!succeeded && trace.error == 0) trace.error = errno ? errno : EIO;
}

static void write_event(json_t *event) {
    check_write(event && fputs(trace.has_events ? ",\n" : "\n", trace.file) >= 0 &&
                json_dumpf(event, trace.file, JSON_COMPACT | JSON_REAL_PRECISION(13)) == 0);
    trace.has_events = true;
    json_decref(event);
}

static const char *kind_of_worker(int worker) {
    return starpu_worker_get_type(worker) == STARPU_CUDA_WORKER ? "cuda" : "cpu";
}

static void write_run(const tg_run *run) {
    static const char *const phases[] = {"forward", "backward", "optimizer"};
    for (int t = 0; t < run->plan->task_count && trace.file; t++) {
        const tg_submitted *task = &run->tasks[t];
        write_event(json_pack(
            "{ss ss ss sf sf si si s{ss ss sI si sf}}", "name", task->task->name, "cat", "task",
            "ph", "X", "ts", task->started * 1e6, "dur", (task->ended - task->started) * 1e6, "pid",
            0, "tid", task->worker, "args", "device", kind_of_worker(task->worker), "phase",
            phases[task->task->phase], "step", (json_int_t)run->observer.step, "kernels",
            task->task->call_count, "predicted_us", task->task->duration * 1e6));
    }
}

static void name_tracks(void) {
    for (int worker = 0; worker < (int)starpu_worker_get_count(); worker++)
        write_event(json_pack(
            "{ss ss si si s{so}}", "name", "thread_name", "ph", "M", "pid", 0, "tid", worker,
            "args", "name",
            json_sprintf("%s %d", kind_of_worker(worker), starpu_worker_get_devid(worker))));
}

static tg_status begin_locked(const char *path) {
    if (trace.file)
        return tg_raise(TG_ERROR_STATE, "trace_begin: %s is still being traced to", trace.path);
    trace.path = strdup(path);
    trace.file = trace.path ? fopen(path, "we") : NULL;
    if (!trace.file) {
        tg_raise(TG_ERROR_IO, "cannot write the trace %s: %s", path, strerror(errno));
        free(trace.path);
        return TG_ERROR_IO;
    }
    trace.has_events = false;
    trace.error = 0;
    check_write(fprintf(trace.file,
                        "{\"format\":\"tilegrad-trace\",\"version\":%d,\"traceEvents\":[",
                        FORMAT_VERSION) > 0);
    name_tracks();
    tg_observer = (tg_run_observer){.finished = write_run};
    return TG_OK;
}

tg_status tg_trace_begin(const char *path) {
    if (!path) return tg_raise(TG_ERROR_ARGUMENT, "trace_begin: the path is NULL");
    if (!tg_require_started("trace_begin")) return TG_ERROR_STATE;
    tg_graph_lock();
    tg_status status = begin_locked(path);
    tg_graph_unlock();
    return status;
}

void tg_trace_step(int64_t step) {
    tg_graph_lock();
    tg_observer.step = step;
    tg_graph_unlock();
}

tg_status tg_trace_end(void) {
    tg_status status = TG_OK;
    tg_graph_lock();
    if (tg_observer.finished) {
        tg_observer.finished = NULL;
        tg_finish_runs();
        check_write(fputs("\n]}\n", trace.file) >= 0);
        check_write(fclose(trace.file) == 0);
        if (trace.error)
            status = tg_raise(TG_ERROR_IO, "cannot write the trace %s: %s", trace.path,
                              strerror(trace.error));
        free(trace.path);
        trace.file = NULL;
    }
    tg_graph_unlock();
    return status;
}
