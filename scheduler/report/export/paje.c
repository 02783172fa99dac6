/* Containers are referred to by aliases: a letter for the type, and a number. */
#include "scheduler/report/export/paje.h"

#include "runtime/base/shape.h"
#include "scheduler/report/differences.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_RANKS = 8192 };

/* The number that starts each line of an event. */
typedef enum {
    CONTAINER_TYPE,
    STATE_TYPE,
    VARIABLE_TYPE,
    LINK_TYPE,
    CREATE,
    START_TASK,
    START_ACTIVITY,
    END_STATE,
    SET_BYTES,
    START_TRANSFER,
    END_TRANSFER
} event;

#define ALIASED "Alias string,Type string,"
#define TIMED "Time date,Type string,Container string,"

static const struct {
    const char *name;
    const char *fields; /* each ends with a comma */
} definitions[] = {
    [CONTAINER_TYPE] = {"PajeDefineContainerType", ALIASED "Name string,"},
    [STATE_TYPE] = {"PajeDefineStateType", ALIASED "Name string,"},
    [VARIABLE_TYPE] = {"PajeDefineVariableType", ALIASED "Name string,Color color,"},
    [LINK_TYPE] = {"PajeDefineLinkType",
                   ALIASED "StartContainerType string,EndContainerType string,Name string,"},
    [CREATE] = {"PajeCreateContainer", TIMED "Alias string,Name string,"},
    [START_TASK] = {"PajePushState",
                    TIMED "Value string,Task string,Step string,Module string,Phase string,"},
    [START_ACTIVITY] = {"PajePushState", TIMED "Value string,"},
    [END_STATE] = {"PajePopState", TIMED},
    [SET_BYTES] = {"PajeSetVariable", TIMED "Value double,"},
    [START_TRANSFER] = {"PajeStartLink", TIMED
                        "Value string,StartContainer string,Key string,Bytes string,Box string,"},
    [END_TRANSFER] = {"PajeEndLink", TIMED "Value string,EndContainer string,Key string,"}};

static void write_definitions(FILE *out) {
    for (int e = 0; e < TG_COUNT_OF(definitions); e++) {
        fprintf(out, "%%EventDef %s %d\n", definitions[e].name, e);
        for (const char *field = definitions[e].fields; *field; field = strchr(field, ',') + 1)
            fprintf(out, "%% %.*s\n", (int)strcspn(field, ","), field);
        fputs("%EndEventDef\n", out);
    }
    static const char *const containers[] = {"R 0 Rank", "D R Device", "W D Worker", "M R Memory",
                                             "P R Thread"};
    for (int c = 0; c < TG_COUNT_OF(containers); c++)
        fprintf(out, "%d %s\n", CONTAINER_TYPE, containers[c]);
    fprintf(out, "%d T W Task\n%d A P Activity\n", STATE_TYPE, STATE_TYPE);
    fprintf(out, "%d B M Allocated \"0.3 0.5 0.8\"\n", VARIABLE_TYPE);
    fprintf(out, "%d L 0 M M Transfer\n", LINK_TYPE);
}

/* Paje cannot escape a quote or a line break, and pj_dump would print a comma as if it began a new
 * column. So each is replaced by a similar character. pj_dump also misreads an empty text. */
static void put_text(FILE *out, const char *text, const char *suffix) {
    fputs(*text ? " \"" : " \"-", out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        putc(*at == '"' ? '\'' : *at == ',' ? ';' : *at < ' ' ? ' ' : *at, out);
    fprintf(out, "%s\"", suffix);
}

/* With several ranks, the names of devices and memories start with "rank N". */
static int rank_in(const char *name) {
    if (strncmp(name, "rank ", strlen("rank ")) != 0) return 0;
    long rank = strtol(name + strlen("rank "), NULL, 10);
    return rank >= 0 && rank < MOST_RANKS ? (int)rank : 0;
}

static int count_ranks(const tg_trace *trace) {
    int64_t last = 0;
    for (int d = 0; d < trace->devices.count; d++)
        last = tg_max64(last, rank_in(tg_text_at(trace, trace->devices.items[d].name)));
    return (int)last + 1;
}

/* A GPU's device, worker and memory have one name in a trace, and Paje wants each to be unique. */
static void create_in_rank(FILE *out, char type, int number, int ranks, const char *name,
                           const char *suffix) {
    fprintf(out, "%d 0 %c R%d %c%d", CREATE, type, rank_in(name) % ranks, type, number);
    put_text(out, name, suffix);
    putc('\n', out);
}

static void create_memories(tg_trace *trace, int ranks, FILE *out) {
    bool *is_memory = TG_NEW(&trace->arena, bool, trace->texts.count);
    for (int d = 0; d < trace->devices.count; d++) is_memory[trace->devices.items[d].memory] = true;
    for (int t = 0; t < trace->transfers.count; t++)
        is_memory[trace->transfers.items[t].from] = is_memory[trace->transfers.items[t].to] = true;
    for (int s = 0; s < trace->memory_samples.count; s++)
        is_memory[trace->memory_samples.items[s].memory] = true;
    for (int name = 0; name < trace->texts.count; name++)
        if (is_memory[name])
            create_in_rank(out, 'M', name, ranks, tg_text_at(trace, name), " memory");
}

static void create_devices(const tg_trace *trace, int ranks, FILE *out) {
    for (int r = 0; r < ranks; r++) fprintf(out, "%d 0 R 0 R%d \"rank %d\"\n", CREATE, r, r);
    for (int d = 0; d < trace->devices.count; d++)
        create_in_rank(out, 'D', d, ranks, tg_text_at(trace, trace->devices.items[d].name),
                       " device");
    for (int w = 0; w < trace->workers.count; w++) {
        fprintf(out, "%d 0 W D%d W%d", CREATE, trace->workers.items[w].device, w);
        put_text(out, tg_text_at(trace, trace->workers.items[w].name), "");
        putc('\n', out);
    }
}

/* A trace's thread number counts through the ranks first. */
static void create_thread(int thread, int ranks, FILE *out) {
    fprintf(out, "%d 0 P R%d P%d \"", CREATE, thread % ranks, thread);
    if (ranks > 1) fprintf(out, "rank %d ", thread % ranks);
    fprintf(out, "thread %d\"\n", thread / ranks);
}

/* One line of the timed events. `item` is a place in the list of the trace that `kind` implies. */
typedef struct {
    double time;
    int64_t order; /* decides between equal times */
    event kind;
    int item;
    bool is_of_thread;
} moment;

typedef struct {
    moment *items;
    size_t count;
} timeline;

static void add_moment(timeline *all, double time, event kind, int item, bool is_of_thread) {
    all->items[all->count] = (moment){time, (int64_t)all->count, kind, item, is_of_thread};
    all->count++;
}

typedef struct {
    int container;
    int item;
    tg_span span;
} state;

static int by_container_and_time(const void *a, const void *b) {
    const state *first = a;
    const state *second = b;
    if (first->container != second->container) return first->container - second->container;
    if (first->span.start != second->span.start)
        return first->span.start < second->span.start ? -1 : 1;
    if (first->span.end != second->span.end) return first->span.end < second->span.end ? -1 : 1;
    return first->item - second->item;
}

/* Paje would nest a state that starts before the last has ended, as rounding can make it seem. So
 * such a start is moved to that end. */
static void add_states(timeline *all, state *states, int count, event start) {
    qsort(states, (size_t)count, sizeof *states, by_container_and_time);
    double free_at = 0;
    for (int s = 0; s < count; s++) {
        if (s > 0 && states[s].container != states[s - 1].container) free_at = 0;
        double started = fmax(states[s].span.start, free_at);
        free_at = fmax(states[s].span.end, started);
        add_moment(all, started, start, states[s].item, start == START_ACTIVITY);
        add_moment(all, free_at, END_STATE, states[s].item, start == START_ACTIVITY);
    }
}

static int by_time(const void *a, const void *b) {
    const moment *first = a;
    const moment *second = b;
    if (first->time != second->time) return first->time < second->time ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

/* Also creates the threads, which are known only from their activities. */
static timeline make_timeline(tg_trace *trace, int ranks, FILE *out) {
    int64_t spans = (int64_t)trace->tasks.count + trace->host_spans.count + trace->transfers.count;
    timeline all = {TG_NEW(&trace->arena, moment, 2 * spans + trace->memory_samples.count), 0};
    state *states =
        TG_NEW(&trace->arena, state, tg_max64(trace->tasks.count, trace->host_spans.count));
    for (int t = 0; t < trace->tasks.count; t++)
        states[t] = (state){trace->tasks.items[t].worker, t, trace->tasks.items[t].span};
    add_states(&all, states, trace->tasks.count, START_TASK);
    for (int s = 0; s < trace->host_spans.count; s++)
        states[s] = (state){trace->host_spans.items[s].thread, s, trace->host_spans.items[s].span};
    add_states(&all, states, trace->host_spans.count, START_ACTIVITY);
    for (int s = 0; s < trace->host_spans.count; s++)
        if (s == 0 || states[s].container != states[s - 1].container)
            create_thread(states[s].container, ranks, out);

    for (int t = 0; t < trace->transfers.count; t++) {
        add_moment(&all, trace->transfers.items[t].span.start, START_TRANSFER, t, false);
        add_moment(&all, trace->transfers.items[t].span.end, END_TRANSFER, t, false);
    }
    for (int s = 0; s < trace->memory_samples.count; s++)
        add_moment(&all, trace->memory_samples.items[s].time, SET_BYTES, s, false);
    qsort(all.items, all.count, sizeof *all.items, by_time);
    return all;
}

static void put_task(const tg_trace *trace, const moment *now, FILE *out) {
    const tg_traced_task *task = &trace->tasks.items[now->item];
    fprintf(out, " T W%d", task->worker);
    if (now->kind == END_STATE) return;
    put_text(out, tg_text_at(trace, task->whole.op), "");
    fprintf(out, " %" PRId64 " %" PRId64, task->id, task->step);
    put_text(out, tg_text_at(trace, task->whole.module), "");
    put_text(out, tg_text_at(trace, task->whole.phase), "");
}

static void put_activity(const tg_trace *trace, const moment *now, FILE *out) {
    const tg_host_span *span = &trace->host_spans.items[now->item];
    fprintf(out, " A P%d", span->thread);
    if (now->kind != END_STATE) fprintf(out, " %s", tg_activity_name(span->activity));
}

static void put_transfer(const tg_trace *trace, const moment *now, FILE *out) {
    const tg_transfer *transfer = &trace->transfers.items[now->item];
    const tg_traced_tile *tile = tg_find_tile(trace, transfer->tile);
    fputs(" L 0", out);
    put_text(out, tile ? tile->value : "", "");
    fprintf(out, " M%d %d", now->kind == START_TRANSFER ? transfer->from : transfer->to, now->item);
    if (now->kind == END_TRANSFER) return;
    fprintf(out, " %.0f", transfer->bytes);
    put_text(out, tile ? tile->box : "", "");
}

static void write_moment(const tg_trace *trace, const moment *now, FILE *out) {
    fprintf(out, "%d %.6f", (int)now->kind, now->time / 1e3);
    if (now->kind == SET_BYTES)
        fprintf(out, " B M%d %.0f", trace->memory_samples.items[now->item].memory,
                trace->memory_samples.items[now->item].bytes);
    else if (now->kind == START_TRANSFER || now->kind == END_TRANSFER)
        put_transfer(trace, now, out);
    else
        (now->is_of_thread ? put_activity : put_task)(trace, now, out);
    putc('\n', out);
}

void tg_write_paje(tg_trace *trace, FILE *out) {
    fputs("# tilegrad-paje, version 1, with times in milliseconds\n# ", out);
    json_t *settings = tg_settings_of(trace->header);
    json_dumpf(settings, out, JSON_ENSURE_ASCII);
    json_decref(settings);
    putc('\n', out);
    write_definitions(out);
    int ranks = count_ranks(trace);
    create_devices(trace, ranks, out);
    create_memories(trace, ranks, out);
    timeline all = make_timeline(trace, ranks, out);
    for (size_t m = 0; m < all.count; m++) write_moment(trace, &all.items[m], out);
}
