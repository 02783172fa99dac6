/* Arrays of doubles on the host, in which tests compute their expected values. Nothing here
 * computes with the library, so a fault in it cannot hide in both sides of a comparison. For one
 * thread only. */
#ifndef TG_TESTS_SUPPORT_ARRAY_H
#define TG_TESTS_SUPPORT_ARRAY_H

#include <tilegrad/tensor.h>

#define COUNT(list) (sizeof(list) / sizeof((list)[0]))

typedef struct {
    tg_shape shape;
    int64_t count;
    double *data;  /* row-major */
    int64_t terms; /* the length of the sum behind each element, or 0 */
} array;

/* Memory is handed out as from a stack: scratch_release frees all that came after the mark. */
void *scratch_zeros(size_t count, size_t size);
size_t scratch_mark(void);
void scratch_release(size_t mark);

array array_zeros(tg_shape shape);
array array_full(tg_shape shape, double value);
array array_copy(array source);

int64_t shape_count(tg_shape shape);

/* Steps to the next index in row-major order. Start from first_index. */
tg_shape first_index(tg_shape shape);
void next_index(tg_shape *index, tg_shape shape);

/* The element at `index`, which may belong to any shape that the array broadcasts to. */
double *array_at(array source, const tg_shape *index);

/* The nearest value of the type. Integers truncate and wrap around. */
double round_to(tg_dtype dtype, double value);
array array_rounded(array source, tg_dtype dtype);

/* The largest relative error of rounding to the type; 0 for integers. */
double unit_roundoff(tg_dtype dtype);

/* Whether `actual` is within `tolerance`, or is the same infinity, or both are NaN. */
bool is_close(double actual, double expected, double tolerance);

tg_tensor *tensor_from(array source, tg_dtype dtype);

/* Waits for the tensor. If the read fails, the scope has the error and every element is NaN. */
array array_from(tg_tensor *tensor);

#endif
