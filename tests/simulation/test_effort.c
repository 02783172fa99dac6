/* The simulator prices an op that it has never heard of by its descriptor alone. The GPU here has a
 * different round rate for each kind of work, so a launch's time tells what it was taken for. */
#include "simulation/effort.h"
#include "tests/support/suite.h"

#define FLOPS 1.2e9

static const tg_processor gpu = {.kind = TG_DEVICE_CUDA,
                                 .count = 1,
                                 .vector_rate = 1e9,
                                 .product_rate = 2e9,
                                 .bf16_product_rate = 3e9,
                                 .attention_rate = 4e9,
                                 .memory_rate = 1e12};

/* `work` is what the planner has read from the op's axis rule. */
static double seconds_of(const tg_op *op, tg_work work) {
    tg_plan_operand result = {.view = {.dtype = TG_F32}};
    tg_plan_call call = {
        .op = op, .output_count = 1, .operands = &result, .work = work, .flops = FLOPS};
    tg_account account;
    tg_account_of(&call, &(tg_device){.kind = TG_DEVICE_CUDA}, false, &account);
    assert_int_equal(account.count, 1);
    return tg_launch_time(&gpu, account.launches, false);
}

TEST(an_op_without_an_account_is_a_plain_product_or_vector_work) {
    const char *names[] = {"triangular_solve", "attention", "matmul"};
    for (size_t n = 0; n < COUNT(names); n++) {
        tg_op op = {.name = names[n]};
        assert_float_equal(seconds_of(&op, TG_VECTOR_WORK), 1.2, 1e-6);
        assert_float_equal(seconds_of(&op, TG_PRODUCT), 0.6, 1e-6);
        assert_float_equal(seconds_of(&op, TG_BF16_PRODUCT), 0.4, 1e-6);
    }
}

static void account_as_attention(const tg_call *call, tg_device_kind kind, tg_account *account) {
    (void)call, (void)kind;
    tg_account_add(account, (tg_launch_account){.name = "fused",
                                                .work = TG_BF16_PRODUCT,
                                                .is_attention = true,
                                                .flops = FLOPS});
}

TEST(only_an_account_that_says_so_gets_the_rate_of_attention) {
    tg_op op = {.name = "triangular_solve", .account = account_as_attention};
    assert_float_equal(seconds_of(&op, TG_BF16_PRODUCT), 0.3, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_op_without_an_account_is_a_plain_product_or_vector_work),
        cmocka_unit_test(only_an_account_that_says_so_gets_the_rate_of_attention)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
