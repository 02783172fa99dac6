/* Memory is tracked in stretches of 256 KiB. A write gives a stretch a new version, and a cache has
 * the stretch if it has that version and has taken in less than its capacity since it last used it.
 */
#include "simulation/caches.h"

#include "io/support.h"
#include "simulation/effort.h"

#include <math.h>
#include <stdlib.h>

enum { STRETCH = 256 << 10, INDEX_BITS = 16 };

typedef struct {
    const void *buffer;
    int64_t number; /* which stretch of the buffer it is */
    int64_t version;
} stretch;

/* A stretch's copy in one cache. */
typedef struct {
    int64_t version;
    double arrived; /* the cache's `bytes_in` when it was last used */
} copy;

/* `stretches` is a hash table, and `copies` has one of the same size for each cache. A stretch that
 * collides with another replaces it, which costs no more than a false miss. */
struct tg_caches {
    int count;
    double capacity;
    int64_t versions;
    double bytes_in[TG_MOST_CORES];
    stretch stretches[1 << INDEX_BITS];
    copy copies[];
};

tg_caches *tg_caches_new(int count, double capacity) {
    tg_caches *caches = tg_zeroed(1, sizeof *caches + ((size_t)count << INDEX_BITS) * sizeof(copy));
    if (caches) caches->count = count, caches->capacity = capacity;
    return caches;
}

/* Brings the stretch into the cache, and returns whether it was there already. */
static bool touch(tg_caches *self, int cache, stretch wanted, double bytes, bool writes) {
    uint64_t index =
        ((uintptr_t)wanted.buffer + (uint64_t)wanted.number * STRETCH) * 0x9e3779b97f4a7c15 >>
        (64 - INDEX_BITS);
    stretch *known = &self->stretches[index];
    if (known->buffer != wanted.buffer || known->number != wanted.number)
        *known = (stretch){wanted.buffer, wanted.number, ++self->versions};
    copy *own = &self->copies[((uint64_t)cache << INDEX_BITS) + index];
    bool is_cached =
        own->version == known->version && self->bytes_in[cache] - own->arrived < self->capacity;
    if (!is_cached) self->bytes_in[cache] += bytes;
    if (writes) known->version = ++self->versions;
    *own = (copy){known->version, self->bytes_in[cache]};
    return is_cached;
}

/* From the operand's first byte to its last. */
static int64_t span_of(const tg_view *view) {
    int64_t elements = 1;
    for (int d = 0; d < view->rank; d++) elements += (view->dims[d] - 1) * llabs(view->strides[d]);
    return elements * (int64_t)tg_dtype_size(view->dtype);
}

static int largest_input(const tg_plan_call *call) {
    int largest = 0;
    for (int i = 1; i < call->input_count; i++)
        if (tg_operand_bytes(call, i) > tg_operand_bytes(call, largest)) largest = i;
    return largest;
}

double tg_cold_bytes(tg_caches *caches, int cache, const tg_plan_call *call, double skipped_bytes,
                     const void *const *buffers) {
    double cold = 0;
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_plan_operand *operand = &call->operands[k];
        double bytes = tg_operand_bytes(call, k);
        if (skipped_bytes > 0 && k == largest_input(call)) bytes -= skipped_bytes;
        if (bytes <= 0 || operand->access == TG_NO_DATA) continue;
        int64_t first = operand->offset / STRETCH;
        int64_t last = (operand->offset + span_of(&operand->view) - 1) / STRETCH;
        double each = bytes / (double)(last - first + 1);
        for (int64_t s = first; s <= last; s++)
            if (!touch(caches, cache, (stretch){buffers[k], s, 0}, fmin(each, STRETCH),
                       k >= call->input_count))
                cold += each;
    }
    return cold;
}
