/* Short ways to write small tensors, and assertions on their values and on errors. */
#ifndef TG_TESTS_SUPPORT_CHECKS_H
#define TG_TESTS_SUPPORT_CHECKS_H

#include "tests/support/suite.h"

#define NUMBERS(...)                                                                               \
    numbers((const double[]){__VA_ARGS__}, (int64_t)COUNT(((const double[]){__VA_ARGS__})))
array numbers(const double *values, int64_t count);

/* Tensors that hold their values from the start; f32 unless a type is given. */
#define VECTOR(...) VECTOR_OF(TG_F32, __VA_ARGS__)
#define VECTOR_OF(dtype, ...) tensor_from(NUMBERS(__VA_ARGS__), dtype)
#define MATRIX(rows, columns, ...) shaped(TG_SHAPE(rows, columns), NUMBERS(__VA_ARGS__))
tg_tensor *shaped(tg_shape shape, array values);

/* Makes the tensor a leaf of the test's tape. */
tg_tensor *watched(tg_tensor *tensor);
tg_tensor *gradient_of(tg_tensor *loss, tg_tensor *leaf);

#define assert_ok(call) check_status(call, TG_OK, __FILE__, __LINE__)
#define assert_status(call, expected) check_status(call, expected, __FILE__, __LINE__)
void check_status(tg_status actual, tg_status expected, const char *file, int line);

#define assert_shape(tensor, ...) check_shape(tensor, TG_SHAPE(__VA_ARGS__), __FILE__, __LINE__)
void check_shape(tg_tensor *tensor, tg_shape expected, const char *file, int line);

/* These compare in row-major order, whatever the shape. */
#define assert_values(tensor, ...) assert_near(tensor, 0, __VA_ARGS__)
#define assert_near(tensor, tolerance, ...) assert_array(tensor, NUMBERS(__VA_ARGS__), tolerance)
#define assert_array(tensor, expected, tolerance)                                                  \
    check_values(tensor, expected, tolerance, __FILE__, __LINE__)
#define assert_all(tensor, value, tolerance) check_all(tensor, value, tolerance, __FILE__, __LINE__)
void check_values(tg_tensor *tensor, array expected, double tolerance, const char *file, int line);
void check_all(tg_tensor *tensor, double value, double tolerance, const char *file, int line);

/* Runs `call` in a scope of its own, which must end with `status` and a message that has each of
 * the given words. */
#define assert_raises(call, status, ...)                                                           \
    do {                                                                                           \
        tg_scope raising = tg_scope_begin();                                                       \
        (void)(call);                                                                              \
        check_raised(tg_scope_end(raising), status, (const char *[]){__VA_ARGS__, NULL}, __FILE__, \
                     __LINE__);                                                                    \
    } while (0)
void check_raised(tg_status actual, tg_status expected, const char *const *words, const char *file,
                  int line);

#endif
