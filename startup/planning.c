/* Writes the text of TG_INFO_PLANNING, and compares an earlier process's text with it. The text has
 * three lines: the options and devices; the memory of each device and then of the host, and the
 * network unless it is the usual one; and the versions and instruction set of the code that runs.
 */
#include "startup/planning.h"

#include "runtime/api/realize.h"
#include "runtime/base/array.h"
#include "runtime/base/c_locale.h"
#include "runtime/exec/ranks/network.h"
#include "runtime/graph/tensor.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/planner/cache.h"
#include "startup/self_tests.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Nodes of the same kind report slightly different amounts of memory, which could change a plan. An
 * earlier amount within this fraction of ours is therefore adopted. That is safe because plans
 * leave a tenth of the memory unused. */
static const double memory_tolerance = 0.02;

static const char network_label[] = " network ";

static tg_init_options started_with;
static TG_ARRAY(char) text; /* without its final zero; its room is kept for the next tg_init */

static void append(const char *format, ...) __attribute__((format(printf, 1, 2)));
static void append(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.items + text.count, text.capacity - text.count, format, arguments);
    va_end(arguments);
    text.count += strlen(text.items + text.count);
}

static bool has_network(double rate, double time) {
    return tg_this_machine()->network_rate == rate && tg_this_machine()->network_time == time;
}

static void describe(void) {
    const tg_machine *machine = tg_this_machine();
    const tg_device *first = machine->devices, *end = first + machine->device_count;
    text.count = 0;
    locale_t callers = tg_use_c_locale();
    append("split %d, fusion %d, micro-batch %" PRId64 ", tf32 %d", started_with.split,
           started_with.fusion, started_with.micro_batch, started_with.tf32);
    if (started_with.free_placement) append(", free placement");
    if (*tg_fast_paths_text()) append(", %s", tg_fast_paths_text());
    for (const tg_device *device = first; device < end; device++) {
        append(", rank %d %s %d x %.6g %.6g", device->rank,
               device->kind == TG_DEVICE_CPU ? "cpu" : "gpu", device->workers, device->product_rate,
               device->memory_rate);
        if (device->kind == TG_DEVICE_CUDA)
            append(" links %.3g %.3g", device->link_rate, device->host_rate);
    }
    for (const tg_device *device = first; device < end; device++)
        append("%c%" PRId64, device == first ? '\n' : ' ', device->memory);
    append(" %" PRId64, machine->host_memory);
    if (tg_ranks_of_machine(machine) > 1 &&
        !has_network(TG_USUAL_NETWORK_RATE, TG_USUAL_NETWORK_TIME))
        append("%s%.17g %.17g", network_label, machine->network_rate, machine->network_time);
    append("\ntilegrad %s, %s, %s, %s", TG_VERSION, tg_info(TG_INFO_BUILD), tg_info(TG_INFO_CPU),
           tg_info(TG_INFO_INSTRUCTION_SET));
    uselocale(callers);
}

tg_status tg_planning_reserve(void) {
    text.count = 0;
    size_t bytes = (size_t)tg_this_machine()->device_count * 96 + 4096;
    return TG_RESERVE(text, bytes) ? TG_OK : TG_ERROR_MEMORY;
}

void tg_planning_start(const tg_init_options *options) {
    started_with = *options;
    describe();
}

const char *tg_planning_text(void) {
    return text.items;
}

/* Reads the next amount of memory from the earlier text. Returns it if it is close to `own` and
 * within the user's limit, and otherwise returns `own`. A change empties the cache of plans, which
 * were made for the old amount. */
static int64_t next_memory(const char **list, int64_t own, int64_t limit) {
    char *end;
    int64_t memory = strtoll(*list, &end, 10);
    *list = end;
    double ratio = (double)memory / (double)own;
    bool is_like = ratio >= 1 - memory_tolerance && ratio <= 1 + memory_tolerance;
    if (memory == own || !is_like || (limit > 0 && memory > limit)) return own;
    tg_plan_cache_stop();
    return memory;
}

/* Any plan is right on any network, so the earlier figures are adopted however much they differ. */
static void take_network(const char *rest) {
    double rate = TG_USUAL_NETWORK_RATE, time = TG_USUAL_NETWORK_TIME;
    if (strncmp(rest, network_label, strlen(network_label)) == 0) {
        locale_t callers = tg_use_c_locale();
        char *end;
        rate = strtod(rest + strlen(network_label), &end);
        time = strtod(end, NULL);
        uselocale(callers);
    }
    bool is_sane = rate >= 1 && rate <= 1e16 && time > 0 && time <= 1e3;
    if (!is_sane || has_network(rate, time)) return;
    tg_plan_cache_stop();
    tg_set_network(rate, time);
}

static void take_figures(const char *list) {
    const tg_machine *machine = tg_this_machine();
    tg_graph_lock();
    for (int d = 0; d < machine->device_count; d++) {
        bool is_cpu = machine->devices[d].kind == TG_DEVICE_CPU;
        tg_set_device_memory(d,
                             next_memory(&list, machine->devices[d].memory,
                                         is_cpu ? started_with.memory : started_with.gpu_memory));
    }
    tg_set_host_memory(next_memory(&list, machine->host_memory, started_with.memory));
    if (tg_ranks_of_machine(machine) > 1) take_network(list);
    describe();
    tg_graph_unlock();
}

bool tg_plan_as_before(const char *planning) {
    if (!planning || !tg_can_realize()) return false;
    size_t first_line = strcspn(text.items, "\n") + 1;
    if (strncmp(planning, text.items, first_line) != 0) return false;
    take_figures(planning + first_line);
    return strcmp(planning, text.items) == 0 && !started_with.free_placement;
}
