/* The ways of computing that only a real card can confirm. Each has a plain path beside it, and is
 * compared with that on a small input when the workers start (ops/self_test.h). One that differs,
 * or that lacks a library, is refused, and kernels and accounts then follow the plain path. */
#ifndef TG_OPS_FAST_PATHS_H
#define TG_OPS_FAST_PATHS_H

#include "runtime/ir/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TG_COMPILED_CHAINS,
    TG_PRODUCT_EPILOGUES,
    TG_TENSOR_CORE_ATTENTION,
    TG_CUDNN_ATTENTION,
    TG_CUDNN_ATTENTION_GRADIENT,
    TG_FAST_PATH_COUNT
} tg_fast_path;

static inline bool tg_may_take(const tg_call *call, tg_fast_path path) {
    return !(call->refused_paths >> path & 1);
}

/* A kernel calls this whenever it has taken a fast path. A kernel may decline a path silently, so
 * without the count a test could compare the plain path with itself and pass. */
void tg_note_taken(tg_fast_path path);

/* The count over all the workers of this process. */
int64_t tg_times_taken(tg_fast_path path);

#ifdef __cplusplus
}
#endif

#endif
