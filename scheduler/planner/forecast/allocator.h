/* Counts what a GPU's allocator would ask of CUDA. It keeps the rules of runtime/memory/blocks.c: a
 * freed block stays as a spare for the next tile of about its size, and spares go back to CUDA only
 * to make room for a block of another size. */
#ifndef TG_SCHEDULER_PLANNER_FORECAST_ALLOCATOR_H
#define TG_SCHEDULER_PLANNER_FORECAST_ALLOCATOR_H

#include "runtime/ir/plan.h"

typedef struct {
    int64_t limit;
    int64_t taken;  /* from CUDA, spares included */
    int64_t unused; /* in blocks that hold a smaller tile */
    struct {
        int count;
        int64_t bytes;
    } spares[TG_SIZE_CLASSES];
} tg_allocator;

/* A block, and the calls of CUDA that it took to get it. */
typedef struct {
    int64_t bytes;
    int frees;
    bool is_new;
} tg_allocation;

/* `bytes` is a size class. This never fails: the plan is trusted to fit. */
tg_allocation tg_allocator_take(tg_allocator *self, int64_t bytes);

void tg_allocator_give_back(tg_allocator *self, int64_t bytes, int64_t block_bytes);

#endif
