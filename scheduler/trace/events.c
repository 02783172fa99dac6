#include "scheduler/trace/events.h"

#include "runtime/ir/floor.h"
#include "runtime/ir/planned_account.h"
#include "runtime/ir/spread.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/trace/device_classes.h"
#include "scheduler/trace/format.h"
#include "scheduler/trace/header.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void finish_event(tg_event_writer *writer, const char *ending) {
    tg_put(&writer->event, ending);
    tg_trace_file_add(&writer->file, &writer->event);
}

static void put_kernel_costs(tg_text_buffer *text, const char *module, double flops, double bytes,
                             double time) {
    tg_put_string(text, ",\"module\":", module);
    tg_put_integer(text, ",\"flops\":", (int64_t)flops);
    tg_put_integer(text, ",\"bytes\":", (int64_t)bytes);
    tg_put_microseconds(text, ",\"predicted_us\":", tg_nanoseconds(time));
}

/* The least time that an H100 could take for the kernel's launches; see docs/counting.md. */
static void put_floor(tg_text_buffer *text, const tg_planned_kernel *kernel, const tg_device *gpu) {
    double seconds = 0;
    for (int c = 0; c < kernel->call_count; c++) {
        tg_account account;
        tg_account_of(&kernel->first[c], gpu, false, &account);
        for (int l = 0; l < account.count; l++)
            seconds +=
                (double)account.launches[l].repeats * tg_floor_of(&account.launches[l]).seconds;
    }
    tg_put_microseconds(text, ",\"floor_us\":", tg_nanoseconds(seconds));
}

/* Writes the event that lists the task's kernels. Also appends to `text` the part of the task's
 * own event that is the same in every replay. */
static void describe_task(tg_event_writer *writer, const tg_plan *plan, const tg_plan_task *task,
                          tg_text_buffer *text) {
    double flops = 0;
    double bytes = 0;
    const tg_device *device = &tg_this_machine()->devices[task->device];
    int64_t list = writer->kernel_list_count++;
    tg_put_integer(&writer->event,
                   ",\n{\"ph\":\"M\",\"name\":\"kernel_list\",\"pid\":", TG_WORKER_TRACKS);
    tg_put_integer(&writer->event, ",\"args\":{\"id\":", list);
    const char *opening = ",\"kernels\":[{\"op\":";
    for (tg_planned_kernel kernel = {0}; tg_next_kernel(plan, task, &kernel);
         opening = "},{\"op\":") {
        tg_put_string(&writer->event, opening, tg_kernel_name(&kernel).text);
        tg_put_string(&writer->event, ",\"phase\":", tg_phase_name(kernel.first->phase));
        put_kernel_costs(&writer->event, kernel.first->label, kernel.flops, kernel.bytes,
                         kernel.time);
        if (device->kind == TG_DEVICE_CUDA) put_floor(&writer->event, &kernel, device);
        flops += kernel.flops;
        bytes += kernel.bytes;
    }
    finish_event(writer, "}]}}");

    tg_planned_kernel longest = tg_main_kernel(plan, task);
    tg_kernel_tile tile = tg_result_tile(&longest);
    tg_put_integer(text, ",\n{\"ph\":\"X\",\"cat\":\"task\",\"pid\":", TG_WORKER_TRACKS);
    tg_put_string(text, ",\"name\":", task->name);
    tg_put_string(text, ",\"args\":{\"phase\":", tg_phase_name(task->phase));
    tg_put_string(text, ",\"tile\":", tg_tile_name(&tile).text);
    put_kernel_costs(text, longest.first->label, flops, bytes, task->duration);
    tg_put_class_times(text, plan, task);
    tg_put_integer(text, ",\"kernel_list\":", list);
    tg_put_string(text, ",\"plan\":", tg_plan_name(plan).text);
    tg_put_integer(text, ",\"index\":", task->number);
    if (tg_is_carried(plan, task)) tg_put(text, ",\"carried\":true");
}

static void forget_plan(tg_plan_text *known) {
    tg_plan_unref(known->plan);
    free(known->text.bytes);
    free(known->bounds);
    *known = (tg_plan_text){0};
}

/* The plan's fixed text, from the cache or formatted now. NULL if memory has run out. */
static const tg_plan_text *text_of_plan(tg_event_writer *writer, tg_plan *plan) {
    for (int p = 0; p < TG_REMEMBERED_PLANS; p++)
        if (writer->plans[p].plan == plan) return &writer->plans[p];
    tg_plan_text *known = &writer->plans[writer->plan_count++ % TG_REMEMBERED_PLANS];
    forget_plan(known);
    known->bounds = calloc((size_t)plan->task_count + 1, sizeof *known->bounds);
    if (!known->bounds) return NULL;
    for (int t = 0; t < plan->task_count; t++) {
        describe_task(writer, plan, &plan->tasks[t], &known->text);
        known->bounds[t + 1] = known->text.length;
    }
    if (known->text.failed) return NULL;
    known->plan = plan;
    plan->references++;
    return known;
}

static void put_dependencies(tg_event_writer *writer, const char *opening, bool from_reuse) {
    const char *before = opening;
    for (size_t d = 0; d < writer->history.found.count; d++) {
        if (writer->history.found.items[d].is_reuse != from_reuse) continue;
        tg_put_integer(&writer->event, before, writer->history.found.items[d].task);
        before = ",";
    }
    if (before != opening) tg_put(&writer->event, "]");
}

/* Looks the content up, and writes its tile's event unless this rank has done so already. */
static tg_known_content declare_tile(tg_event_writer *writer, tg_content content) {
    tg_known_content known = tg_look_up_content(&writer->contents, content);
    if (!known.tile || *known.is_declared) return known;
    *known.is_declared = true;
    tg_put_integer(&writer->event, ",\n{\"ph\":\"M\",\"name\":\"tile\",\"pid\":", TG_WORKER_TRACKS);
    tg_put_integer(&writer->event, ",\"args\":{\"id\":", known.id);
    tg_put_string(&writer->event, ",\"value\":", tg_value_name(known.tile).text);
    tg_put_string(&writer->event, ",\"box\":", tg_tile_name(&known.tile->box).text);
    tg_put_integer(&writer->event, ",\"bytes\":", known.tile->bytes);
    finish_event(writer, "}}");
    return known;
}

static void put_passed_tiles(tg_event_writer *writer) {
    int edge_count = 0;
    for (size_t d = 0; d < writer->history.found.count; d++) {
        const tg_dependency *edge = &writer->history.found.items[d];
        if (edge->is_reuse) continue;
        tg_put(&writer->event, edge_count++ == 0 ? ",\"after_tiles\":[[" : "],[");
        const char *before = "";
        for (int p = edge->first_passed; p < edge->first_passed + edge->passed_count; p++) {
            tg_known_content known = tg_look_up_content(
                &writer->contents, tg_content_of(writer->history.passed.items[p]));
            if (!known.tile) continue;
            tg_put_integer(&writer->event, before, known.id);
            before = ",";
        }
    }
    if (edge_count > 0) tg_put(&writer->event, "]]");
}

/* Appends the time of each kernel, and returns when the last one ended. A kernel that did not
 * run because of a failure has no time stamp, and is given a time of 0. */
static int64_t put_kernel_times(tg_text_buffer *event, tg_replay *replay, const tg_plan_task *task,
                                int64_t start) {
    const char *before = ",\"kernel_us\":[";
    for (tg_planned_kernel kernel = {0}; tg_next_kernel(replay->plan, task, &kernel);
         before = ",") {
        tg_stamp *stamp =
            &replay->call_ends[kernel.first - replay->plan->calls + kernel.call_count - 1];
        int64_t end = tg_max64(tg_nanoseconds(tg_stamp_settle(stamp)), start);
        tg_put_microseconds(event, before, end - start);
        start = end;
    }
    tg_put(event, "]");
    return start;
}

static void put_span(tg_text_buffer *event, int track, int64_t start, int64_t end) {
    tg_put_integer(event, ",\"tid\":", track);
    tg_put_microseconds(event, ",\"ts\":", start);
    tg_put_microseconds(event, ",\"dur\":", end - start);
}

static void finish_task(tg_event_writer *writer, tg_replay *replay, tg_submitted *task) {
    tg_text_buffer *event = &writer->event;
    const tg_device *device = &tg_this_machine()->devices[tg_device_of_traced_worker(task->worker)];
    tg_put_string(event, ",\"device\":", tg_device_kind_name(device));
    if (device != &tg_this_machine()->devices[task->task->device])
        tg_put_integer(event, ",\"planned_device\":", task->task->device);
    tg_put_integer(event, ",\"id\":", task->sequence);
    tg_put_integer(event, ",\"step\":", replay->observer.step);
    tg_put_microseconds(event, ",\"submit\":", tg_nanoseconds(task->submitted));
    tg_put_microseconds(event, ",\"ready\":", tg_nanoseconds(task->ready));
    put_dependencies(writer, ",\"after\":[", false);
    put_passed_tiles(writer);
    put_dependencies(writer, ",\"after_reuse\":[", true);
    int64_t start = tg_nanoseconds(tg_stamp_settle(&task->started));
    int64_t end = put_kernel_times(event, replay, task->task, start);
    tg_put(event, "}");
    put_span(event, TG_FIRST_WORKER_TRACK + task->worker, start, end);
    finish_event(writer, "}");
}

/* The parts of a spread call that other cores ran. Those of the lead lie within its task's event.
 */
static void write_parts(tg_event_writer *writer, const tg_submitted *task,
                        const tg_plan_call *call) {
    tg_text_buffer *event = &writer->event;
    char name[64];
    tg_describe_op(call->op, call->attrs, name, sizeof name);
    const tg_part_run *parts = &task->replay->parts[call->spread->first_part];
    const tg_part_run *end = parts + tg_part_count(call);
    double ready = INFINITY;
    for (const tg_part_run *part = parts; part < end; part++) ready = fmin(ready, part->start);
    double predicted = call->time - call->spread->fork_join_time;
    for (const tg_part_run *part = parts; part < end; part++) {
        if (part->end == 0 || part->worker == task->worker) continue;
        tg_put_integer(event, ",\n{\"ph\":\"X\",\"cat\":\"part\",\"pid\":", TG_WORKER_TRACKS);
        tg_put_string(event, ",\"name\":", name);
        put_span(event, TG_FIRST_WORKER_TRACK + part->worker, tg_nanoseconds(part->start),
                 tg_nanoseconds(part->end));
        tg_put_integer(event, ",\"args\":{\"task\":", task->sequence);
        tg_put_string(event, ",\"phase\":", tg_phase_name(call->phase));
        tg_put_string(event, ",\"module\":", call->label);
        tg_put_microseconds(event, ",\"predicted_us\":", tg_nanoseconds(predicted));
        tg_put_microseconds(event, ",\"ready\":", tg_nanoseconds(ready));
        finish_event(writer, "}}");
    }
}

void tg_write_tasks(tg_event_writer *writer, tg_replay *replay) {
    if (replay->plan->task_count == 0) return;
    /* The runtime keeps only a few replays in flight. Tasks of any older replay had ended before
     * this one was submitted, so dependencies on them need not be tracked. */
    writer->first_tasks[writer->replay_count++ % TG_MAX_REPLAYS_IN_FLIGHT] =
        replay->tasks[0].sequence;
    writer->history.horizon = writer->first_tasks[writer->replay_count % TG_MAX_REPLAYS_IN_FLIGHT];

    const tg_plan_text *known = text_of_plan(writer, replay->plan);
    for (int t = 0; t < replay->plan->task_count && replay->tasks[t].ended > 0; t++) {
        tg_submitted *task = &replay->tasks[t];
        bool has_memory = known && tg_access_history_add(&writer->history, task->sequence,
                                                         task->task, replay->buffers);
        for (size_t p = 0; p < writer->history.passed.count; p++)
            declare_tile(writer, tg_content_of(writer->history.passed.items[p]));
        if (has_memory)
            tg_put_bytes(&writer->event, known->text.bytes + known->bounds[t],
                         known->bounds[t + 1] - known->bounds[t]);
        else
            writer->event.failed = true;
        finish_task(writer, replay, task);
        const tg_plan_call *calls = replay->plan->calls + task->task->first_call;
        for (int c = 0; c < task->task->call_count; c++)
            if (calls[c].spread) write_parts(writer, task, &calls[c]);
    }
}

static int64_t trace_time(const tg_event_writer *writer, tg_stamp *stamp) {
    return tg_max64(tg_nanoseconds(tg_stamp_settle(stamp) + writer->clock_shift), 0);
}

static int track_of_thread(int thread) {
    return TG_FIRST_HOST_TRACK + thread * tg_rank_count() + tg_this_rank();
}

static int host_track(tg_event_writer *writer, int thread) {
    for (; writer->thread_count <= thread; writer->thread_count++)
        tg_put_track_name(&writer->event, TG_HOST_TRACKS, track_of_thread(writer->thread_count),
                          tg_name_on_rank(tg_this_rank(), "thread", writer->thread_count).text);
    return track_of_thread(thread);
}

static void write_activity(tg_event_writer *writer, tg_entry *entry) {
    int track = host_track(writer, entry->thread);
    tg_put_integer(&writer->event, ",\n{\"ph\":\"X\",\"cat\":\"host\",\"pid\":", TG_HOST_TRACKS);
    tg_put_string(&writer->event, ",\"name\":", tg_activity_name(entry->activity));
    put_span(&writer->event, track, trace_time(writer, &entry->start),
             trace_time(writer, &entry->end));
    finish_event(writer, "}");
}

static void write_step(tg_event_writer *writer, tg_entry *entry) {
    int track = host_track(writer, entry->thread);
    tg_put_integer(&writer->event,
                   ",\n{\"ph\":\"i\",\"s\":\"p\",\"cat\":\"step\",\"pid\":", TG_HOST_TRACKS);
    tg_put_integer(&writer->event, ",\"tid\":", track);
    tg_put_microseconds(&writer->event, ",\"ts\":", trace_time(writer, &entry->start));
    tg_put_integer(&writer->event, ",\"name\":\"step ", entry->amount);
    finish_event(writer, "\"}");
}

static void write_transfer(tg_event_writer *writer, tg_entry *entry) {
    tg_known_content known = declare_tile(writer, entry->content);
    bool is_message = entry->kind == TG_ENTRY_MESSAGE;
    tg_short_text from = tg_memory_name(is_message ? STARPU_MAIN_RAM : entry->from);
    tg_short_text to = is_message ? tg_name_on_rank((int)entry->to, "host", TG_UNNUMBERED)
                                  : tg_memory_name(entry->to);
    int number = (int)((is_message ? TG_INNER_LINKS : entry->from * STARPU_MAXNODES) + entry->to);
    int track = TG_FIRST_LINK_TRACK + tg_this_rank() * TG_LINKS_PER_RANK + number;
    int64_t *free_at = &writer->link_free_at[number];
    char link[64];
    snprintf(link, sizeof link, "%.24s to %.24s", from.text, to.text);
    if (*free_at == 0) tg_put_track_name(&writer->event, TG_LINK_TRACKS, track, link);

    /* A link carries one copy at a time. Two copies can still seem to overlap, since their times
     * come from different clocks, so the later is moved back. */
    int64_t start = tg_max64(trace_time(writer, &entry->start), *free_at);
    *free_at = tg_max64(trace_time(writer, &entry->end), start);
    tg_put_integer(&writer->event,
                   ",\n{\"ph\":\"X\",\"cat\":\"transfer\",\"pid\":", TG_LINK_TRACKS);
    tg_put_string(&writer->event, ",\"name\":", known.tile ? tg_value_name(known.tile).text : link);
    put_span(&writer->event, track, start, *free_at);
    tg_put_string(&writer->event, ",\"args\":{\"from\":", from.text);
    tg_put_string(&writer->event, ",\"to\":", to.text);
    tg_put_integer(&writer->event, ",\"bytes\":", entry->amount);
    if (known.tile) tg_put_integer(&writer->event, ",\"tile\":", known.id);
    if (known.tile && known.writer >= 0)
        tg_put_integer(&writer->event, ",\"writer\":", known.writer);
    finish_event(writer, "}}");
}

static void write_memory(tg_event_writer *writer, tg_entry *entry) {
    tg_put_integer(&writer->event,
                   ",\n{\"ph\":\"C\",\"cat\":\"memory\",\"pid\":", TG_MEMORY_TRACKS);
    tg_put_string(&writer->event, ",\"name\":", tg_memory_name(entry->to).text);
    tg_put_microseconds(&writer->event, ",\"ts\":", trace_time(writer, &entry->start));
    tg_put_integer(&writer->event, ",\"args\":{\"bytes\":", entry->amount);
    finish_event(writer, "}}");
}

/* A worker's allocations have a track of their own, since a GPU runs tasks meanwhile. */
static void write_allocation(tg_event_writer *writer, tg_entry *entry) {
    int track = TG_FIRST_ALLOCATOR_TRACK + (entry->worker + 1) * tg_rank_count() + tg_this_rank();
    int worker = tg_first_worker_of(tg_this_rank()) + entry->worker;
    if (!writer->has_allocator_track[entry->worker + 1]) {
        tg_short_text name = entry->worker < 0
                                 ? tg_name_on_rank(tg_this_rank(), "allocator", TG_UNNUMBERED)
                                 : tg_name_on_rank(tg_this_rank(), "allocator of worker", worker);
        tg_put_track_name(&writer->event, TG_MEMORY_TRACKS, track, name.text);
        writer->has_allocator_track[entry->worker + 1] = true;
    }
    tg_put_integer(&writer->event,
                   ",\n{\"ph\":\"X\",\"cat\":\"allocation\",\"pid\":", TG_MEMORY_TRACKS);
    tg_put_string(&writer->event, ",\"name\":",
                  entry->amount < 0   ? "free"
                  : entry->amount > 0 ? "allocate"
                                      : "compact");
    put_span(&writer->event, track, trace_time(writer, &entry->start),
             trace_time(writer, &entry->end));
    tg_put_string(&writer->event, ",\"args\":{\"memory\":", tg_memory_name(entry->to).text);
    tg_put_integer(&writer->event, ",\"bytes\":", llabs(entry->amount));
    if (entry->worker >= 0) tg_put_integer(&writer->event, ",\"worker\":", worker);
    finish_event(writer, "}}");
}

static int by_start(const void *a, const void *b) {
    double first = ((const tg_entry *)a)->start.time;
    double second = ((const tg_entry *)b)->start.time;
    return (first > second) - (first < second);
}

/* A link's transfers must be written in order of their starts. So once one is found that has not
 * ended, it and all later transfers go back into the journal for the next call. */
void tg_write_journal(tg_event_writer *writer) {
    tg_entries entries = tg_journal_take();
    if (entries.count > 1) qsort(entries.items, entries.count, sizeof(tg_entry), by_start);
    bool is_held_up = false;
    for (size_t e = 0; e < entries.count; e++) {
        tg_entry *entry = &entries.items[e];
        is_held_up = is_held_up || !tg_stamp_has_passed(&entry->end);
        if (is_held_up && entry->kind == TG_ENTRY_TRANSFER) {
            tg_journal_add(*entry);
            continue;
        }
        switch (entry->kind) {
        case TG_ENTRY_ACTIVITY: write_activity(writer, entry); break;
        case TG_ENTRY_STEP: write_step(writer, entry); break;
        case TG_ENTRY_TRANSFER:
        case TG_ENTRY_MESSAGE: write_transfer(writer, entry); break;
        case TG_ENTRY_ALLOCATION: write_allocation(writer, entry); break;
        case TG_ENTRY_MEMORY: write_memory(writer, entry); break;
        }
    }
    free(entries.items);
}

void tg_event_writer_free(tg_event_writer *writer) {
    for (int p = 0; p < TG_REMEMBERED_PLANS; p++) forget_plan(&writer->plans[p]);
    tg_access_history_free(&writer->history);
    tg_contents_free(&writer->contents);
    free(writer->event.bytes);
}
