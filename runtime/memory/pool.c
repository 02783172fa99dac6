#include "runtime/memory/pool.h"

#include "runtime/base/array.h"
#include "runtime/base/error.h"
#include "runtime/ir/plan.h"
#include "runtime/memory/tile_interface.h"

#include <stdlib.h>

/* An idle buffer is freed once this many replays have not used it, and these have between them used
 * twice the bytes of the last replay that did. So a few plans can take turns, and small replays do
 * not drive out the buffers of a large one. */
enum { IDLE_REPLAYS = 5 };

/* The search for buffers to free visits every idle one. Many small replays, as when a deep model is
 * saved, must not each pay for that. So each buffer that a replay uses earns this many visits, and
 * the search waits until enough have been earned. */
enum { VISITS_PER_USE = 32 };

static struct {
    /* The buffers that are free to be taken. There is a list for each device and size class, so
     * that a search passes few buffers of no use to it. */
    TG_ARRAY(tg_buffer *) idle;
    tg_buffer *all; /* idle or not */
    int64_t handle_count;
    int64_t byte_count;
    int64_t bytes_used; /* summed over all replays so far; the clock by which buffers age */
    int64_t visits_earned;
    bool has_grown; /* since the last replay, by anything but a TG_HOST_BUFFER */
} pool;

static size_t list_for(int64_t bytes, int device) {
    return (size_t)(device - TG_SCRATCH_BUFFER) * TG_SIZE_CLASSES +
           (size_t)tg_size_class_index(tg_size_class(bytes));
}

tg_buffer *tg_pool_take(int64_t bytes, int device, int64_t last_replay) {
    size_t list = list_for(bytes, device);
    while (pool.idle.count <= list)
        if (!TG_PUSH(pool.idle, NULL)) return NULL;
    for (tg_buffer **link = &pool.idle.items[list]; *link; link = &(*link)->next_idle) {
        tg_buffer *buffer = *link;
        if (buffer->bytes == bytes && buffer->last_replay <= last_replay) {
            *link = buffer->next_idle;
            return buffer;
        }
    }
    tg_buffer *buffer = calloc(1, sizeof *buffer + tg_holder_words() * sizeof *buffer->holders);
    if (!buffer) {
        tg_raise_out_of_memory();
        return NULL;
    }
    *buffer = (tg_buffer){.handle = tg_register_tile(bytes, device == TG_SCRATCH_BUFFER),
                          .bytes = bytes,
                          .device = device,
                          .next = pool.all};
    buffer->location.holders = buffer->holders;
    if (pool.all) pool.all->previous = buffer;
    pool.all = buffer;
    pool.handle_count++;
    pool.byte_count += bytes;
    pool.has_grown |= device != TG_HOST_BUFFER;
    return buffer;
}

void tg_pool_give_back(tg_buffer *buffer) {
    if (!buffer->handle) {
        free(buffer);
        return;
    }
    tg_buffer **list = &pool.idle.items[list_for(buffer->bytes, buffer->device)];
    buffer->next_idle = *list;
    *list = buffer;
}

static void unregister(tg_buffer *buffer) {
    starpu_data_unregister_no_coherency(buffer->handle);
    buffer->handle = NULL;
    *(buffer->previous ? &buffer->previous->next : &pool.all) = buffer->next;
    if (buffer->next) buffer->next->previous = buffer->previous;
    pool.handle_count--;
    pool.byte_count -= buffer->bytes;
}

static void free_idle(int64_t last_replay, int64_t useful_until) {
    pool.visits_earned = 0;
    for (size_t list = 0; list < pool.idle.count; list++) {
        for (tg_buffer **link = &pool.idle.items[list]; *link;) {
            tg_buffer *buffer = *link;
            if (buffer->last_replay > last_replay || buffer->useful_until > useful_until) {
                link = &buffer->next_idle;
                continue;
            }
            *link = buffer->next_idle;
            unregister(buffer);
            free(buffer);
        }
    }
}

void tg_pool_note_replay(int64_t replay, tg_buffer *const *buffers, size_t count, int64_t limit) {
    int64_t bytes = 0;
    for (size_t b = 0; b < count; b++) bytes += buffers[b]->bytes;
    pool.bytes_used += bytes;
    for (size_t b = 0; b < count; b++) {
        buffers[b]->last_replay = replay;
        buffers[b]->useful_until = pool.bytes_used + 2 * bytes;
    }
    pool.visits_earned += VISITS_PER_USE * (int64_t)count;
    if (pool.has_grown && pool.byte_count > limit)
        free_idle(INT64_MAX, INT64_MAX);
    else if (pool.visits_earned >= pool.handle_count)
        free_idle(replay - IDLE_REPLAYS, pool.bytes_used);
    pool.has_grown = false;
}

void tg_pool_free_idle(void) {
    free_idle(INT64_MAX, INT64_MAX);
}

void tg_pool_evict_all(unsigned node) {
    for (const tg_buffer *buffer = pool.all; buffer; buffer = buffer->next) {
        int is_valid = 0;
        starpu_data_query_status(buffer->handle, (int)node, NULL, &is_valid, NULL);
        if (is_valid) {
            starpu_data_acquire(buffer->handle, STARPU_R);
            starpu_data_release(buffer->handle);
        }
        if (starpu_data_test_if_allocated_on_node(buffer->handle, node))
            starpu_data_evict_from_node(buffer->handle, node);
    }
}

void tg_pool_stop(void) {
    tg_pool_free_idle();
    while (pool.all) unregister(pool.all);
    free(pool.idle.items);
    pool.idle.items = NULL;
    pool.idle.count = pool.idle.capacity = 0;
}

int64_t tg_pool_handles(void) {
    return pool.handle_count;
}

int64_t tg_pool_bytes(void) {
    return pool.byte_count;
}
