/* What the command says when GPUs are missing or fail. Usage: test_cli_gpu_errors EMULATED_COMMAND
 */
#include "tests/support/command.h"

#include <stdlib.h>

#define TRAIN "train --data synthetic --batch 4 --steps 3 "

typedef struct {
    const char *variable, *value, *cause;
} setting;

static void too_many_gpus_are_asked_for(void **state) {
    (void)state;
    expect_failure(2, "3 GPUs were asked for, but 2 are usable", TRAIN "--gpus 3");
}

static void an_unusable_gpu_is_explained_and_done_without(void **state) {
    (void)state;
    const setting settings[] = {
        {"TILEGRAD_EMULATED_DRIVER", "0", "no NVIDIA driver is installed"},
        {"TILEGRAD_EMULATED_DRIVER", "11040", "driver is too old: it supports CUDA 11.4"},
        {"TILEGRAD_EMULATED_CAPABILITY", "35", "has compute capability 3.5, and this build"},
        {"TILEGRAD_EMULATED_GPUS", "0", "the driver shows no card"}};
    for (const setting *s = settings; s < settings + TG_LENGTH(settings); s++) {
        setenv(s->variable, s->value, 1);
        expect_failure(2, s->cause, TRAIN "--gpus 1");
        expect_success("info");
        assert_contains((char *)command_output.data, s->cause);
        expect_success(TRAIN);
        unsetenv(s->variable);
    }
}

static void a_failure_ends_the_run(void **state) {
    (void)state;
    /* At start-up the library tests its fast paths. One of those self-tests would meet the planted
     * failure, and the library would merely give up that path. */
    setenv("TILEGRAD_NO_FAST_PATHS", "all", 1);
    const setting settings[] = {{"TILEGRAD_EMULATED_FAIL_LAUNCH", "20", "failed: "},
                                {"TILEGRAD_EMULATED_FAIL_KERNEL", "20", "failed: "},
                                {"TILEGRAD_EMULATED_MEMORY_MIB", "1", "memory"}};
    for (const setting *s = settings; s < settings + TG_LENGTH(settings); s++) {
        setenv(s->variable, s->value, 1);
        expect_failure(1, s->cause, TRAIN "--gpus 1 --cpus 0");
        unsetenv(s->variable);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    command_path = argv[1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_many_gpus_are_asked_for),
        cmocka_unit_test(an_unusable_gpu_is_explained_and_done_without),
        cmocka_unit_test(a_failure_ends_the_run)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
