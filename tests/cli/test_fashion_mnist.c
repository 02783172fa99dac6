/* `tilegrad train` with no flags reaches its accuracy on the real Fashion-MNIST. */
#include "io/file.h"
#include "tests/support/command.h"

static void the_default_run_reaches_its_accuracy(void **state) {
    (void)state;
    expect_success("train --out run");
    assert_contains((char *)command_output.data, "test accuracy: ");
    assert_close(last_metric("run", "step"), 5 * 469, 0);
    assert_close(last_metric("run", "val_samples"), 10000, 0);
    assert_true(last_metric("run", "val_accuracy") >= 0.855);
    expect_success("eval --model run/model --data fashion-mnist --json");
    assert_close(printed_number("accuracy"), last_metric("run", "val_accuracy"), 0);
    /* Training leaves the weights in tiles of its own, so the sums can differ in their order. */
    assert_close(printed_number("loss"), last_metric("run", "val_loss"), 1e-7);
}

int main(void) {
    if (!tg_is_folder("/usr/share/datasets/fashion-mnist")) return 77;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_default_run_reaches_its_accuracy)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
