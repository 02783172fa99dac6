/* The public calls that begin and end a trace. Each replay is written to the file as soon as it
 * has finished, so memory does not grow with the length of the trace. */
#include "runtime/api/realize.h"
#include "runtime/api/supervisor.h"
#include "runtime/exec/ranks/consistency.h"
#include "scheduler/trace/events.h"
#include "scheduler/trace/format.h"
#include "scheduler/trace/gather.h"
#include "scheduler/trace/header.h"
#include "scheduler/trace/output_files.h"

#include <errno.h>
#include <stdlib.h>
#include <tilegrad/runtime.h>

enum { BEGINNING, ENDING };

static char *trace_path; /* NULL without a trace */
static tg_event_writer writer;

static void write_replay(tg_replay *replay) {
    tg_activity before = tg_switch_activity(TG_TRACING);
    tg_gpu_clocks_expire();
    if (tg_peers)
        tg_keep_replay(replay);
    else
        tg_write_tasks(&writer, replay);
    tg_write_journal(&writer);
    tg_trace_file_flush(&writer.file);
    tg_switch_activity(before);
}

static void remember_replay(const tg_replay *replay, const tg_graph *graph,
                            tg_buffer *const *buffers) {
    tg_activity before = tg_switch_activity(TG_TRACING);
    writer.file.unwritten.failed |= !tg_contents_add(&writer.contents, replay, graph, buffers);
    tg_switch_activity(before);
}

static void gather_certain_replays(void) {
    tg_activity before = tg_switch_activity(TG_TRACING);
    tg_gather_replays(&writer, tg_last_certain_replay());
    tg_switch_activity(before);
}

static tg_status raise_write_error(const char *path, int error) {
    return tg_raise(TG_ERROR_IO, "cannot write the trace %s: %s", path, strerror(error));
}

static tg_status open_file(const char *path, const tg_text_buffer *header) {
    writer.file.is_forwarded = tg_this_rank() > 0;
    if (writer.file.is_forwarded) return TG_OK;
    tg_status status = tg_check_output(path, TG_OUTPUT_TRACE);
    if (status != TG_OK) return status;
    int error = tg_trace_file_open(&writer.file, path, header);
    return error ? raise_write_error(path, error) : TG_OK;
}

static tg_status begin_locked(const char *path, const tg_text_buffer *header) {
    if (trace_path)
        return tg_raise(TG_ERROR_STATE, "trace_begin: %s is still being traced to", trace_path);
    memset(&writer, 0, sizeof writer);
    char *copy = strdup(path);
    tg_status opened = copy ? open_file(path, header) : raise_write_error(path, ENOMEM);
    tg_status status = tg_check_consistency(TG_TO_TRACE, BEGINNING, opened);
    if (status != TG_OK) {
        if (opened == TG_OK) tg_trace_file_close(&writer.file);
        free(copy);
        return status;
    }
    trace_path = copy;
    if (tg_peers) tg_set_trace_clock(&writer);
    tg_current_observer =
        (tg_replay_observer){.finished = write_replay,
                             .begun = remember_replay,
                             .submitted = tg_peers ? gather_certain_replays : NULL};
    tg_journal_open();
    return TG_OK;
}

tg_status tg_trace_begin(const char *path) {
    if (!path) return tg_raise(TG_ERROR_ARGUMENT, "trace_begin: the path is NULL");
    if (!tg_require_started("trace_begin")) return TG_ERROR_STATE;
    if (tg_current_supervisor.owns_trace) return TG_OK;
    tg_text_buffer header = {0};
    if (tg_this_rank() == 0) tg_put_trace_header(&header);
    tg_graph_lock();
    tg_status status = begin_locked(path, &header);
    tg_graph_unlock();
    free(header.bytes);
    return status;
}

void tg_trace_step(int64_t step) {
    tg_graph_lock();
    tg_current_observer.step = step;
    tg_graph_unlock();
    tg_journal_step(step);
}

static tg_status end_locked(void) {
    tg_current_observer.finished = NULL;
    tg_current_observer.begun = NULL;
    tg_finish_replays();
    int64_t dropped = tg_journal_close();
    tg_gpu_clocks_expire();
    tg_write_journal(&writer);
    tg_gpu_clocks_stop();
    if (dropped > 0) {
        tg_put_integer(&writer.event,
                       ",\n{\"ph\":\"M\",\"name\":\"dropped\",\"pid\":", TG_HOST_TRACKS);
        tg_put_integer(&writer.event, ",\"args\":{\"events\":", dropped);
        tg_put(&writer.event, "}}");
        tg_trace_file_add(&writer.file, &writer.event);
    }
    if (tg_peers && tg_check_consistency(TG_TO_TRACE, ENDING, TG_OK) == TG_OK)
        tg_gather_replays(&writer, INT64_MAX);
    tg_drop_kept_replays();
    int error = tg_trace_file_close(&writer.file);
    tg_status status = tg_check_consistency(TG_TO_TRACE, ENDING,
                                            error ? raise_write_error(trace_path, error) : TG_OK);
    tg_event_writer_free(&writer);
    free(trace_path);
    trace_path = NULL;
    return status;
}

tg_status tg_trace_end(void) {
    if (tg_current_supervisor.owns_trace) return TG_OK;
    tg_graph_lock();
    tg_status status = tg_current_observer.finished == write_replay ? end_locked() : TG_OK;
    tg_graph_unlock();
    return status;
}
