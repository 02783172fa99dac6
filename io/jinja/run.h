/* The memory and the limits of work on a template. All memory comes from the run and is freed
 * together, so an error, however deep, simply jumps back to tg_jinja_try. */
#ifndef TG_IO_JINJA_RUN_H
#define TG_IO_JINJA_RUN_H

#include <setjmp.h>
#include <tilegrad/base.h>

typedef struct tg_jinja_chunk tg_jinja_chunk;

/* For one thread at a time. Zero it, and call tg_jinja_restart before each job. */
typedef struct {
    tg_jinja_chunk *chunks;
    size_t memory, memory_limit, text_limit;
    int64_t steps, step_limit;
    int depth;
    int line;          /* of the template, for messages; 0 outside it */
    bool is_exhausted; /* a limit or the machine's memory has been reached */
    jmp_buf *escape;
} tg_jinja_run;

enum { TG_JINJA_MAX_DEPTH = 400 };

/* Forgets all values, and sets the limits for a job on `input_size` bytes of data. */
void tg_jinja_restart(tg_jinja_run *run, size_t input_size);
void tg_jinja_run_free(tg_jinja_run *run);

/* Calls `work`, and returns the error that it has failed with. Every other function that takes a
 * run must be called from within such work. Calls may nest. */
tg_status tg_jinja_try(tg_jinja_run *run, void (*work)(void *context), void *context);

/* Raises TG_ERROR_FORMAT, with the line if there is one, and leaves the work. */
_Noreturn void tg_jinja_fail(tg_jinja_run *run, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Leaves the work, for an error that has been raised already. */
_Noreturn void tg_jinja_leave(tg_jinja_run *run);

/* Fails with "past the limit of LIMIT UNIT". */
_Noreturn void tg_jinja_exceed(tg_jinja_run *run, size_t limit, const char *unit);

/* The memory is not zeroed. */
void *tg_jinja_allocate(tg_jinja_run *run, size_t count, size_t size);

/* Doubles an array, which may be NULL. The old memory stays valid, and keeps its content. */
void *tg_jinja_grow(tg_jinja_run *run, const void *items, size_t *capacity, size_t item_size);

/* Time is counted in steps, so that a record fails on every machine or on none. */
static inline void tg_jinja_spend(tg_jinja_run *run, size_t steps) {
    run->steps += (int64_t)steps;
    if (run->steps > run->step_limit) tg_jinja_exceed(run, (size_t)run->step_limit, "steps");
}

static inline void tg_jinja_spend_on_bytes(tg_jinja_run *run, size_t size) {
    tg_jinja_spend(run, 1 + size / 8);
}

/* Every function that recurses calls this pair. */
static inline void tg_jinja_descend(tg_jinja_run *run) {
    tg_jinja_spend(run, 1);
    if (++run->depth > TG_JINJA_MAX_DEPTH)
        tg_jinja_exceed(run, TG_JINJA_MAX_DEPTH, "levels of nesting");
}

static inline void tg_jinja_ascend(tg_jinja_run *run) {
    run->depth--;
}

#endif
