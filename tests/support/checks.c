#include "tests/support/checks.h"

#include <inttypes.h>
#include <string.h>

array numbers(const double *values, int64_t count) {
    array result = array_zeros(TG_SHAPE(count));
    memcpy(result.data, values, (size_t)count * sizeof(double));
    return result;
}

tg_tensor *shaped(tg_shape shape, array values) {
    assert_int_equal(shape_count(shape), values.count);
    values.shape = shape;
    return tensor_from(values, TG_F32);
}

tg_tensor *watched(tg_tensor *tensor) {
    return tg_tape_watch(test_tape, tensor);
}

tg_tensor *gradient_of(tg_tensor *loss, tg_tensor *leaf) {
    return tg_gradient(tg_backward(test_tape, loss), leaf);
}

void check_status(tg_status actual, tg_status expected, const char *file, int line) {
    if (actual == expected) return;
    print_error("status %d instead of %d: %s\n", actual, expected,
                actual == TG_OK ? "no error" : tg_error_message());
    _fail(file, line);
}

void check_shape(tg_tensor *tensor, tg_shape expected, const char *file, int line) {
    check_status(tg_check(tensor), TG_OK, file, line);
    _assert_string_equal(tg_format_shape(tg_shape_of(tensor)).text, tg_format_shape(expected).text,
                         file, line);
}

void check_values(tg_tensor *tensor, array expected, double tolerance, const char *file, int line) {
    array actual = array_from(tensor);
    check_status(tg_error(), TG_OK, file, line);
    _assert_int_equal((uint64_t)actual.count, (uint64_t)expected.count, file, line);
    for (int64_t i = 0; i < actual.count; i++) {
        if (is_close(actual.data[i], expected.data[i], tolerance)) continue;
        print_error("element %" PRId64 " is %.17g instead of %.17g\n", i, actual.data[i],
                    expected.data[i]);
        _fail(file, line);
    }
}

void check_all(tg_tensor *tensor, double value, double tolerance, const char *file, int line) {
    check_values(tensor, array_full(tg_shape_of(tensor), value), tolerance, file, line);
}

void check_raised(tg_status actual, tg_status expected, const char *const *words, const char *file,
                  int line) {
    check_status(actual, expected, file, line);
    for (; *words; words++) {
        if (strstr(tg_error_message(), *words)) continue;
        print_error("\"%s\" does not mention \"%s\"\n", tg_error_message(), *words);
        _fail(file, line);
    }
}
