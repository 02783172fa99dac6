#include "runtime/exec/priority.h"

#include <starpu.h>

/* With this many levels every task has its own. When they wrap around, the few replays that are in
 * flight are out of order with each other, which costs a little time and nothing else. */
enum { MANY_LEVELS = 1 << 30 };

static struct {
    int highest;
    int64_t levels;
} range;

void tg_settle_priority_range(unsigned context) {
    if (starpu_sched_ctx_get_min_priority(context) >= starpu_sched_ctx_get_max_priority(context)) {
        starpu_sched_ctx_set_min_priority(context, 0);
        starpu_sched_ctx_set_max_priority(context, MANY_LEVELS - 1);
    }
    range.highest = starpu_sched_ctx_get_max_priority(context);
    range.levels = (int64_t)range.highest - starpu_sched_ctx_get_min_priority(context) + 1;
}

int tg_priority_of_turn(const tg_replay *replay, int turn) {
    if (range.levels >= MANY_LEVELS)
        return range.highest - (int)((replay->first_task + turn) % MANY_LEVELS);
    /* With fewer levels, the tasks of each replay are spread over the whole range. */
    int count = replay->plan->task_count;
    return range.highest - (int)(turn % count * range.levels / count);
}

int tg_priority_of(const tg_submitted *submitted) {
    return tg_priority_of_turn(submitted->replay, submitted->task->turn);
}
