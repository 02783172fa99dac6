/* Choosing the next token in generation, and the plans that generation reuses. */
#include <math.h>

#include "nn/models/sampling.h"
#include "tests/nn/models/reference.h"
#include "tests/support/files.h"

/* Evenly spaced draws stand in for random ones, so each token's share is exact to within one
 * draw. */
static void assert_shares(double temperature, int64_t top_k, const double expected[5]) {
    enum { DRAWS = 1000 };
    const float logits[5] = {100 + logf(2), 100 + logf(4), 100, -200, 100 + logf(3)};
    tg_sampling sampling = {.temperature = temperature, .top_k = top_k, .top_p = 1};
    float scratch[5];
    double shares[5] = {0};
    for (int i = 0; i < DRAWS; i++)
        shares[tg_sample_token(logits, 5, &sampling, (i + 0.5) / DRAWS, scratch)] += 1.0 / DRAWS;
    for (int token = 0; token < 5; token++)
        assert_close(shares[token], expected[token], 1.0 / DRAWS);
}

static void temperature_and_top_k_shape_the_choice(void **state) {
    (void)state;
    assert_shares(1, 0, (double[]){0.2, 0.4, 0.1, 0, 0.3});
    assert_shares(1, 99, (double[]){0.2, 0.4, 0.1, 0, 0.3});
    assert_shares(0.5, 0, (double[]){4 / 30.0, 16 / 30.0, 1 / 30.0, 0, 9 / 30.0});
    assert_shares(1, 3, (double[]){2 / 9.0, 4 / 9.0, 0, 0, 3 / 9.0});
    assert_shares(5, 1, (double[]){0, 1, 0, 0, 0});
    assert_shares(0, 0, (double[]){0, 1, 0, 0, 0});
    assert_shares(1e-300, 0, (double[]){0, 1, 0, 0, 0});
}

static bool note_plans(void *next, int32_t token) {
    (void)token;
    *(*(int64_t **)next)++ = tg_count(TG_COUNT_PLANS_BUILT);
    return true;
}

static void later_tokens_build_no_plans(void **state) {
    (void)state;
    enum { TOKENS = 16 };
    for (int which = 0; which < DESIGNS; which++) {
        write_text("config.json", designs[which].config);
        tg_model *model = tg_model_load("config.json", NULL);
        int64_t plans[TOKENS], *next = plans;
        tg_sampling sampling = tg_sampling_defaults();
        sampling.tokens = TOKENS;
        sampling.stops_at_end = false;
        tg_generate(model, (int32_t[]){1, 2, 3}, 3, &sampling, note_plans, &next);
        assert_ptr_equal(next, plans + TOKENS);
        /* Phi-3 reads its whole text again when that outgrows LongRoPE's short frequencies. */
        assert_int_equal(plans[TOKENS - 1], plans[1] + (designs[which].kind == PHI3_LAYER));
        tg_model_free(model);
    }
}

static void one_element_of_a_permutation_is_that_of_the_whole(void **state) {
    (void)state;
    enum { COUNT = 300 };
    const tg_generator_state start = {0x123456789, 0x100000003};
    int64_t whole[COUNT];
    tg_generator_set_state(NULL, start);
    tg_read(tg_permutation(NULL, COUNT), whole, COUNT, TG_I64);
    for (int i = 0; i < COUNT; i++) assert_int_equal(tg_permutation_at(start, COUNT, i), whole[i]);
    tg_permutation_at(start, COUNT, COUNT);
    assert_raised(TG_ERROR_ARGUMENT, "no element 300");
}

static void one_random_integer_is_that_of_the_whole(void **state) {
    (void)state;
    enum { COUNT = 301 };
    const tg_generator_state start = {0x123456789, 0x100000003};
    int64_t whole[COUNT];
    tg_generator_set_state(NULL, start);
    tg_read(tg_random_integers(NULL, TG_SHAPE(COUNT), -5, 1000, TG_I64), whole, COUNT, TG_I64);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(tg_random_integer_at(start, -5, 1000, i), whole[i]);
    tg_random_integer_at(start, 3, 3, 0);
    assert_raised(TG_ERROR_ARGUMENT, "[3, 3)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(temperature_and_top_k_shape_the_choice),
        SCOPED_TEST(later_tokens_build_no_plans),
        SCOPED_TEST(one_element_of_a_permutation_is_that_of_the_whole),
        SCOPED_TEST(one_random_integer_is_that_of_the_whole),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
