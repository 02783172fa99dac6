/* Some nodes are fused only for a GPU, but a policy with free placement may run them on a core. No
 * configuration can make it do so, and so their CPU kernels are called here by hand. */
#include "ops/elementwise/elementwise.h"
#include "tests/support/suite.h"

extern const tg_op tg_op_rms_norm;

/* The linker sends requests here, since there is no worker to serve them. */
// NOLINTBEGIN(bugprone-reserved-identifier)
void *__wrap_tg_call_workspace(const tg_call *call, int64_t bytes);
void *__wrap_tg_call_workspace(__attribute__((unused)) const tg_call *call, int64_t bytes) {
    static float room[1024];
    assert_true(bytes <= (int64_t)sizeof room);
    return room;
}
// NOLINTEND(bugprone-reserved-identifier)

enum { COUNT_OF_EACH = 4 };

/* Two rows of two, in `room`. */
static tg_view matrix(double *room, tg_dtype dtype, const double *values) {
    static const int64_t dims[] = {2, 2}, strides[] = {2, 1}, origin[] = {0, 0};
    for (int i = 0; i < COUNT_OF_EACH; i++) tg_store_double(room, dtype, i, values[i]);
    return (tg_view){room, dtype, 2, dims, strides, origin, dims};
}

static void assert_holds(tg_view view, const double *values) {
    for (int i = 0; i < COUNT_OF_EACH; i++)
        assert_true(tg_load_double(view.data, view.dtype, i) == values[i]);
}

/* In both tests each result takes an input's memory. */
static void run_in_place(const tg_op *op, const void *attrs, tg_dtype dtype, const double *first,
                         const double *second) {
    double rooms[2][COUNT_OF_EACH];
    tg_view a = matrix(rooms[0], dtype, (double[]){1, 5, -3, 2});
    tg_view b = matrix(rooms[1], dtype, (double[]){3, -1, 1, 0});
    assert_true(op->cpu[TG_ISA_BASELINE](&(tg_call){.attrs = attrs,
                                                    .args = &(tg_arg){.number = 0},
                                                    .input_count = 2,
                                                    .output_count = 2,
                                                    .inputs = {a, b},
                                                    .outputs = {a, b}}));
    assert_holds(a, first);
    assert_holds(b, second);
}

static const tg_dtype types[] = {TG_F32, TG_F64, TG_BF16, TG_F16};

TEST(a_norm_of_a_sum) {
    for (size_t t = 0; t < COUNT(types); t++)
        run_in_place(&tg_op_rms_norm, NULL, types[t], (double[]){1, 1, -1, 1},
                     (double[]){4, 4, -2, 2});
}

TEST(a_chain_with_two_results) {
    for (size_t t = 0; t < COUNT(types); t++) {
        tg_program program = {.length = 4,
                              .instructions = {{TG_CODE_LOAD, types[t], {0}},
                                               {TG_CODE_LOAD, types[t], {1}},
                                               {TG_CODE_SUB, types[t], {0, 1}},
                                               {TG_CODE_MUL, types[t], {0, 1}}},
                              .further_results = {2}};
        run_in_place(&tg_op_elementwise, &program, types[t], (double[]){3, -5, -3, 0},
                     (double[]){-2, 6, -4, 2});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_norm_of_a_sum),
                                       cmocka_unit_test(a_chain_with_two_results)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
