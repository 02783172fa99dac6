/* StarPU infers the dependencies between tasks but does not tell them. This works out the same
 * ones, from the tasks' accesses to buffers in the order of submission. */
#ifndef TG_SCHEDULER_TRACE_DEPENDENCIES_H
#define TG_SCHEDULER_TRACE_DEPENDENCIES_H

#include "runtime/ir/plan.h"
#include "runtime/platform/journal.h"

typedef struct {
    int64_t task;
    bool is_reuse; /* the later task only wants the memory of the earlier one's buffer */
    /* The tiles that the later task gets from it, as a part of `passed`. There are none if it only
     * updates in place what the earlier one reads. */
    int first_passed;
    int passed_count;
} tg_dependency;

/* Zeroed, it is empty. */
typedef struct {
    int64_t horizon; /* earlier tasks are forgotten, which bounds the memory */
    TG_ARRAY(tg_dependency) found;
    TG_ARRAY(tg_access) passed; /* the accesses that wrote what the task reads */

    struct tg_buffer_history *table;
    size_t capacity;
    size_t count;
} tg_access_history;

/* Notes the task's accesses, and sets `found` to the tasks that it waits for, by rising number.
 * `buffers` has for each slot an address that identifies its buffer; it is only compared. False,
 * after raising an error, if memory has run out. */
bool tg_access_history_add(tg_access_history *history, int64_t number, const tg_plan_task *task,
                           const void *const *buffers);

void tg_access_history_free(tg_access_history *history);

#endif
