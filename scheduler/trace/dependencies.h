/* Works out the dependencies that StarPU gives tasks, from their accesses in order of submission.
 */
#ifndef TG_SCHEDULER_TRACE_DEPENDENCIES_H
#define TG_SCHEDULER_TRACE_DEPENDENCIES_H

#include "runtime/ir/plan.h"

typedef struct {
    int64_t task;
    bool is_reuse; /* the later task only wants the memory of the earlier one's buffer */
} tg_dependency;

/* Zeroed, it is empty. */
typedef struct {
    int64_t horizon; /* earlier tasks are forgotten, which bounds the memory */
    TG_ARRAY(tg_dependency) found;

    struct tg_buffer_history *table;
    size_t capacity;
    size_t count;
} tg_access_history;

/* Sets `found` to the tasks that this one waits for, in order. `buffers` tells the buffer of each
 * slot by any address. False, after raising an error, if memory has run out. */
bool tg_access_history_add(tg_access_history *history, int64_t number, const tg_plan_task *task,
                           const void *const *buffers);

void tg_access_history_free(tg_access_history *history);

#endif
