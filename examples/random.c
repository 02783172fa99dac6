/* Random tensors, which repeat exactly under any tiling and on any number of workers. */
#include <tilegrad/tilegrad.h>

static void describe(const char *name, tg_tensor *sample) {
    printf("%s: mean %.1f, variance %.1f\n", name, tg_item(tg_mean(sample)),
           tg_item(tg_variance(sample)));
}

static void compare(const char *name, tg_tensor *a, tg_tensor *b) {
    printf("%s: %s\n", name, tg_item(tg_min(tg_equal(a, b))) == 1 ? "the same" : "different");
}

static void distributions(void) {
    tg_tensor *x = tg_uniform(NULL, TG_SHAPE(1000, 1000), 2, 8, TG_F32);
    describe("uniform", x);
    describe("normal", tg_normal_like(NULL, x, -1, 2, TG_F64));
    describe("dice", tg_random_integers(NULL, TG_SHAPE(1000000), 1, 7, TG_U8));

    tg_fill_bernoulli(NULL, x, 0.3);
    describe("bernoulli", x);
    tg_print(stdout, tg_bernoulli(NULL, TG_SHAPE(4), 1, TG_BOOL));
    tg_print(stdout, tg_sum(tg_permutation(NULL, 100)));
}

static void repeating(void) {
    tg_seed(42);
    tg_tensor *first = tg_normal(NULL, TG_SHAPE(8), 0, 1, TG_F32);
    compare("the next call", first, tg_normal_like(NULL, first, 0, 1, TG_F32));
    tg_seed(42);
    compare("after seeding again", first, tg_normal_like(NULL, first, 0, 1, TG_F32));

    tg_generator *own = tg_generator_new(7);
    tg_generator_state saved = tg_generator_get_state(own);
    tg_tensor *order = tg_permutation(own, 50);
    tg_generator_set_state(own, saved);
    compare("from a saved state", order, tg_permutation(own, 50));
    tg_generator_free(own);
}

int main(void) {
    tg_scope scope = tg_scope_begin();
    tg_init(NULL);
    distributions();
    repeating();
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
