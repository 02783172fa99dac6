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
