/* The cache of plans is a short list, with the most recently used first. */
#include "scheduler/planner/cache.h"

#include "runtime/platform/address_space.h"
#include "runtime/platform/journal.h"
#include "tilegrad/ranks.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PLANS = 64, MOST_GRAPH_BYTES = 32 << 20 };

typedef struct entry {
    struct entry *next;
    tg_plan *plan;
    size_t size;
    unsigned char graph[];
} entry;

static tg_planner_options planner_options;
static entry *newest;
static int64_t plans_built;

static void drop_from(entry **link) {
    while (*link) {
        entry *dropped = *link;
        *link = dropped->next;
        tg_plan_unref(dropped->plan);
        free(dropped);
    }
}

void tg_plan_cache_start(const tg_planner_options *options) {
    planner_options = *options;
    plans_built = 0;
}

void tg_plan_cache_stop(void) {
    drop_from(&newest);
}

int64_t tg_plans_built(void) {
    return plans_built;
}

tg_plan *tg_plan_for_machine(const tg_graph *graph, const tg_machine *machine) {
    tg_planner_options options = planner_options;
    options.machine = machine;
    return tg_make_plan(graph, &options);
}

/* Files that were mapped after the start, such as data and the libraries that StarPU loads, leave
 * less room under `ulimit -v` than the machine's description says. Ranks must all make the same
 * plan, so only a process on its own can allow for them. */
static tg_plan *plan_beside_files(const tg_graph *graph) {
    tg_machine machine = *planner_options.machine;
    tg_device devices[TG_MAX_OWN_DEVICES];
    if (tg_rank_count() == 1) {
        machine.devices =
            memcpy(devices, machine.devices, (size_t)machine.device_count * sizeof *devices);
        int64_t room = tg_address_space_for_plans();
        for (tg_device *device = machine.devices; device < machine.devices + machine.device_count;
             device++)
            if (device->kind == TG_DEVICE_CPU) device->memory = tg_min64(device->memory, room);
    }
    return tg_plan_for_machine(graph, &machine);
}

/* Drops the oldest entries if the cache is full, and then plans the graph. */
static entry *build(const tg_graph *graph) {
    entry **link = &newest;
    size_t bytes = 0;
    for (int count = 1; *link && count < MOST_PLANS && bytes < MOST_GRAPH_BYTES; count++) {
        bytes += (*link)->size;
        link = &(*link)->next;
    }
    drop_from(link);

    entry *made = malloc(sizeof *made + graph->size);
    if (!made) {
        tg_raise_out_of_memory();
        return NULL;
    }
    tg_activity before = tg_switch_activity(TG_PLANNING);
    made->plan = plan_beside_files(graph);
    tg_switch_activity(before);
    if (!made->plan) {
        free(made);
        return NULL;
    }
    made->size = graph->size;
    memcpy(made->graph, graph->bytes, graph->size);
    plans_built++;
    return made;
}

/* Comparing is as quick as hashing would be, since the wanted plan is nearly always the first. */
tg_plan *tg_cached_plan(const tg_graph *graph) {
    entry **link = &newest;
    while (*link &&
           ((*link)->size != graph->size || memcmp((*link)->graph, graph->bytes, graph->size) != 0))
        link = &(*link)->next;
    entry *found = *link;
    if (found)
        *link = found->next;
    else
        found = build(graph);
    if (!found) return NULL;
    found->next = newest;
    newest = found;
    return found->plan;
}
