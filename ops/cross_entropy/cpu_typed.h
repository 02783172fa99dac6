static real TYPED(largest)(const real *x, int64_t count) {
    real largest = -INFINITY;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* Summed in short runs, so that rounding errors do not grow with the count of classes. */
static double TYPED(sum)(const real *x, int64_t count) {
    double total = 0;
    for (int64_t start = 0; start < count; start += TG_BLOCK) {
        int64_t end = tg_min64(start + TG_BLOCK, count);
        real run = 0;
#pragma omp simd reduction(+ : run)
        for (int64_t i = start; i < end; i++) run += x[i];
        total += run;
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
    double target = x[label];
    /* Not multiplied by 0, since a masked class has the logit -inf. */
    if (smoothing > 0)
        target = (1 - smoothing) * target + smoothing * TYPED(sum)(x, classes) / (double)classes;
    return log(total) + (shift - target);
}

static void TYPED(row_gradient)(void *dlogits, const void *logits, int64_t classes, int64_t label,
                                double smoothing, double upstream) {
    real *dx = dlogits;
    real scale = (real)(upstream /
                        TYPED(exponentiate)(dx, logits, TYPED(largest)(logits, classes), classes));
    real spread = (real)(upstream * smoothing / (double)classes);
    for (int64_t i = 0; i < classes; i++) dx[i] = dx[i] * scale - spread;
    dx[label] -= (real)(upstream * (1 - smoothing));
}
