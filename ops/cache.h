/* What a worker has prepared for a problem that it will meet again, such as a library's descriptors
 * and its choice of algorithm. */
#ifndef TG_OPS_CACHE_H
#define TG_OPS_CACHE_H

#include "runtime/ir/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One kind of cached value, such as cuBLASLt's products. `open` and `prepare` fill in zeroed
 * memory, or report a failure. `close` and `release` are called on that memory even after a
 * failure, so they must cope with a half-filled one. */
typedef struct {
    /* What a worker's values of this kind share, such as the library's handle. */
    size_t shared_size;
    bool (*open)(const tg_call *call, void *shared);
    void (*close)(void *shared);

    size_t key_size; /* keys are compared by their bytes, so they must have no padding */
    size_t value_size;
    bool (*prepare)(const tg_call *call, void *shared, const void *key, void *value);
    void (*release)(void *value);
} tg_cache_kind;

/* The calling worker's value for the key, valid until its next call here. NULL after a failure. */
void *tg_call_cached(const tg_call *call, const tg_cache_kind *kind, const void *key);

#ifdef __cplusplus
}
#endif

#endif
