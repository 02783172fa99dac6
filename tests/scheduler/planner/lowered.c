#include "tests/scheduler/planner/lowered.h"

#include "tests/support/suite.h"

#include <stdlib.h>

enum { REMEMBERED = 1024 };

/* A ring. An older entry may be of a plan that has been freed, and whose address is in use again.
 */
static struct {
    const tg_plan *plan;
    const lowered_plan *lowered;
} recent[REMEMBERED];
static size_t recent_count;

static int by_operands(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const call_identity *)a)->operands;
    uintptr_t second = (uintptr_t)((const call_identity *)b)->operands;
    return (first > second) - (first < second);
}

void __real_tg_lower_nodes(tg_draft *draft);
void __wrap_tg_lower_nodes(tg_draft *draft);

void __wrap_tg_lower_nodes(tg_draft *draft) {
    __real_tg_lower_nodes(draft);
    tg_plan *plan = draft->plan;
    tg_arena *arena = &plan->arena;
    lowered_plan *lowered = TG_NEW(arena, lowered_plan, 1);
    *lowered =
        (lowered_plan){.plan = plan,
                       .call_count = draft->call_count,
                       .calls = TG_NEW(arena, tg_plan_call, draft->call_count),
                       .identities = TG_NEW(arena, call_identity, draft->call_count),
                       .buffer_count = draft->buffer_count,
                       .buffers = tg_arena_copy(arena, draft->buffers, (size_t)draft->buffer_count,
                                                sizeof *draft->buffers),
                       .output_buffers = TG_NEW(arena, int *, plan->output_count)};
    for (int c = 0; c < draft->call_count; c++) {
        tg_plan_call *call = &lowered->calls[c];
        *call = draft->calls[c];
        lowered->identities[c] = (call_identity){call->operands, c};
        call->operands = tg_arena_copy(arena, call->operands, (size_t)operand_count(call),
                                       sizeof *call->operands);
    }
    qsort(lowered->identities, (size_t)draft->call_count, sizeof(call_identity), by_operands);
    for (int o = 0; o < plan->output_count; o++)
        lowered->output_buffers[o] =
            tg_arena_copy(arena, plan->outputs[o].slots,
                          (size_t)tg_tile_count(&plan->outputs[o].tiling), sizeof(int));
    recent[recent_count % REMEMBERED].plan = plan;
    recent[recent_count++ % REMEMBERED].lowered = lowered;
}

const lowered_plan *lowered_plan_of(const tg_plan *plan) {
    size_t age = 1;
    while (age < REMEMBERED && recent[(recent_count - age) % REMEMBERED].plan != plan) age++;
    assert_true(age < REMEMBERED);
    return recent[(recent_count - age) % REMEMBERED].lowered;
}

int lowered_number_of(const lowered_plan *lowered, const tg_plan_call *call) {
    const call_identity *found =
        bsearch(&(call_identity){.operands = call->operands}, lowered->identities,
                (size_t)lowered->call_count, sizeof(call_identity), by_operands);
    assert_non_null(found);
    return found->call;
}
