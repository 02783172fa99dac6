/* A build without MPI, in the environment that a launcher gives each of several tasks. */
#include <stdlib.h>

#include "io/file.h"
#include "tests/support/command.h"

static const char training[] = "train --data synthetic --steps 1 --gpus 0 --out run";

static void several_tasks_are_refused(void **state) {
    (void)state;
    const char *sizes[] = {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    for (size_t s = 0; s < TG_LENGTH(sizes); s++) {
        setenv(sizes[s], "4", 1);
        expect_failure(1, "started as 4 tasks, which cannot form one run: this build has no MPI",
                       training);
        assert_false(tg_file_exists("run"));
        unsetenv(sizes[s]);
    }
}

static void launchers_that_tell_no_count_are_known_too(void **state) {
    (void)state;
    const char *settings[][2] = {{"PMIX_RANK", "3"}, {"PALS_RANKID", "3"}};
    for (size_t s = 0; s < TG_LENGTH(settings); s++) {
        setenv(settings[s][0], settings[s][1], 1);
        expect_failure(1, "started as 4 or more tasks", training);
        unsetenv(settings[s][0]);
    }
    setenv("PALS_RANKID", "0", 1);
    setenv("PALS_LOCAL_SIZE", "2", 1);
    expect_failure(1, "started as 2 or more tasks", training);
    unsetenv("PALS_RANKID");
}

static void a_batch_script_is_one_task(void **state) {
    (void)state;
    setenv("SLURM_NTASKS", "4", 1);
    expect_success("%s-of-a-script", training);
}

static void a_task_may_run_alone(void **state) {
    (void)state;
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    expect_success("%s-alone --alone", training);
}

int main(void) {
    command_path = WITHOUT_MPI;
    const struct CMUnitTest tests[] = {cmocka_unit_test(several_tasks_are_refused),
                                       cmocka_unit_test(launchers_that_tell_no_count_are_known_too),
                                       cmocka_unit_test(a_batch_script_is_one_task),
                                       cmocka_unit_test(a_task_may_run_alone)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
