/* Which bytes of a kernel the cores find in their last cache. A cache holds the latest bytes that
 * came into it, and loses those that a core with another cache writes. */
#ifndef TG_SIMULATION_CACHES_H
#define TG_SIMULATION_CACHES_H

#include "runtime/ir/plan.h"

typedef struct tg_caches tg_caches;

/* NULL after raising an error. The caller frees it. */
tg_caches *tg_caches_new(int count, double capacity);

/* Runs the call through cache number `cache`, and returns the bytes that came from memory.
 * `buffers` tells the buffers of its operands apart, by any address that is each one's own. The
 * call leaves `skipped_bytes` of its largest input unread. */
double tg_cold_bytes(tg_caches *caches, int cache, const tg_plan_call *call, double skipped_bytes,
                     const void *const *buffers);

#endif
