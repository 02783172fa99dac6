/* The loss and the gradient of one row of logits, which cpu.c includes once for each `real`. */
static real TYPED(largest)(const real *x, int64_t count) {
    real largest = -INFINITY;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* Short subtotals are added up in a double, so that rounding errors do not grow with the count of
 * classes. */
static double TYPED(sum)(const real *x, int64_t count) {
    double total = 0;
    for (int64_t start = 0; start < count; start += TG_BLOCK) {
        int64_t end = tg_min64(start + TG_BLOCK, count);
        real subtotal = 0;
#pragma omp simd reduction(+ : subtotal)
        for (int64_t i = start; i < end; i++) subtotal += x[i];
        total += subtotal;
    }
    return total;
}

static double TYPED(exponentiate)(real *out, const real *x, real shift, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) out[i] = real_exp(x[i] - shift);
    return TYPED(sum)(out, count);
}

static double TYPED(row_loss)(const void *logits, int64_t classes, int64_t label,
                              double smoothing) {
    const real *x = logits;
    real shift = TYPED(largest)(x, classes);
    double total = 0;
    for (int64_t start = 0; start < classes; start += TG_BLOCK) {
        real terms[TG_BLOCK];
        total += TYPED(exponentiate)(terms, x + start, shift, tg_min64(TG_BLOCK, classes - start));
    }
    return tg_row_loss(shift, total, x[label], smoothing > 0 ? TYPED(sum)(x, classes) : 0, classes,
                       smoothing);
}

/* Returns the row's loss too. `dlogits` may be the logits' own memory. */
static double TYPED(row_gradient)(void *dlogits, const void *logits, int64_t classes, int64_t label,
                                  double smoothing, double upstream) {
    const real *x = logits;
    real *dx = dlogits;
    real shift = TYPED(largest)(x, classes);
    real at_label = x[label];
    double sum = smoothing > 0 ? TYPED(sum)(x, classes) : 0;
    double total = TYPED(exponentiate)(dx, x, shift, classes);
    tg_row_slopes slopes = tg_slopes_of_row(total, classes, smoothing, upstream);
    for (int64_t i = 0; i < classes; i++) dx[i] = dx[i] * (real)slopes.scale - (real)slopes.spread;
    dx[label] -= (real)slopes.pull;
    return tg_row_loss(shift, total, at_label, sum, classes, smoothing);
}

/* The row's loss under a soft cap, and its gradient unless `dlogits` is NULL. The capped logits
 * wait in the gradient's place, which may be the logits' own memory. */
static double TYPED(capped_row)(void *dlogits, const void *logits, int64_t classes, int64_t label,
                                double smoothing, double soft_cap, double upstream) {
    const real *x = logits;
    real *dx = dlogits;
    real cap = (real)soft_cap, inverse = 1 / cap;
    real shift = cap * real_tanh(TYPED(largest)(x, classes) * inverse);
    double total = 0, sum = 0, at_label = 0;
    for (int64_t start = 0; start < classes; start += TG_BLOCK) {
        int64_t count = tg_min64(TG_BLOCK, classes - start);
        real terms[TG_BLOCK], *capped = dx ? dx + start : terms;
#pragma omp simd
        for (int64_t i = 0; i < count; i++) capped[i] = cap * real_tanh(x[start + i] * inverse);
        if (label >= start && label < start + count) at_label = capped[label - start];
        if (smoothing > 0) sum += TYPED(sum)(capped, count);
        total += TYPED(exponentiate)(terms, capped, shift, count);
    }
    if (dx) {
        tg_row_slopes slopes = tg_slopes_of_row(total, classes, smoothing, upstream);
        real scale = (real)slopes.scale, spread = (real)slopes.spread;
#pragma omp simd
        for (int64_t i = 0; i < classes; i++) {
            real ratio = dx[i] * inverse;
            dx[i] = (real_exp(dx[i] - shift) * scale - spread) * (1 - ratio * ratio);
        }
        real ratio = (real)at_label * inverse;
        dx[label] -= (real)slopes.pull * (1 - ratio * ratio);
    }
    return tg_row_loss(shift, total, at_label, sum, classes, smoothing);
}
