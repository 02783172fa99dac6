#include "tools/counter/ledger.h"

#include "runtime/ir/floor.h"
#include "runtime/platform/this_machine.h"
#include "tools/counter/witness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* All the launches of one kernel that one op makes on one GPU. */
typedef struct {
    char op[64];
    const char *name;   /* in the op's account */
    const char *symbol; /* of the kernel, or of the library's function */
    double launches, bytes, flops, instructions, misaligned_products;
    double floor;
    double floor_by[TG_LIMIT_COUNT];
} row;

typedef TG_ARRAY(row) table;

static struct {
    table gpus[TG_MAX_GPUS];
    double unaccounted_launches, allocations, peer_copies, peer_bytes, host_bytes;
} ledger;

static row *row_for(const witnessed_kernel *kernel, const char *name, const char *symbol) {
    table *rows = &ledger.gpus[kernel->device];
    row wanted = {.name = name, .symbol = symbol};
    tg_describe_op(kernel->calls->op, kernel->calls->attrs, wanted.op, sizeof wanted.op);
    for (row *r = rows->items; r < rows->items + rows->count; r++)
        if (r->symbol == symbol && strcmp(r->op, wanted.op) == 0 && strcmp(r->name, name) == 0)
            return r;
    if (!TG_PUSH(*rows, wanted)) abort();
    return &rows->items[rows->count - 1];
}

static void enter(const witnessed_kernel *kernel, const emulated_event *event,
                  const tg_launch_account *launch) {
    tg_floor least = tg_floor_of(launch);
    row *entry = row_for(kernel, launch->name, event->name);
    entry->launches++;
    entry->bytes += launch->bytes;
    entry->flops += launch->work == TG_VECTOR_WORK ? 0 : launch->flops;
    entry->instructions += launch->instructions;
    entry->misaligned_products += event->is_misaligned;
    entry->floor += least.seconds;
    entry->floor_by[least.limit] += least.seconds;
}

/* Whether the emulator would have to run the launch to learn what it does. Such a launch counts as
 * its op's account states it. */
static bool is_opaque(const emulated_event *event) {
    return event->kind == EMULATED_OWN_KERNEL || event->kind == EMULATED_CUDNN_CALL;
}

/* A product, a fill or a copy counts as the emulator saw it, whatever the account says. It takes
 * the place of a stated launch with the same operations or, if it has none, the same bytes. */
static void enter_as_seen(const witnessed_kernel *kernel, const emulated_event *event,
                          tg_account *rest) {
    tg_launch_account seen = {.name = event->name,
                              .work = event->kind == EMULATED_PRODUCT ? TG_PRODUCT : TG_VECTOR_WORK,
                              .flops = flops_of(event),
                              .bytes = event->bytes};
    for (tg_launch_account *stated = rest->launches; stated < rest->launches + rest->count;
         stated++) {
        if (stated->repeats == 0 || stated->flops != seen.flops ||
            (seen.flops == 0 && stated->bytes != seen.bytes))
            continue;
        stated->repeats--;
        seen.name = stated->name;
        break;
    }
    enter(kernel, event, &seen);
}

/* An account lists its launches in the order of their first use, but joins those that are alike. So
 * a kernel that comes again takes an entry of the name that it had before, and a new kernel takes
 * the first entry that no other has claimed. */
static tg_launch_account *entry_for(const char *symbol, tg_account *rest, const char **claims) {
    tg_launch_account *unclaimed = NULL, *any = NULL;
    for (int i = rest->count - 1; i >= 0; i--) {
        if (rest->launches[i].repeats == 0) continue;
        if (claims[i] == symbol) return &rest->launches[i];
        any = &rest->launches[i];
        if (!claims[i]) unclaimed = any;
    }
    for (int i = 0; unclaimed && i < rest->count; i++)
        if (strcmp(rest->launches[i].name, unclaimed->name) == 0) claims[i] = symbol;
    return unclaimed ? unclaimed : any;
}

static void enter_kernel(const witnessed_kernel *kernel) {
    const emulated_event *events = kernel->launches, *end = events + kernel->launch_count;
    tg_account rest = kernel->account;
    ledger.unaccounted_launches += fabs((double)kernel->launch_count - (double)launches_in(&rest));
    bool saw_product = false;
    for (const emulated_event *event = events; event < end; event++) {
        if (!is_opaque(event)) enter_as_seen(kernel, event, &rest);
        saw_product |= event->kind == EMULATED_PRODUCT;
    }
    /* Products that the account stated wrongly have been counted already. */
    for (int i = 0; i < rest.count && saw_product; i++)
        if (rest.launches[i].work != TG_VECTOR_WORK && !rest.launches[i].is_attention)
            rest.launches[i].repeats = 0;
    const char *claims[TG_MOST_KINDS_OF_LAUNCH] = {0};
    for (const emulated_event *event = events; event < end; event++) {
        if (!is_opaque(event)) continue;
        tg_launch_account *stated = entry_for(event->name, &rest, claims);
        if (stated) stated->repeats--;
        enter(kernel, event, stated ? stated : &(tg_launch_account){.name = "unaccounted"});
    }
}

static void enter_memory_event(const emulated_event *event) {
    ledger.allocations += event->kind == EMULATED_NEW_MEMORY;
    ledger.peer_copies += event->kind == EMULATED_PEER_COPY;
    if (event->kind == EMULATED_PEER_COPY) ledger.peer_bytes += event->bytes;
    if (event->kind == EMULATED_HOST_COPY) ledger.host_bytes += event->bytes;
}

void open_ledger(void) {
    start_witnessing((witness){enter_kernel, enter_memory_event});
}

static row total_of(const table *rows) {
    row total = {0};
    for (const row *r = rows->items; r < rows->items + rows->count; r++) {
        total.launches += r->launches;
        total.bytes += r->bytes;
        total.flops += r->flops;
        total.misaligned_products += r->misaligned_products;
        total.floor += r->floor;
    }
    return total;
}

/* Rounded up, so that one allocation in all the steps still shows. */
static json_int_t per_step(double count, int steps) {
    return (json_int_t)ceil(count / steps);
}

static double milliseconds(double seconds, int steps) {
    return round(seconds / steps * 1e7) / 1e4;
}

static int by_falling_floor(const void *a, const void *b) {
    const row *left = a, *right = b;
    return (left->floor < right->floor) - (left->floor > right->floor);
}

static json_t *list_kernels(table *rows, int steps) {
    static const char *const limits[] = {"launches", "bytes", "products", "instructions"};
    json_t *list = json_array();
    if (rows->count > 0) qsort(rows->items, rows->count, sizeof(row), by_falling_floor);
    for (const row *r = rows->items; r < rows->items + rows->count; r++) {
        int worst = 0;
        for (int by = 1; by < TG_LIMIT_COUNT; by++)
            if (r->floor_by[by] > r->floor_by[worst]) worst = by;
        json_array_append_new(
            list, json_pack("{ss ss sf ss sI sI sI sI ss}", "op", r->op, "name", r->name,
                            "floor_ms", milliseconds(r->floor, steps), "limit", limits[worst],
                            "launches", per_step(r->launches, steps), "bytes",
                            per_step(r->bytes, steps), "flops", per_step(r->flops, steps),
                            "instructions", per_step(r->instructions, steps), "symbol", r->symbol));
    }
    return list;
}

json_t *summarize_ledger(int steps) {
    table *busiest = ledger.gpus;
    int used = 0;
    double misaligned = 0;
    for (table *gpu = ledger.gpus; gpu < ledger.gpus + TG_MAX_GPUS; gpu++) {
        used += gpu->count > 0;
        misaligned += total_of(gpu).misaligned_products;
        if (total_of(gpu).floor > total_of(busiest).floor) busiest = gpu;
    }
    row total = total_of(busiest);
    const struct {
        const char *key;
        double value;
    } counts[] = {{"launches", total.launches},
                  {"bytes", total.bytes},
                  {"flops", total.flops},
                  {"allocations", ledger.allocations},
                  {"misaligned_products", misaligned},
                  {"unaccounted_launches", ledger.unaccounted_launches},
                  {"peer_copies", ledger.peer_copies},
                  {"peer_bytes", ledger.peer_bytes},
                  {"host_bytes", ledger.host_bytes}};
    json_t *summary =
        json_pack("{ss si ss si sf}", "format", "tilegrad-count", "version", 1, "hardware",
                  "counted", "gpus_used", used, "floor_ms", milliseconds(total.floor, steps));
    for (int c = 0; c < TG_COUNT_OF(counts); c++)
        json_object_set_new(summary, counts[c].key, json_integer(per_step(counts[c].value, steps)));
    json_object_set_new(summary, "kernels", list_kernels(busiest, steps));
    return summary;
}
