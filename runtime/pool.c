#include "runtime/pool.h"

#include "runtime/interface.h"
#include "runtime/thread.h"

#include <stdlib.h>

enum { CLASSES = 64 * 16 };

static tg_buffer *idle[CLASSES];
static tg_buffer *all;
static int64_t handle_count;
static int64_t byte_count;
static bool has_grown;

static tg_buffer **idle_list(int64_t bytes) {
    int octave = 63 - __builtin_clzll((unsigned long long)bytes);
    return &idle[octave * 16 + ((bytes >> (octave - 4)) & 15)];
}

tg_buffer *tg_pool_take(int64_t bytes, int device, int64_t last_run) {
    for (tg_buffer **link = idle_list(bytes); *link; link = &(*link)->next_idle) {
        tg_buffer *buffer = *link;
        if (buffer->device == device && buffer->last_run <= last_run) {
            *link = buffer->next_idle;
            return buffer;
        }
    }
    tg_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        tg_raise_out_of_memory();
        return NULL;
    }
    *buffer = (tg_buffer){
        .handle = tg_register_bytes(bytes), .bytes = bytes, .device = device, .next = all};
    if (all) all->previous = buffer;
    all = buffer;
    handle_count++;
    byte_count += bytes;
    has_grown = true;
    return buffer;
}

void tg_pool_give_back(tg_buffer *buffer) {
    if (!buffer->handle) {
        free(buffer);
        return;
    }
    tg_buffer **list = idle_list(buffer->bytes);
    buffer->next_idle = *list;
    *list = buffer;
}

static void unregister(tg_buffer *buffer) {
    starpu_data_unregister_no_coherency(buffer->handle);
    buffer->handle = NULL;
    *(buffer->previous ? &buffer->previous->next : &all) = buffer->next;
    if (buffer->next) buffer->next->previous = buffer->previous;
    handle_count--;
    byte_count -= buffer->bytes;
}

void tg_pool_trim(int64_t last_run) {
    for (int size = 0; size < CLASSES && has_grown; size++) {
        for (tg_buffer **link = &idle[size]; *link;) {
            tg_buffer *buffer = *link;
            if (buffer->last_run > last_run) {
                link = &buffer->next_idle;
                continue;
            }
            *link = buffer->next_idle;
            unregister(buffer);
            free(buffer);
        }
    }
    has_grown = false;
}

void tg_pool_stop(void) {
    has_grown = true;
    tg_pool_trim(INT64_MAX);
    while (all) unregister(all);
}

int64_t tg_pool_handles(void) {
    return handle_count;
}

int64_t tg_pool_bytes(void) {
    return byte_count;
}
