#include "scheduler/report/export/tables.h"

#include "scheduler/report/csv.h"
#include "scheduler/report/differences.h"

#include <math.h>
#include <stdlib.h>

static void put_name(tg_csv *csv, const tg_trace *trace, int text) {
    tg_csv_text(csv, tg_text_at(trace, text));
}

/* The cell of a negative id is empty. */
static void put_id(tg_csv *csv, int64_t id) {
    if (id >= 0)
        tg_csv_integer(csv, id);
    else
        tg_csv_text(csv, NULL);
}

/* A trace is exact to the nanosecond, and a sum of its times would show digits beyond that. */
static void put_time(tg_csv *csv, double microseconds) {
    tg_csv_number(csv, round(microseconds * 1e3) / 1e3);
}

static void put_span(tg_csv *csv, tg_span span) {
    put_time(csv, span.start);
    put_time(csv, span.end);
    put_time(csv, span.end - span.start);
}

static void put_kernel_names(tg_csv *csv, const tg_trace *trace, const tg_traced_kernel *kernel) {
    put_name(csv, trace, kernel->op);
    put_name(csv, trace, kernel->module);
    put_name(csv, trace, kernel->phase);
}

static void end_with_costs(tg_csv *csv, const tg_traced_kernel *kernel) {
    put_time(csv, kernel->predicted);
    tg_csv_number(csv, kernel->flops);
    tg_csv_number(csv, kernel->bytes);
    tg_csv_end_row(csv);
}

/* Returns the tile's description, or NULL. */
static const tg_traced_tile *put_tile(tg_csv *csv, const tg_trace *trace, int64_t id) {
    const tg_traced_tile *tile = id >= 0 ? tg_find_tile(trace, id) : NULL;
    put_id(csv, id);
    tg_csv_text(csv, tile ? tile->value : NULL);
    tg_csv_text(csv, tile ? tile->box : NULL);
    return tile;
}

static const tg_traced_device *device_of(const tg_trace *trace, const tg_traced_task *task) {
    return &trace->devices.items[trace->workers.items[task->worker].device];
}

static void write_tasks(tg_trace *trace, FILE *out) {
    tg_csv csv = {.out = out};
    for (int t = 0; t < trace->tasks.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        tg_csv_integer(&csv, task->id);
        tg_csv_integer(&csv, task->step);
        put_kernel_names(&csv, trace, &task->whole);
        put_name(&csv, trace, task->tile);
        put_name(&csv, trace, device_of(trace, task)->name);
        put_name(&csv, trace, trace->workers.items[task->worker].name);
        put_time(&csv, task->submit);
        put_time(&csv, task->ready);
        put_span(&csv, task->span);
        end_with_costs(&csv, &task->whole);
    }
}

static void write_kernel(tg_csv *csv, const tg_trace *trace, const tg_traced_task *task, int place,
                         const tg_traced_kernel *kernel, tg_span span) {
    tg_csv_integer(csv, task->id);
    tg_csv_integer(csv, place);
    put_kernel_names(csv, trace, kernel);
    put_span(csv, span);
    end_with_costs(csv, kernel);
}

static void write_kernels(tg_trace *trace, FILE *out) {
    tg_csv csv = {.out = out};
    for (int t = 0; t < trace->tasks.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        if (task->kernel_list < 0) {
            write_kernel(&csv, trace, task, 0, &task->whole, task->span);
            continue;
        }
        tg_range list = trace->kernel_lists.items[task->kernel_list];
        tg_span span = {.end = task->span.start};
        for (int k = 0; k < list.count; k++) {
            span.start = span.end;
            span.end += trace->kernel_times.items[task->first_kernel_time + k];
            write_kernel(&csv, trace, task, k, &trace->kernels.items[list.first + k], span);
        }
    }
}

static void write_transfers(tg_trace *trace, FILE *out) {
    tg_csv csv = {.out = out};
    for (int t = 0; t < trace->transfers.count; t++) {
        const tg_transfer *transfer = &trace->transfers.items[t];
        tg_csv_integer(&csv, t);
        put_name(&csv, trace, transfer->from);
        put_name(&csv, trace, transfer->to);
        put_span(&csv, transfer->span);
        tg_csv_number(&csv, transfer->bytes);
        put_tile(&csv, trace, transfer->tile);
        put_id(&csv, transfer->writer);
        tg_csv_end_row(&csv);
    }
}

/* A tile on its way into a memory. */
typedef struct {
    int64_t writer;
    int64_t tile;
    int memory;
    double start;
    int transfer;
} delivery;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_routes(const delivery *first, const delivery *second) {
    if (first->writer != second->writer) return COMPARE(first->writer, second->writer);
    if (first->tile != second->tile) return COMPARE(first->tile, second->tile);
    return COMPARE(first->memory, second->memory);
}

static int by_route_and_start(const void *a, const void *b) {
    const delivery *first = a;
    const delivery *second = b;
    int order = compare_routes(first, second);
    return order != 0 ? order : COMPARE(first->start, second->start);
}

static const delivery *sort_deliveries(tg_trace *trace) {
    delivery *all = TG_NEW(&trace->arena, delivery, trace->transfers.count + 1);
    for (int t = 0; t < trace->transfers.count; t++) {
        const tg_transfer *transfer = &trace->transfers.items[t];
        all[t] =
            (delivery){transfer->writer, transfer->tile, transfer->to, transfer->span.start, t};
    }
    qsort(all, (size_t)trace->transfers.count, sizeof *all, by_route_and_start);
    return all;
}

/* The transfer that brought a tile to the task that reads it, or -1. An offloaded tile may take
 * one route several times, so this is the last to have started before the task. But a message is
 * timed by its sender, which may learn of it late, so a tile from another memory otherwise has the
 * first. */
static int serving_transfer(const tg_trace *trace, const delivery *all,
                            const tg_traced_task *writer, int64_t tile,
                            const tg_traced_task *reader) {
    delivery wanted = {writer->id, tile, device_of(trace, reader)->memory, reader->span.start, 0};
    int before = 0;
    for (int after = trace->transfers.count; before < after;) {
        int middle = before + (after - before) / 2;
        if (by_route_and_start(&all[middle], &wanted) <= 0)
            before = middle + 1;
        else
            after = middle;
    }
    if (before > 0 && compare_routes(&all[before - 1], &wanted) == 0)
        return all[before - 1].transfer;
    bool has_later = before < trace->transfers.count && compare_routes(&all[before], &wanted) == 0;
    return has_later && device_of(trace, writer)->memory != wanted.memory ? all[before].transfer
                                                                          : -1;
}

/* A row for each of the edge's tiles, or one if it has none. */
static void write_edge(tg_csv *csv, const tg_trace *trace, const delivery *deliveries,
                       const tg_traced_task *task, const tg_traced_dependency *edge) {
    const tg_traced_task *earlier = &trace->tasks.items[edge->task];
    bool has_data = !edge->is_reuse && (edge->tiles.count > 0 || !edge->lists_tiles);
    for (int i = 0; i == 0 || i < edge->tiles.count; i++) {
        int64_t id = edge->tiles.count > 0 ? trace->passed_tiles.items[edge->tiles.first + i] : -1;
        tg_csv_integer(csv, earlier->id);
        tg_csv_integer(csv, task->id);
        tg_csv_text(csv, has_data ? "data" : edge->is_reuse ? "reuse" : "overwrite");
        const tg_traced_tile *tile = put_tile(csv, trace, id);
        tg_csv_number(csv, tile ? tile->bytes : has_data ? NAN : 0);
        put_id(csv, id >= 0 ? serving_transfer(trace, deliveries, earlier, id, task) : -1);
        tg_csv_end_row(csv);
    }
}

static void write_dependencies(tg_trace *trace, FILE *out) {
    tg_csv csv = {.out = out};
    const delivery *deliveries = sort_deliveries(trace);
    for (int t = 0; t < trace->tasks.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        for (int d = 0; d < task->dependencies.count && !task->is_part; d++)
            write_edge(&csv, trace, deliveries, task,
                       &trace->dependencies.items[task->dependencies.first + d]);
    }
}

static void write_memory(tg_trace *trace, FILE *out) {
    tg_csv csv = {.out = out};
    for (int s = 0; s < trace->memory_samples.count; s++) {
        const tg_memory_sample *sample = &trace->memory_samples.items[s];
        put_time(&csv, sample->time);
        put_name(&csv, trace, sample->memory);
        tg_csv_number(&csv, sample->bytes);
        tg_csv_end_row(&csv);
    }
}

/* Flags lose their dashes, which would start a formula. */
static void write_setup(tg_trace *trace, FILE *out) {
    tg_csv csv = {.out = out};
    json_t *settings = tg_settings_of(trace->header);
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value) {
        tg_csv_text(&csv, name + strspn(name, "-"));
        if (json_is_integer(value))
            tg_csv_integer(&csv, json_integer_value(value));
        else if (json_is_boolean(value))
            tg_csv_text(&csv, json_is_true(value) ? "true" : "false");
        else
            tg_csv_text(&csv, json_string_value(value));
        tg_csv_end_row(&csv);
    }
    json_decref(settings);
}

const tg_trace_table tg_trace_tables[] = {
    {"tasks.csv", "task,step,name,module,phase,box,device,worker",
     ",submit_us,ready_us,start_us,end_us,duration_us,predicted_us,flops,bytes", write_tasks},
    {"kernels.csv", "task,place,op,module,phase,start_us",
     ",end_us,duration_us,predicted_us,flops,bytes", write_kernels},
    {"transfers.csv", "transfer,from_memory,to_memory,start_us",
     ",end_us,duration_us,bytes,tile,value,box,writer", write_transfers},
    {"dependencies.csv", "from_task,to_task,kind,tile", ",value,box,bytes,transfer",
     write_dependencies},
    {"memory.csv", "time_us,memory,allocated_bytes", "", write_memory},
    {"setup.csv", "setting,in_force", "", write_setup},
    {0}};
