/* A run's arena, its limits, and the jump that an error makes. */
#include "io/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tg_jinja_chunk {
    tg_jinja_chunk *older;
    size_t used, capacity;
    max_align_t data[];
};

/* AddressSanitizer sees an overrun only if each allocation has a chunk to itself. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CHUNK_SIZE 1
#endif
#endif
#ifndef CHUNK_SIZE
#define CHUNK_SIZE (256 << 10)
#endif

static void free_newest_chunk(tg_jinja_run *run) {
    tg_jinja_chunk *chunk = run->chunks;
    run->chunks = chunk->older;
    free(chunk);
}

void tg_jinja_restart(tg_jinja_run *run, size_t input_size) {
    /* One chunk stays, so that most records need no call of malloc. */
    while (run->chunks && (run->chunks->older || run->chunks->capacity != CHUNK_SIZE))
        free_newest_chunk(run);
    if (run->chunks) run->chunks->used = 0;
    *run = (tg_jinja_run){.chunks = run->chunks,
                          .memory_limit = ((size_t)128 << 20) + 128 * input_size,
                          .text_limit = ((size_t)4 << 20) + 8 * input_size,
                          .step_limit = 20000000 + 200 * (int64_t)input_size};
}

void tg_jinja_run_free(tg_jinja_run *run) {
    while (run->chunks) free_newest_chunk(run);
}

tg_status tg_jinja_try(tg_jinja_run *run, void (*work)(void *context), void *context) {
    jmp_buf escape, *const outer = run->escape;
    const int depth = run->depth, line = run->line;
    run->escape = &escape;
    if (setjmp(escape) == 0) work(context);
    run->escape = outer;
    run->depth = depth;
    run->line = line;
    return tg_error();
}

void tg_jinja_leave(tg_jinja_run *run) {
    longjmp(*run->escape, 1);
}

void tg_jinja_fail(tg_jinja_run *run, const char *format, ...) {
    char cause[640];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    /* A stranger's words must not steer the user's terminal. */
    for (char *at = cause; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f) *at = ' ';
    if (run->line > 0)
        tg_raise(TG_ERROR_FORMAT, "line %d of the chat template: %s", run->line, cause);
    else
        tg_raise(TG_ERROR_FORMAT, "%s", cause);
    tg_jinja_leave(run);
}

void tg_jinja_exceed(tg_jinja_run *run, size_t limit, const char *unit) {
    run->is_exhausted = true;
    tg_jinja_fail(run, "past the limit of %zu %s", limit, unit);
}

void *tg_jinja_allocate(tg_jinja_run *run, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > run->memory_limit ||
        run->memory + bytes > run->memory_limit)
        tg_jinja_exceed(run, run->memory_limit >> 20, "MiB of memory");
    size_t padded = (bytes + 7) & ~(size_t)7;
    run->memory += padded;
    tg_jinja_chunk *chunk = run->chunks;
    if (!chunk || chunk->used + padded > chunk->capacity) {
        size_t capacity = bytes > CHUNK_SIZE ? bytes : CHUNK_SIZE;
        chunk = malloc(sizeof *chunk + capacity);
        if (!chunk) {
            run->is_exhausted = true;
            tg_raise(TG_ERROR_MEMORY, "no memory for the chat template");
            tg_jinja_leave(run);
        }
        chunk->older = run->chunks;
        chunk->used = 0;
        chunk->capacity = capacity;
        run->chunks = chunk;
    }
    chunk->used += padded;
    return (char *)chunk->data + chunk->used - padded;
}

void *tg_jinja_grow(tg_jinja_run *run, const void *items, size_t *capacity, size_t item_size) {
    void *grown = tg_jinja_allocate(run, 2 * *capacity + 16, item_size);
    if (items) memcpy(grown, items, *capacity * item_size);
    *capacity = 2 * *capacity + 16;
    return grown;
}
