/* `x` is one image, and the others are one pixel of the pooled one. */

static void TYPED(pool_pixel)(const pixel *p, void *image, void *pooled,
                              int32_t *restrict winners) {
    const real *restrict x = image;
    real *restrict y = pooled;
    int32_t first = p->rows.first * p->window_width + p->columns.first;
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            const real *restrict candidates = x + offset_of(p, r, c);
            int32_t place = r * p->window_width + c;
            if (place == first) {
                for (int64_t i = 0; i < p->channels; i++) {
                    y[i] = candidates[i];
                    winners[i] = place;
                }
                continue;
            }
            for (int64_t i = 0; i < p->channels; i++) {
                int32_t wins = TG_POOL_WINS(candidates[i], y[i]);
                winners[i] = wins ? place : winners[i];
                y[i] = wins ? candidates[i] : y[i];
            }
        }
    }
}

static void TYPED(unpool_pixel)(const pixel *p, void *image, void *pooled,
                                int32_t *restrict winners) {
    const real *restrict dy = pooled;
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            real *restrict dx = (real *)image + offset_of(p, r, c);
            int32_t place = r * p->window_width + c;
            for (int64_t i = 0; i < p->channels; i++) {
                real gradient = dy[i];
                dx[i] += winners[i] == place ? gradient : 0;
            }
        }
    }
}

static void TYPED(average_pixel)(const pixel *p, void *image, void *pooled,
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

static void TYPED(spread_pixel)(const pixel *p, void *image, void *pooled,
                                __attribute__((unused)) int32_t *winners) {
    const real *restrict dy = pooled;
    real share = 1 / (real)p->window_area;
    for (int32_t r = p->rows.first; r < p->rows.end; r++) {
        for (int32_t c = p->columns.first; c < p->columns.end; c++) {
            real *restrict dx = (real *)image + offset_of(p, r, c);
            for (int64_t i = 0; i < p->channels; i++) dx[i] += dy[i] * share;
        }
    }
}
