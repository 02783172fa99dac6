/* What the targets of the three formats of arrays check alike. */
#ifndef TG_TESTS_FUZZ_ARRAYS_H
#define TG_TESTS_FUZZ_ARRAYS_H

#include "io/tensor_formats.h"
#include "tests/fuzz/target.h"

/* Reads every element, which shows any that is misaligned or out of bounds. */
static inline void check_array(const tg_array *array) {
    REQUIRE(tg_element_count(array->shape) == (int64_t)array->count);
    for (size_t i = 0; i < array->count; i++) {
        double element = tg_array_element(array, i);
        REQUIRE(array->dtype != TG_BOOL || element == 0 || element == 1);
    }
}

static inline bool are_same_arrays(const tg_array *a, const tg_array *b) {
    return a->dtype == b->dtype && tg_shape_equal(a->shape, b->shape) &&
           memcmp(a->data, b->data, a->count * tg_dtype_size(a->dtype)) == 0;
}

#endif
