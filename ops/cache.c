/* Each worker's cache of prepared problems. It is set-associative, so a lookup compares few keys
 * and the memory stays bounded, and it needs no lock because no two workers share one. */
#include "ops/cache.h"

#include <stdlib.h>
#include <string.h>

enum { SETS = 256, WAYS = 8 };

typedef struct {
    const tg_cache_kind *kind;
    _Alignas(16) unsigned char value_then_key[];
} entry;

typedef struct opened {
    const tg_cache_kind *kind;
    struct opened *next;
    _Alignas(16) unsigned char shared[];
} opened;

typedef struct {
    opened *kinds;
    unsigned evictions;
    entry *sets[SETS][WAYS];
} cache;

static void *allocate(const tg_call *call, size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory) tg_call_fail(call, TG_ERROR_MEMORY, "out of memory");
    return memory;
}

static void discard(entry *old) {
    if (old) old->kind->release(old->value_then_key);
    free(old);
}

static void close_kind(opened *old) {
    old->kind->close(old->shared);
    free(old);
}

static void *create_cache(const tg_call *call) {
    return allocate(call, sizeof(cache));
}

static void destroy_cache(void *resource) {
    cache *self = resource;
    for (int s = 0; s < SETS; s++)
        for (int way = 0; way < WAYS; way++) discard(self->sets[s][way]);
    for (opened *kind = self->kinds, *next = NULL; kind; kind = next) {
        next = kind->next;
        close_kind(kind);
    }
    free(self);
}

static const tg_resource cache_resource = {create_cache, destroy_cache};

static void *shared_by(const tg_call *call, cache *self, const tg_cache_kind *kind) {
    for (opened *known = self->kinds; known; known = known->next)
        if (known->kind == kind) return known->shared;
    opened *made = allocate(call, sizeof *made + kind->shared_size);
    if (!made) return NULL;
    made->kind = kind;
    if (!kind->open(call, made->shared)) {
        close_kind(made);
        return NULL;
    }
    made->next = self->kinds;
    self->kinds = made;
    return made->shared;
}

static uint64_t hash_of(const unsigned char *key, size_t size) {
    uint64_t hash = 0;
    for (size_t at = 0; at + sizeof hash <= size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, key + at, sizeof word);
        hash = (hash + word) * 0x9E3779B97F4A7C15U;
    }
    return hash >> 32;
}

void *tg_call_cached(const tg_call *call, const tg_cache_kind *kind, const void *key) {
    cache *self = tg_call_resource(call, &cache_resource);
    if (!self) return NULL;
    entry **set = self->sets[hash_of(key, kind->key_size) % SETS];
    int way = 0;
    for (; way < WAYS && set[way]; way++)
        if (set[way]->kind == kind &&
            memcmp(set[way]->value_then_key + kind->value_size, key, kind->key_size) == 0)
            return set[way]->value_then_key;

    void *shared = shared_by(call, self, kind);
    entry *made = shared ? allocate(call, sizeof *made + kind->value_size + kind->key_size) : NULL;
    if (!made) return NULL;
    made->kind = kind;
    memcpy(made->value_then_key + kind->value_size, key, kind->key_size);
    if (!kind->prepare(call, shared, key, made->value_then_key)) {
        discard(made);
        return NULL;
    }
    if (way == WAYS) way = (int)(self->evictions++ % WAYS);
    discard(set[way]);
    set[way] = made;
    return made->value_then_key;
}
