/* Each target accepts its seeds. A seed that a parser has come to refuse would lead the fuzzer
 * nowhere, and nobody would notice. */
#include "tests/fuzz/target.h"
#include "tests/support/files.h"

static const fuzz_target *target;
static int seed_count;

void add_seed(tg_bytes seed) {
    if (run_input(target, seed) != TG_OK)
        fail_msg("seed %d of %s: %s", seed_count, target->name, tg_error_message());
    seed_count++;
}

static void every_target_accepts_its_seeds(void **state) {
    (void)state;
    for (size_t i = 0; fuzz_targets[i]; i++) {
        target = fuzz_targets[i];
        seed_count = 0;
        target->start();
        assert_int_equal(tg_error(), TG_OK);
        assert_true(seed_count > 0);
        tg_shutdown();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_target_accepts_its_seeds)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
