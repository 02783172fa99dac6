/* One plan gives the same bits under any policy and any timing. */
#include "tests/support/classifier.h"
#include "tests/support/core_groups.h"
#include "tests/support/dice.h"

#include <stdatomic.h>
#include <unistd.h>

static atomic_uint_fast64_t kernels_started;

static void sometimes_delay(const char *op_name) {
    (void)op_name;
    dice die = {kernels_started++};
    if (roll(&die, 16) == 0) usleep((useconds_t)roll(&die, 200));
}

static uint64_t train_under(const char *scheduler, void (*before_kernel)(const char *)) {
    configuration changed = current_configuration();
    changed.scheduler = scheduler;
    changed.before_kernel = before_kernel;
    restart_with(changed);
    assert_string_equal(tg_info(TG_INFO_SCHEDULER), scheduler);

    classifier model = classifier_new(3);
    assert_ok(classifier_train(&model, 4));
    uint64_t fingerprint = classifier_fingerprint(&model);
    classifier_free(&model);
    assert_ok(tg_error());
    return fingerprint;
}

TEST(every_policy_gives_the_same_bits) {
    static const char *const schedulers[] = {"eager", "lws",    "dmdas",
                                             "dmdar", "pinned", "tilegrad"};
    uint64_t undisturbed = train_under("tilegrad", NULL);
    for (size_t i = 0; i < COUNT(schedulers); i++) {
        uint64_t before = kernels_started;
        assert_int_equal(train_under(schedulers[i], sometimes_delay), undisturbed);
        assert_true(kernels_started > before);
    }
}

static const struct CMUnitTest tests[] = {LISTED(every_policy_gives_the_same_bits)};
GROUP(schedulers, tests);
