/* The median that the benchmarks in C report. */
#ifndef TG_BENCH_MEDIAN_H
#define TG_BENCH_MEDIAN_H

#include <stdlib.h>

static inline int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The count must be odd. The figures are sorted in place. */
static inline double median(double *figures, size_t count) {
    qsort(figures, count, sizeof *figures, ascending);
    return figures[count / 2];
}

#endif
