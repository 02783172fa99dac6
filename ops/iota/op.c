/* The descriptor of iota, and tg_arange and tg_eye, which are made from it. */
#include "ops/compose.h"
#include "ops/iota/iota.h"

#include <math.h>

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "->i");
}

const tg_op tg_op_iota = {
    .name = "iota",
    .axes = axes,
    .cpu = TG_CPU_KERNELS(iota),
    .cuda = TG_CUDA_KERNEL(iota),
};

static tg_tensor *iota(const char *name, int64_t count) {
    return tg_record(
        &(tg_request){.op = &tg_op_iota, .name = name, .outputs = {{TG_SHAPE(count), TG_I64}}},
        NULL);
}

tg_tensor *tg_arange(double start, double stop, double step, tg_dtype dtype) {
    double count = ceil((stop - start) / step);
    if (!isfinite(count) || !isfinite(step))
        return TG_FAIL(TG_ERROR_ARGUMENT, "arange: cannot go from %g to %g in steps of %g", start,
                       stop, step);
    tg_tensor *steps = iota("arange", (int64_t)fmin(fmax(count, 0), 0x1p62));
    if (start != 0 || step != 1)
        steps = tg_add_scalar(tg_mul_scalar(tg_cast(steps, TG_F64), step), start);
    return tg_as_dtype(steps, dtype);
}

tg_tensor *tg_eye(int64_t rows, int64_t columns, tg_dtype dtype) {
    if (!tg_check_type("eye", &(tg_type){TG_SHAPE(rows, columns), dtype})) return tg_error_tensor();
    return tg_cast(tg_equal(tg_unsqueeze(iota("eye", rows), 1), iota("eye", columns)), dtype);
}
