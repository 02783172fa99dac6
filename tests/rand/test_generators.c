/* Generators: a value depends on the seed, the call's number and the element's index alone. The op
 * harness holds the values themselves to a Philox of its own. */
#include "rand/distributions.h"
#include "tests/support/array_ops.h"
#include "tests/support/core_groups.h"

static tg_tensor *uniforms(tg_generator *generator) {
    return tg_uniform(generator, TG_SHAPE(5, 7), 0, 1, TG_F32);
}

static void assert_different(array a, array b) {
    assert_memory_not_equal(a.data, b.data, (size_t)a.count * sizeof(double));
}

TEST(seeding_again_repeats_the_values) {
    tg_seed(5);
    array first = array_from(uniforms(NULL)), second = array_from(uniforms(NULL));
    assert_different(first, second);
    tg_seed(5 + (UINT64_C(1) << 32));
    assert_different(array_from(uniforms(NULL)), first);
    tg_seed(5);
    assert_array(uniforms(NULL), first, 0);
    assert_array(uniforms(NULL), second, 0);
}

TEST(the_order_of_evaluation_does_not_matter) {
    tg_seed(5);
    array first = array_from(uniforms(NULL)), second = array_from(uniforms(NULL));
    tg_seed(5);
    tg_tensor *late = uniforms(NULL), *early = uniforms(NULL);
    tg_seed(6);
    assert_array(early, second, 0);
    assert_array(late, first, 0);
}

TEST(shape_views_and_fusion_do_not_matter) {
    tg_seed(5);
    array flat = array_from(tg_normal(NULL, TG_SHAPE(35), 0, 1, TG_F32));
    array matrix = array_reshape(flat, TG_SHAPE(5, 7));
    tg_seed(5);
    tg_tensor *x = tg_normal(NULL, TG_SHAPE(5, 7), 0, 1, TG_F32);
    assert_array(tg_neg(tg_neg(tg_transpose(x, 0, 1))), array_transpose(matrix, 0, 1), 0);
    assert_array(tg_slice(x, 1, 1, 7, 2), array_slice(matrix, 1, 1, 7, 2), 0);
    assert_all(tg_sub(x, x), 0, 0);
    assert_array(x, flat, 0);
}

TEST(a_generator_of_ones_own_leaves_the_shared_one_alone) {
    tg_seed(5);
    tg_generator *own = tg_generator_new(5);
    tg_tensor *from_own = uniforms(own);
    uniforms(own);
    assert_int_equal(tg_generator_get_state(own).calls, 2);
    tg_generator_free(own);
    assert_int_equal(tg_generator_get_state(NULL).calls, 0);
    assert_array(from_own, array_from(uniforms(NULL)), 0);
}

TEST(a_saved_state_repeats_what_follows) {
    tg_seed(5);
    tg_permutation(NULL, 4);
    tg_generator_state saved = tg_generator_get_state(NULL);
    assert_int_equal(saved.seed, 5);
    assert_int_equal(saved.calls, 1);
    array next = array_from(uniforms(NULL));
    tg_generator *restored = tg_generator_new(0);
    tg_generator_set_state(restored, saved);
    assert_array(uniforms(restored), next, 0);
    tg_generator_free(restored);
}

TEST(a_permutation_has_each_number_once) {
    static const int64_t counts[] = {0, 1, 2, 5, 64, 257};
    for (size_t i = 0; i < COUNT(counts); i++) {
        tg_tensor *permutation = tg_permutation(NULL, counts[i]);
        assert_int_equal(tg_dtype_of(permutation), TG_I64);
        assert_shape(permutation, counts[i]);
        array order = array_from(permutation), seen = array_zeros(order.shape);
        int64_t fixed_points = 0;
        for (int64_t j = 0; j < order.count; j++) {
            assert_true(order.data[j] >= 0 && order.data[j] < (double)order.count);
            assert_true(seen.data[(int64_t)order.data[j]]++ == 0);
            fixed_points += order.data[j] == (double)j;
        }
        assert_true(fixed_points < 10);
    }
}

TEST(a_permutation_does_not_depend_on_the_configuration) {
    tg_seed(5);
    array here = array_from(tg_permutation(NULL, 100));
    restart_with(*configuration_at(0));
    tg_seed(5);
    assert_array(tg_permutation(NULL, 100), here, 0);
}

TEST(odd_counts_of_normals_are_finite) {
    for (int count = 1; count <= 5; count += 2)
        assert_all(tg_is_finite(tg_normal(NULL, TG_SHAPE(count), 0, 1, TG_F32)), 1, 0);
    assert_all(tg_normal(NULL, TG_SHAPE(5), 3, 0, TG_F32), 3, 0);
    assert_all(tg_is_finite(tg_normal(NULL, TG_SHAPE(99), 0, 6e4, TG_F16)), 1, 0);
}

/* The published answer of Philox4x32-10 for a counter and a key of zeros. */
TEST(seed_zero_gives_the_known_answer) {
    tg_seed(0);
    assert_values(tg_uniform(NULL, TG_SHAPE(4), 0, 0x1p24, TG_F32), 0x6627E8, 0xE169C5, 0xBC57AC,
                  0x9B00DB);
}

/* No seed within reach gives these words, so this calls what the kernels call. */
TEST(the_lowest_and_highest_words_give_values_in_range) {
    assert_true(tg_unit_f32(0) == 0 && tg_unit_f32(UINT32_MAX) < 1);
    assert_true(tg_unit_f64(0) == 0 && tg_unit_f64(UINT64_MAX) < 1);
    static const uint64_t ends[] = {0, UINT64_MAX};
    for (int i = 0; i < 4; i++) {
        float narrow[2];
        double wide[2];
        tg_normal_pair_f32((uint32_t)ends[i / 2], (uint32_t)ends[i % 2], &narrow[0], &narrow[1]);
        tg_normal_pair_f64(ends[i / 2], ends[i % 2], &wide[0], &wide[1]);
        assert_true(isfinite(narrow[0] + narrow[1]) && isfinite(wide[0] + wide[1]));
    }
}

static const struct CMUnitTest tests[] = {
    LISTED(seeding_again_repeats_the_values),
    LISTED(the_order_of_evaluation_does_not_matter),
    LISTED(shape_views_and_fusion_do_not_matter),
    LISTED(a_generator_of_ones_own_leaves_the_shared_one_alone),
    LISTED(a_saved_state_repeats_what_follows),
    LISTED(a_permutation_has_each_number_once),
    LISTED(a_permutation_does_not_depend_on_the_configuration),
    LISTED(odd_counts_of_normals_are_finite),
    LISTED(seed_zero_gives_the_known_answer),
    LISTED(the_lowest_and_highest_words_give_values_in_range),
};
GROUP(random, tests);
