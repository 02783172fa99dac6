/* The floor of a launch: the least time that it could take on an H100. Counted and traced steps are
 * compared with it. */
#ifndef TG_RUNTIME_IR_FLOOR_H
#define TG_RUNTIME_IR_FLOOR_H

#include "runtime/ir/account.h"

typedef enum {
    TG_BY_LAUNCHES,
    TG_BY_BYTES,
    TG_BY_PRODUCTS,
    TG_BY_INSTRUCTIONS,
    TG_LIMIT_COUNT
} tg_limit;

typedef struct {
    double seconds;
    tg_limit limit; /* what holds the launch back */
} tg_floor;

/* Of one launch, however often it repeats. */
tg_floor tg_floor_of(const tg_launch_account *launch);

#endif
