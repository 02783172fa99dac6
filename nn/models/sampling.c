#include "nn/models/sampling.h"

#include <math.h>
#include <stdlib.h>

/* Keeps a min-heap of the k largest so far, which most logits are too small to enter. */
static float kth_largest(const float *logits, int64_t count, int64_t k, float *heap) {
    for (int64_t i = 0; i < k; i++) heap[i] = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (logits[i] <= heap[0]) continue;
        int64_t at = 0;
        for (int64_t child = 1; child < k; at = child, child = 2 * child + 1) {
            child += child + 1 < k && heap[child + 1] < heap[child];
            if (heap[child] >= logits[i]) break;
            heap[at] = heap[child];
        }
        heap[at] = logits[i];
    }
    return heap[0];
}

static int compare_floats(const void *first, const void *second) {
    float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

static double weight_of(float logit, float best, const tg_sampling *sampling) {
    return exp(((double)logit - best) / sampling->temperature);
}

/* The least logit that top_p keeps, among those from `least` up. */
static float least_of_nucleus(const float *logits, int64_t count, float least,
                              const tg_sampling *sampling, float *sorted) {
    size_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (logits[i] >= least) sorted[kept++] = logits[i];
    qsort(sorted, kept, sizeof *sorted, compare_floats);
    float best = sorted[kept - 1];
    double total = 0, dropped = 0;
    for (size_t i = 0; i < kept; i++) total += weight_of(sorted[i], best, sampling);
    for (size_t i = 0; i < kept; i++) {
        dropped += weight_of(sorted[i], best, sampling);
        if (dropped > (1 - sampling->top_p) * total) return sorted[i];
    }
    return best;
}

int32_t tg_sample_token(const float *logits, int64_t count, const tg_sampling *sampling,
                        double draw, float *scratch) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++)
        if (logits[i] > logits[best]) best = i;
    if (sampling->temperature == 0) return best;

    bool is_limited = sampling->top_k > 0 && sampling->top_k < count;
    float least = is_limited ? kth_largest(logits, count, sampling->top_k, scratch) : -INFINITY;
    if (sampling->top_p < 1) least = least_of_nucleus(logits, count, least, sampling, scratch);
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        double weight = logits[i] < least ? 0 : weight_of(logits[i], logits[best], sampling);
        scratch[i] = weight < sampling->min_p ? 0 : (float)weight;
        total += scratch[i];
    }
    double left = draw * total;
    for (int32_t i = 0; i < count; i++) {
        left -= scratch[i];
        if (left < 0) return i;
    }
    return best;
}
