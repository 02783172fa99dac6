/* Pooling and its gradients for one window. cpu.c includes this once for each `real`. In each
 * function, `image` points to a whole image, and the other pointers to one pixel of the pooled
 * image. */

TG_INLINE void TYPED(pool_channels)(const pixel *p, const real *x, real *y, int32_t *winners,
                                    int64_t count) {
    real best[CHANNEL_BLOCK];
    int32_t places[CHANNEL_BLOCK];
    const real *first = x + offset_of(p, p->rows.first, p->columns.first);
    EACH_CHANNEL(best[i] = first[i]; places[i] = p->rows.first * p->window_width + p->columns.first)
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            const real *candidates = x + offset_of(p, r, c);
            __builtin_prefetch(candidates + p->ahead);
            int32_t place = r * p->window_width + c;
            EACH_CHANNEL(int32_t wins = TG_POOL_WINS(candidates[i], best[i]);
                         places[i] = wins ? place : places[i];
                         best[i] = wins ? candidates[i] : best[i])
        }
    }
    EACH_CHANNEL(y[i] = best[i]; winners[i] = places[i])
}

TG_INLINE void TYPED(pool_pixel)(const pixel *p, void *image, void *pooled, int32_t *winners){
    IN_CHANNEL_BLOCKS(TYPED(pool_channels), p, (real *)image, (real *)pooled, winners)}

TG_INLINE void TYPED(unpool_channels)(const pixel *p, real *dx, const real *dy,
                                      const int32_t *winners, int64_t count) {
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            real *to = dx + offset_of(p, r, c);
            __builtin_prefetch(to + p->ahead, 1);
            int32_t place = r * p->window_width + c;
            if (p->is_alone) {
                EACH_CHANNEL(real gradient = dy[i]; to[i] = winners[i] == place ? gradient : 0)
            } else {
                EACH_CHANNEL(real gradient = dy[i]; to[i] += winners[i] == place ? gradient : 0)
            }
        }
    }
}

TG_INLINE void TYPED(unpool_pixel)(const pixel *p, void *image, void *pooled, int32_t *winners){
    IN_CHANNEL_BLOCKS(TYPED(unpool_channels), p, (real *)image, (real *)pooled, winners)}

TG_INLINE void TYPED(average_pixel)(const pixel *p, void *image, void *pooled,
                                    __attribute__((unused)) int32_t *winners) {
    real *restrict y = memset(pooled, 0, (size_t)p->channels * sizeof(real));
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            const real *restrict x = (const real *)image + offset_of(p, r, c);
            for (int64_t i = 0; i < p->channels; i++) y[i] += x[i];
        }
    }
    real share = 1 / (real)p->window_area;
    for (int64_t i = 0; i < p->channels; i++) y[i] *= share;
}

TG_INLINE void TYPED(spread_pixel)(const pixel *p, void *image, void *pooled,
                                   __attribute__((unused)) int32_t *winners) {
    const real *restrict dy = pooled;
    real share = 1 / (real)p->window_area;
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            real *restrict dx = (real *)image + offset_of(p, r, c);
            for (int64_t i = 0; i < p->channels; i++)
                dx[i] = (p->is_alone ? 0 : dx[i]) + dy[i] * share;
        }
    }
}
