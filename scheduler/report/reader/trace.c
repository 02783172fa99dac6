#include "scheduler/report/reader/trace.h"

#include <inttypes.h>
#include <math.h>

/* A report on MOST_TASKS takes about 4 GiB. MOST_ITEMS keeps the count of every list within an
 * int. */
enum { MOST_TASKS = 8000000, MOST_ITEMS = 1 << 28, MOST_WORKERS = 8192 };

/* Whole numbers up to the first limit are exact in a double, and sums of amounts under the
 * second stay finite. */
#define LARGEST_NUMBER 0x1p53
#define LARGEST_AMOUNT 1e30

static _Noreturn void fail_at(const tg_trace *trace, const char *key, const char *wanted) {
    tg_scan_fail(&trace->scanner, "\"%s\" must be %s, in the object that ends in line %" PRId64,
                 key, wanted, trace->scanner.line);
}

static double as_amount(const tg_trace *trace, const json_t *value, const char *key) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > LARGEST_AMOUNT)
        fail_at(trace, key, "a number from 0 up");
    return number;
}

static int64_t as_integer(const tg_trace *trace, const json_t *value, const char *key) {
    if (json_is_integer(value)) return json_integer_value(value);
    double number = json_number_value(value);
    if (!json_is_number(value) || number != floor(number) || fabs(number) > LARGEST_NUMBER)
        fail_at(trace, key, "a whole number");
    return (int64_t)number;
}

static double amount(const tg_trace *trace, const json_t *object, const char *key) {
    return as_amount(trace, json_object_get(object, key), key);
}

static double amount_or(const tg_trace *trace, const json_t *object, const char *key,
                        double absent) {
    const json_t *value = json_object_get(object, key);
    return value ? as_amount(trace, value, key) : absent;
}

static int index_among(const tg_trace *trace, const json_t *object, const char *key, int first,
                       int count) {
    int64_t number = as_integer(trace, json_object_get(object, key), key);
    if (number < first || number - first >= count)
        fail_at(trace, key, "one that the trace has declared");
    return (int)(number - first);
}

static int index_or(const tg_trace *trace, const json_t *object, const char *key, int count,
                    int absent) {
    return json_object_get(object, key) ? index_among(trace, object, key, 0, count) : absent;
}

static const json_t *list(const tg_trace *trace, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_array(value)) fail_at(trace, key, "a list");
    return value;
}

static const char *words_at(const tg_trace *trace, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (value && !json_is_string(value)) fail_at(trace, key, "text");
    return value ? json_string_value(value) : "";
}

/* Returns the index of the key's string in the trace's table of texts, where each distinct
 * string is stored once. An absent key counts as "". */
static int text(tg_trace *trace, const json_t *object, const char *key) {
    const char *words = words_at(trace, object, key);
    const json_t *known = json_object_get(trace->text_places, words);
    if (known) return (int)json_integer_value(known);
    if (json_object_set_new(trace->text_places, words, json_integer(trace->texts.count)) != 0)
        longjmp(*trace->arena.out_of_memory, 1);
    const char *copy = tg_arena_copy(&trace->arena, words, strlen(words) + 1, 1);
    *TG_ADD(&trace->arena, trace->texts) = copy;
    return trace->texts.count - 1;
}

static bool has_text(const json_t *object, const char *key, const char *wanted) {
    const char *found = json_string_value(json_object_get(object, key));
    return found && strcmp(found, wanted) == 0;
}

static tg_span span_of(const tg_trace *trace, const json_t *event) {
    double start = amount(trace, event, "ts");
    return (tg_span){start, start + amount(trace, event, "dur")};
}

static tg_traced_kernel kernel_of(tg_trace *trace, int op, const json_t *object) {
    return (tg_traced_kernel){.op = op,
                              .module = text(trace, object, "module"),
                              .phase = text(trace, object, "phase"),
                              .flops = amount_or(trace, object, "flops", 0),
                              .bytes = amount_or(trace, object, "bytes", 0),
                              .predicted = amount_or(trace, object, "predicted_us", 0)};
}

static void read_kernel_list(tg_trace *trace, const json_t *args) {
    if (as_integer(trace, json_object_get(args, "id"), "id") != trace->kernel_lists.count)
        fail_at(trace, "id", "the count of the kernel lists before it");
    const json_t *kernels = list(trace, args, "kernels");
    *TG_ADD(&trace->arena, trace->kernel_lists) =
        (tg_range){trace->kernels.count, (int)json_array_size(kernels)};
    for (size_t k = 0; k < json_array_size(kernels); k++) {
        const json_t *kernel = json_array_get(kernels, k);
        *TG_ADD(&trace->arena, trace->kernels) =
            kernel_of(trace, text(trace, kernel, "op"), kernel);
    }
}

static void read_kernel_times(tg_trace *trace, const json_t *args, tg_traced_task *task) {
    task->kernel_list = index_among(trace, args, "kernel_list", 0, trace->kernel_lists.count);
    task->first_kernel_time = trace->kernel_times.count;
    const json_t *times = list(trace, args, "kernel_us");
    if (json_array_size(times) != (size_t)trace->kernel_lists.items[task->kernel_list].count)
        fail_at(trace, "kernel_us", "as long as the task's list of kernels");
    for (size_t k = 0; k < json_array_size(times); k++)
        *TG_ADD(&trace->arena, trace->kernel_times) =
            as_amount(trace, json_array_get(times, k), "kernel_us");
}

static tg_range read_class_times(tg_trace *trace, const json_t *args) {
    const json_t *times = list(trace, args, "class_us");
    tg_range range = {trace->class_times.count, (int)json_array_size(times)};
    for (size_t c = 0; c < json_array_size(times); c++)
        *TG_ADD(&trace->arena, trace->class_times) =
            as_amount(trace, json_array_get(times, c), "class_us");
    return range;
}

static void read_dependencies(tg_trace *trace, const json_t *args, const char *key, bool is_reuse) {
    const json_t *ids = list(trace, args, key);
    for (size_t d = 0; d < json_array_size(ids); d++)
        *TG_ADD(&trace->arena, trace->dependencies) = (tg_traced_dependency){
            .task = as_integer(trace, json_array_get(ids, d), key), .is_reuse = is_reuse};
}

/* The task's dependencies from `first` on are those of its "after". */
static void read_passed_tiles(tg_trace *trace, const json_t *args, int first) {
    const json_t *lists = list(trace, args, "after_tiles");
    if (lists && json_array_size(lists) != (size_t)(trace->dependencies.count - first))
        fail_at(trace, "after_tiles", "as long as the task's \"after\"");
    for (size_t d = 0; d < json_array_size(lists); d++) {
        const json_t *ids = json_array_get(lists, d);
        if (!json_is_array(ids)) fail_at(trace, "after_tiles", "a list of lists");
        tg_traced_dependency *edge = &trace->dependencies.items[(size_t)first + d];
        edge->lists_tiles = true;
        edge->tiles = (tg_range){trace->passed_tiles.count, (int)json_array_size(ids)};
        for (size_t i = 0; i < json_array_size(ids); i++)
            *TG_ADD(&trace->arena, trace->passed_tiles) =
                as_integer(trace, json_array_get(ids, i), "after_tiles");
    }
}

static const char *own_text(tg_trace *trace, const json_t *object, const char *key) {
    const char *words = words_at(trace, object, key);
    return tg_arena_copy(&trace->arena, words, strlen(words) + 1, 1);
}

static void read_tile(tg_trace *trace, const json_t *args) {
    tg_traced_tile tile = {.id = as_integer(trace, json_object_get(args, "id"), "id"),
                           .value = own_text(trace, args, "value"),
                           .box = own_text(trace, args, "box"),
                           .bytes = amount(trace, args, "bytes")};
    *TG_ADD(&trace->arena, trace->tiles) = tile;
}

static int64_t id_or_none(const tg_trace *trace, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return value ? as_integer(trace, value, key) : -1;
}

static void read_transfer(tg_trace *trace, const json_t *event, const json_t *args) {
    tg_transfer transfer = {.span = span_of(trace, event),
                            .from = text(trace, args, "from"),
                            .to = text(trace, args, "to"),
                            .bytes = amount(trace, args, "bytes"),
                            .tile = id_or_none(trace, args, "tile"),
                            .writer = id_or_none(trace, args, "writer")};
    *TG_ADD(&trace->arena, trace->transfers) = transfer;
}

static void read_task(tg_trace *trace, const json_t *event, const json_t *args) {
    const json_t *step = json_object_get(args, "step");
    tg_traced_task task = {
        .id = as_integer(trace, json_object_get(args, "id"), "id"),
        .step = step ? as_integer(trace, step, "step") : 0,
        .tile = text(trace, args, "tile"),
        .worker = index_among(trace, event, "tid", TG_FIRST_WORKER_TRACK, trace->workers.count),
        .whole = kernel_of(trace, text(trace, event, "name"), args),
        .submit = amount(trace, args, "submit"),
        .span = span_of(trace, event),
        .dependencies.first = trace->dependencies.count,
        .kernel_list = -1};
    task.ready = amount_or(trace, args, "ready", task.submit);
    task.planned_device = index_or(trace, args, "planned_device", trace->devices.count,
                                   trace->workers.items[task.worker].device);
    task.class_times = read_class_times(trace, args);
    task.plan = text(trace, args, "plan");
    task.index = index_or(trace, args, "index", MOST_ITEMS, 0);
    task.is_carried = json_is_true(json_object_get(args, "carried"));
    read_dependencies(trace, args, "after", false);
    read_passed_tiles(trace, args, task.dependencies.first);
    read_dependencies(trace, args, "after_reuse", true);
    task.dependencies.count = trace->dependencies.count - task.dependencies.first;
    if (json_object_get(args, "kernel_list")) read_kernel_times(trace, args, &task);
    *TG_ADD(&trace->arena, trace->tasks) = task;
}

/* The rest is filled in from its task, when the tasks are linked. */
static void read_part(tg_trace *trace, const json_t *event, const json_t *args) {
    tg_traced_task part = {
        .id = as_integer(trace, json_object_get(args, "task"), "task"),
        .worker = index_among(trace, event, "tid", TG_FIRST_WORKER_TRACK, trace->workers.count),
        .whole = kernel_of(trace, text(trace, event, "name"), args),
        .span = span_of(trace, event),
        .ready = amount(trace, args, "ready"),
        .is_part = true};
    *TG_ADD(&trace->arena, trace->tasks) = part;
}

static void read_host_span(tg_trace *trace, const json_t *event) {
    for (tg_activity activity = 0; (int)activity < TG_ACTIVITY_COUNT; activity++)
        if (has_text(event, "name", tg_activity_name(activity)))
            *TG_ADD(&trace->arena, trace->host_spans) =
                (tg_host_span){span_of(trace, event), activity,
                               index_among(trace, event, "tid", TG_FIRST_HOST_TRACK, MOST_ITEMS)};
}

/* Events of other kinds are for Perfetto alone, or from a later release of this version. */
static void read_event(tg_trace *trace, const json_t *event) {
    const json_t *args = json_object_get(event, "args");
    if (has_text(event, "cat", "task"))
        read_task(trace, event, args);
    else if (has_text(event, "cat", "part"))
        read_part(trace, event, args);
    else if (has_text(event, "cat", "host"))
        read_host_span(trace, event);
    else if (has_text(event, "cat", "transfer"))
        read_transfer(trace, event, args);
    else if (has_text(event, "cat", "allocation"))
        *TG_ADD(&trace->arena, trace->allocations) =
            (tg_allocation){span_of(trace, event), text(trace, args, "memory"),
                            index_or(trace, args, "worker", trace->workers.count, -1)};
    else if (has_text(event, "cat", "memory"))
        *TG_ADD(&trace->arena, trace->memory_samples) = (tg_memory_sample){
            amount(trace, event, "ts"), text(trace, event, "name"), amount(trace, args, "bytes")};
    else if (has_text(event, "name", "kernel_list"))
        read_kernel_list(trace, args);
    else if (has_text(event, "name", "tile"))
        read_tile(trace, args);
    else if (has_text(event, "name", "dropped"))
        trace->dropped_events += amount(trace, args, "events");
}

static void read_events(tg_trace *trace) {
    tg_scanner *scanner = &trace->scanner;
    tg_scan_expect(scanner, '[');
    if (tg_scan_accept(scanner, ']')) return;
    do {
        read_event(trace, tg_scan_value(scanner));
        int64_t items = (int64_t)trace->dependencies.count + trace->kernels.count +
                        trace->kernel_times.count + trace->kernel_lists.count +
                        trace->transfers.count + trace->host_spans.count +
                        trace->memory_samples.count + trace->allocations.count +
                        trace->class_times.count + trace->tiles.count + trace->passed_tiles.count;
        if (trace->tasks.count > MOST_TASKS || items > MOST_ITEMS)
            tg_scan_fail(scanner,
                         "the trace is too long (the limit is %d tasks); choose fewer steps with "
                         "--trace-steps",
                         MOST_TASKS);
    } while (tg_scan_accept(scanner, ','));
    tg_scan_expect(scanner, ']');
}

static _Noreturn void fail_as_foreign(const tg_trace *trace) {
    tg_scan_fail(&trace->scanner,
                 "this is not a trace from tilegrad, which has the format \"" TG_TRACE_FORMAT
                 "\" in its otherData; 'tilegrad train --trace FILE' writes one");
}

static void read_header(tg_trace *trace, json_t *header) {
    if (!has_text(header, "format", TG_TRACE_FORMAT)) fail_as_foreign(trace);
    int64_t version = as_integer(trace, json_object_get(header, "version"), "version");
    if (version != TG_TRACE_VERSION)
        tg_scan_fail(
            &trace->scanner,
            "the trace has format version %" PRId64 ", and this tilegrad reads version %d%s",
            version, TG_TRACE_VERSION, version > TG_TRACE_VERSION ? "; use a newer one" : "");
    if (!has_text(header, "hardware", "real") && !has_text(header, "hardware", "emulated") &&
        !has_text(header, "hardware", "simulated"))
        fail_at(trace, "hardware", "real, emulated or simulated");
    trace->header = json_incref(header);

    const json_t *devices = list(trace, header, "devices");
    const json_t *workers = list(trace, header, "workers");
    if (json_array_size(devices) > MOST_WORKERS || json_array_size(workers) > MOST_WORKERS)
        tg_scan_fail(&trace->scanner, "the trace has more than %d workers or devices",
                     MOST_WORKERS);
    for (size_t d = 0; d < json_array_size(devices); d++) {
        const json_t *device = json_array_get(devices, d);
        *TG_ADD(&trace->arena, trace->devices) = (tg_traced_device){
            .name = text(trace, device, "name"),
            .memory = text(trace, device, "memory"),
            .memory_bytes = amount_or(trace, device, "memory_bytes", 0),
            .class_index = index_or(trace, device, "class", (int)json_array_size(devices), -1)};
    }
    for (size_t w = 0; w < json_array_size(workers); w++) {
        const json_t *worker = json_array_get(workers, w);
        int device = index_among(trace, worker, "device", 0, trace->devices.count);
        *TG_ADD(&trace->arena, trace->workers) =
            (tg_traced_worker){text(trace, worker, "name"), device};
        trace->devices.items[device].worker_count++;
    }
}

/* Returns whether it met events that it had to skip, because the header came after them. */
static bool read_file(tg_trace *trace) {
    tg_scanner *scanner = &trace->scanner;
    if (!tg_scan_accept(scanner, '{') || tg_scan_peek(scanner) == '}') fail_as_foreign(trace);
    bool has_skipped_events = false;
    do {
        const char *key = json_string_value(tg_scan_value(scanner));
        bool is_header = key && strcmp(key, "otherData") == 0;
        bool is_events = key && strcmp(key, "traceEvents") == 0;
        tg_scan_expect(scanner, ':');
        has_skipped_events |= is_events && !trace->header;
        if (is_header && !trace->header)
            read_header(trace, tg_scan_value(scanner));
        else if (is_events && trace->header)
            read_events(trace);
        else
            tg_scan_skip_value(scanner);
    } while (tg_scan_accept(scanner, ','));
    tg_scan_expect(scanner, '}');
    if (!trace->header) fail_as_foreign(trace);
    if (tg_scan_peek(scanner) >= 0)
        tg_scan_fail(scanner, "something follows the trace, in line %" PRId64, scanner->line);
    return has_skipped_events;
}

void tg_read_trace(tg_trace *trace, const char *path, jmp_buf *on_failure) {
    trace->arena.out_of_memory = trace->scanner.on_failure = on_failure;
    trace->scanner.path = path;
    trace->text_places = json_object();
    tg_scan_open(&trace->scanner);
    if (read_file(trace)) {
        if (!tg_scan_rewind(&trace->scanner))
            tg_scan_fail(&trace->scanner, "its events come before its otherData, so it must be "
                                          "read twice; give a file, not a pipe");
        read_file(trace);
    }
    tg_scan_close(&trace->scanner);
    if (trace->tasks.count == 0) tg_scan_fail(&trace->scanner, "the trace has no tasks");
    tg_link_tasks(trace);
}

void tg_free_trace(tg_trace *trace) {
    tg_scan_close(&trace->scanner);
    json_decref(trace->header);
    json_decref(trace->text_places);
    tg_arena_free(&trace->arena);
}
