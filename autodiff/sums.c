/* Sums the terms of one value's gradient. The gradients of slices (patches) are set aside until the
 * end, so that those which do not overlap, as for q, k and v, are joined as a view. Otherwise each
 * would be padded with zeros to the whole shape and added. */
#include "autodiff/sums.h"

#include "ops/insertable.h"

#include <stdlib.h>

/* Fusion offers a sum to the maker of its first operand first, so the newer term takes in the
 * older. Under an adapter that is the layer's large product, whose arithmetic hides the further
 * read. */
void tg_sum_add(tg_gradient_sum *sum, tg_tensor *gradient) {
    sum->total = sum->total ? tg_insertable.add(gradient, sum->total) : gradient;
}

void tg_sum_add_patch(tg_gradient_sum *sum, tg_shape shape, tg_patch patch) {
    sum->shape = shape;
    if (tg_check(patch.values) == TG_OK) (void)TG_PUSH(sum->patches, patch);
}

static int by_place(const void *a, const void *b) {
    const tg_patch *first = a;
    const tg_patch *second = b;
    if (first->axis != second->axis) return first->axis - second->axis;
    return (first->start > second->start) - (first->start < second->start);
}

static bool can_follow(const tg_patch *earlier, const tg_patch *later) {
    return earlier->axis == later->axis &&
           earlier->start + tg_dim(earlier->values, earlier->axis) <= later->start;
}

tg_tensor *tg_sum_finish(tg_gradient_sum *sum) {
    tg_patch *patches = sum->patches.items;
    size_t count = sum->patches.count;
    if (count > 1) qsort(patches, count, sizeof *patches, by_place);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && can_follow(&patches[end - 1], &patches[end])) end++;
        tg_sum_add(sum, tg_insertable.join(sum->shape, &patches[first], end - first));
    }
    sum->patches.count = 0;
    return sum->total;
}

void tg_sum_free(tg_gradient_sum *sum) {
    free(sum->patches.items);
}
