/* Copies under way between the memories of one rank. Each crosses the links of its route, which
 * follows from the GPUs' wiring, and the copies that cross a link in one direction share its rate.
 */
#ifndef TG_SCHEDULER_PLANNER_FORECAST_LINKS_H
#define TG_SCHEDULER_PLANNER_FORECAST_LINKS_H

#include "runtime/base/arena.h"
#include "runtime/ir/machine.h"

/* Memories are numbered as StarPU numbers them: the host's, and then each GPU's. */
enum { TG_HOST_MEMORY };

static inline int tg_memory_of(const tg_machine *machine, int device) {
    return machine->devices[device].kind == TG_DEVICE_CPU ? TG_HOST_MEMORY : device + 1;
}

typedef struct tg_links tg_links;

tg_links *tg_links_new(tg_arena *arena, const tg_machine *machine);

/* `copy` is the caller's number for it. At most one may be under way from one memory to another. */
void tg_links_begin(tg_links *self, double now, int copy, int from, int to, double bytes);

/* When the next copy will end, unless another begins before then. INFINITY if none is under way. */
double tg_links_next_end(tg_links *self);

/* Ends that copy, and returns its number. */
int tg_links_end(tg_links *self);

#endif
