#include "scheduler/trace/dependencies.h"

#include "runtime/exec/ranks/routes.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t task;
    int rank;
    int access;
} user;

typedef struct tg_buffer_history {
    const void *buffer; /* NULL in a free place */
    user writer;
    int64_t last_user;
    TG_ARRAY(user) readers; /* since the writer */
} record;

static record *place_of(const tg_access_history *history, const void *buffer) {
    size_t mask = history->capacity - 1;
    size_t at = (size_t)((uintptr_t)buffer * 0x9E3779B97F4A7C15U >> 32) & mask;
    while (history->table[at].buffer && history->table[at].buffer != buffer) at = (at + 1) & mask;
    return &history->table[at];
}

static bool is_remembered(const tg_access_history *history, const record *known) {
    return known->buffer && known->last_user >= history->horizon;
}

static bool make_room(tg_access_history *history, size_t more) {
    if (2 * (history->count + more) < history->capacity) return true;
    record *old = history->table;
    record *old_end = old ? old + history->capacity : NULL;
    size_t count = 0;
    for (const record *known = old; known < old_end; known++)
        count += is_remembered(history, known);
    size_t capacity = 64;
    while (capacity < 4 * (count + more)) capacity *= 2;
    record *table = calloc(capacity, sizeof *table);
    if (!table) {
        tg_raise_out_of_memory();
        return false;
    }
    history->table = table;
    history->capacity = capacity;
    history->count = count;
    for (record *known = old; known < old_end; known++) {
        if (is_remembered(history, known))
            *place_of(history, known->buffer) = *known;
        else
            free(known->readers.items);
    }
    free(old);
    return true;
}

static bool depend_on(tg_access_history *history, int64_t task, bool is_reuse) {
    return task < history->horizon ||
           TG_PUSH(history->found, ((tg_dependency){.task = task, .is_reuse = is_reuse}));
}

static void forget_old_readers(const tg_access_history *history, record *known) {
    size_t old = 0;
    while (old < known->readers.count && known->readers.items[old].task < history->horizon) old++;
    if (old == 0) return;
    known->readers.count -= old;
    memmove(known->readers.items, known->readers.items + old, known->readers.count * sizeof(user));
}

/* Applies StarPU's rule of sequential consistency: a reader waits for the buffer's last writer,
 * and a writer for the readers since then too. Each rank has its own memory for a buffer, so a
 * task waits for one on another rank only if it needs that task's data. */
static bool add_access(tg_access_history *history, user own, const void *buffer, int mode) {
    record *known = place_of(history, buffer);
    if (!known->buffer) {
        *known = (record){.buffer = buffer, .writer.task = -1};
        history->count++;
    }
    known->last_user = own.task;
    forget_old_readers(history, known);
    bool is_reuse = mode == TG_WRITE;
    if ((!is_reuse || known->writer.rank == own.rank) &&
        !depend_on(history, known->writer.task, is_reuse))
        return false;
    tg_access source = {known->writer.task, known->writer.access, true};
    if (!is_reuse && source.task >= history->horizon && source.task != own.task &&
        !TG_PUSH(history->passed, source))
        return false;
    if (mode == TG_READ) return TG_PUSH(known->readers, own);
    known->writer = own;
    while (known->readers.count > 0) {
        user reader = known->readers.items[--known->readers.count];
        if (reader.rank == own.rank && !depend_on(history, reader.task, is_reuse)) return false;
    }
    return true;
}

/* If a task is waited for both for its data and for its memory, the first reason sorts first and
 * is the one that is kept. */
static int by_task(const void *a, const void *b) {
    const tg_dependency *first = a;
    const tg_dependency *second = b;
    if (first->task != second->task) return first->task < second->task ? -1 : 1;
    return first->is_reuse - second->is_reuse;
}

static int by_access(const void *a, const void *b) {
    const tg_access *first = a;
    const tg_access *second = b;
    if (first->task != second->task) return first->task < second->task ? -1 : 1;
    return first->index - second->index;
}

static void share_out_passed(tg_access_history *history) {
    tg_access *passed = history->passed.items;
    if (history->passed.count > 1) qsort(passed, history->passed.count, sizeof *passed, by_access);
    int next = 0;
    for (size_t d = 0; d < history->found.count; d++) {
        tg_dependency *edge = &history->found.items[d];
        edge->first_passed = next;
        while (next < (int)history->passed.count && passed[next].task == edge->task) next++;
        edge->passed_count = next - edge->first_passed;
    }
}

bool tg_access_history_add(tg_access_history *history, int64_t number, const tg_plan_task *task,
                           const void *const *buffers) {
    history->found.count = history->passed.count = 0;
    if (!make_room(history, (size_t)task->access_count)) return false;
    for (int a = 0; a < task->access_count; a++)
        if (!add_access(history, (user){number, tg_rank_of_task(task), a},
                        buffers[task->accesses[a].slot], task->accesses[a].mode))
            return false;
    tg_dependency *found = history->found.items;
    if (history->found.count > 1) qsort(found, history->found.count, sizeof *found, by_task);
    size_t kept = 0;
    for (size_t d = 0; d < history->found.count; d++)
        if (found[d].task != number && (kept == 0 || found[d].task != found[kept - 1].task))
            found[kept++] = found[d];
    history->found.count = kept;
    share_out_passed(history);
    return true;
}

void tg_access_history_free(tg_access_history *history) {
    for (size_t at = 0; at < history->capacity; at++) free(history->table[at].readers.items);
    free(history->table);
    free(history->found.items);
    free(history->passed.items);
    *history = (tg_access_history){0};
}
