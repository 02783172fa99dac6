/* x [..., N]  ->  its running totals along each row, from the first element or from the last. */
#ifndef TG_OPS_CUMULATIVE_SUM_CUMULATIVE_SUM_H
#define TG_OPS_CUMULATIVE_SUM_CUMULATIVE_SUM_H

#include "runtime/base/numeric.h"
#include "runtime/ir/kernel.h"

typedef struct {
    bool from_last;
} tg_cumulative_sum_attrs;

/* One call's tile, as plain numbers that can be passed to a GPU kernel. Both operands are dense. */
typedef struct {
    const void *x;
    void *totals;
    tg_dtype dtype;
    int64_t rows;
    int64_t length;
    bool from_last;
} tg_scan;

static inline tg_scan tg_scan_of(const tg_call *call) {
    const tg_view *x = &call->inputs[0];
    tg_scan scan = {x->data,
                    call->outputs[0].data,
                    x->dtype,
                    tg_product(x->dims, x->rank - 1),
                    x->dims[x->rank - 1],
                    ((const tg_cumulative_sum_attrs *)call->attrs)->from_last};
    return scan;
}

/* Floats are summed in f64, so that the total of a long row does not grow too large to register
 * further terms. Integers wrap around. */
TG_INLINE void tg_scan_row(tg_scan scan, int64_t row) {
    double real = 0;
    uint64_t whole = 0;
    for (int64_t i = 0; i < scan.length; i++) {
        int64_t at = row * scan.length + (scan.from_last ? scan.length - 1 - i : i);
        if (scan.dtype == TG_I64) {
            whole += ((const uint64_t *)scan.x)[at];
            ((uint64_t *)scan.totals)[at] = whole;
        } else {
            real += tg_load_double(scan.x, scan.dtype, at);
            tg_store_double(scan.totals, scan.dtype, at, real);
        }
    }
}

TG_DECLARE_KERNELS(cumulative_sum);

#endif
