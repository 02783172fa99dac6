/* How tensors are printed, and how their graphs are drawn. */
#include "tests/support/core_groups.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define assert_text(tensor, expected) assert_string_equal(tg_format(tensor, NULL), expected)

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; *text; text++) count += strncmp(text, part, strlen(part)) == 0;
    return count;
}

static tg_tensor *counting(tg_shape shape) {
    return tg_reshape(tg_arange(0, (double)shape_count(shape), 1, TG_I32), shape);
}

TEST(values_nest_by_rank) {
    assert_text(tg_scalar(2.5, TG_F64), "f64 [] 2.5");
    assert_text(VECTOR(1.1, -20, 3e9), "f32 [3] [1.1, -20, 3e+09]");
    assert_text(MATRIX(2, 2, 1, -2.5, 3, 4), "f32 [2, 2]\n[[   1, -2.5],\n [   3,    4]]");
    assert_text(counting(TG_SHAPE(2, 2, 1)), "i32 [2, 2, 1]\n[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    assert_text(tg_zeros(TG_SHAPE(2, 0), TG_U8), "u8 [2, 0] []");
}

TEST(each_type_shows_its_own_values) {
    assert_text(VECTOR_OF(TG_BOOL, 0, 1), "bool [2] [false, true]");
    assert_text(VECTOR_OF(TG_BF16, 0.1), "bf16 [1] [0.100098]");
    assert_text(VECTOR_OF(TG_F16, -INFINITY, -NAN), "f16 [2] [-inf, nan]");
    assert_text(tg_from_array((int64_t[]){INT64_MIN + 1}, 1, TG_SCALAR, TG_I64),
                "i64 [] -9223372036854775807");
    tg_print_options options = tg_print_defaults();
    options.digits = 17;
    assert_string_equal(tg_format(tg_scalar(-0x1p-1022, TG_F64), &options),
                        "f64 [] -2.2250738585072014e-308");
}

TEST(long_axes_are_elided) {
    assert_text(counting(TG_SHAPE(1001)), "i32 [1001] [0, 1, 2, ..., 998, 999, 1000]");
    assert_int_equal(occurrences(tg_format(counting(TG_SHAPE(1000)), NULL), ","), 999);
    tg_print_options options = tg_print_defaults();
    options.threshold = 0;
    options.edge = 1;
    assert_string_equal(tg_format(counting(TG_SHAPE(5, 7)), &options),
                        "i32 [5, 7]\n[[ 0, ...,  6],\n ...,\n [28, ..., 34]]");
    assert_string_equal(tg_format(counting(TG_SHAPE(3, 1, 2)), &options),
                        "i32 [3, 1, 2]\n[[[0, 1]],\n\n ...,\n\n [[4, 5]]]");
}

TEST(print_writes_a_line_or_says_why_not) {
    char line[32] = "";
    FILE *stream = fmemopen(line, sizeof line, "w");
    assert_ok(tg_print(stream, VECTOR(1, 2)));
    assert_raises(tg_print(stream, NULL), TG_ERROR_ARGUMENT, "NULL");
    fclose(stream);
    assert_string_equal(line, "f32 [2] [1, 2]\n");

    stream = fmemopen(line, sizeof line, "r");
    assert_raises(tg_print(stream, VECTOR(1)), TG_ERROR_IO, "print");
    fclose(stream);
    assert_raises(tg_print(NULL, VECTOR(1)), TG_ERROR_ARGUMENT, "stream");
    assert_raises(assert_text(tg_cross_entropy(MATRIX(1, 2, 0, 0), VECTOR_OF(TG_I64, 2)), ""),
                  TG_ERROR_DATA, "label");
    tg_print_options options = tg_print_defaults();
    options.digits = 18;
    assert_raises(tg_format(VECTOR(1), &options), TG_ERROR_ARGUMENT, "18");
}

TEST(a_shared_node_is_drawn_once) {
    tg_tensor *sum = tg_add(VECTOR(1, 2), VECTOR(3));
    tg_tensor *y = tg_mul(tg_exp(sum), sum);
    int64_t tasks = tg_count(TG_COUNT_TASKS_SUBMITTED);
    assert_string_equal(tg_format_tree(y), "%4 mul f32 [2]\n"
                                           "|- %3 exp f32 [2]\n"
                                           "|  `- %2 add f32 [2]\n"
                                           "|     |- %0 stored f32 [2]\n"
                                           "|     `- %1 stored f32 [1]\n"
                                           "`- %2 add f32 [2] (shared)");
    const char *dot = tg_format_dot((tg_tensor *[]){y, sum}, 2);
    assert_int_equal(occurrences(dot, "label="), 5);
    assert_int_equal(occurrences(dot, "v2 -> "), 2);
    assert_int_equal(occurrences(dot, "peripheries"), 2);
    assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED), tasks);

    assert_ok(tg_realize(y));
    assert_string_equal(tg_format_tree(y), "%0 stored f32 [2]");
    assert_raises(tg_format_tree(NULL), TG_ERROR_ARGUMENT, "format_tree");
    assert_raises(tg_format_dot(NULL, 1), TG_ERROR_ARGUMENT, "format_dot");
}

TEST(a_deep_graph_gives_text_of_linear_size) {
    enum { DEPTH = 20000, LONGEST_LINE = 128 };
    tg_tensor *x = VECTOR(1);
    for (int i = 0; i < DEPTH; i++) x = tg_mul(x, x);
    const char *tree = tg_format_tree(x);
    assert_int_equal(occurrences(tree, "(shared)"), DEPTH);
    assert_in_range(strlen(tree), DEPTH, 3 * DEPTH * LONGEST_LINE);
    assert_int_equal(occurrences(tg_format_dot(&x, 1), "->"), 2 * DEPTH);
}

static const struct CMUnitTest tests[] = {
    LISTED(values_nest_by_rank),         LISTED(each_type_shows_its_own_values),
    LISTED(long_axes_are_elided),        LISTED(print_writes_a_line_or_says_why_not),
    LISTED(a_shared_node_is_drawn_once), LISTED(a_deep_graph_gives_text_of_linear_size),
};
GROUP(printing, tests);
