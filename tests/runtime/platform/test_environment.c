/* Variables that a user has set for other programs do not change what a job takes. */
#include "runtime/platform/this_machine.h"
#include "tests/support/checks.h"

#include <sched.h>
#include <starpu.h>
#include <stdlib.h>
#include <unistd.h>

static int threads_of(pid_t process) {
    cpu_set_t threads;
    assert_int_equal(sched_getaffinity(process, sizeof threads, &threads), 0);
    return CPU_COUNT(&threads);
}

/* CTest sets OMP_PROC_BIND, with which OpenMP binds this process to one hardware thread as it
 * loads. The parent process still has all the threads that this one was given. */
TEST(openmps_binding_hides_no_core) {
    stop_library();
    if (!getenv("OMP_PROC_BIND") || threads_of(getppid()) == 1) skip();
    assert_int_equal(threads_of(0), 1);
    restart_with((configuration){.cpus = 1});
    assert_int_equal(tg_this_topology()->thread_count, threads_of(getppid()));
    stop_library();
    assert_int_equal(threads_of(0), 1);
}

TEST(starpus_variables_change_no_choice_and_are_kept) {
    const char *const variables[][2] = {
        {"STARPU_SCHED", "eager"},        {"STARPU_NCPU", "1"},
        {"STARPU_RESERVE_NCPU", "1"},     {"STARPU_MAIN_THREAD_BIND", "1"},
        {"STARPU_DISABLE_KERNELS", "1"},  {"STARPU_DISK_SWAP", "."},
        {"STARPU_PERF_MODEL_DIR", "mine"}};
    for (size_t v = 0; v < COUNT(variables); v++) setenv(variables[v][0], variables[v][1], 1);
    restart_with((configuration){.cpus = 3, .split = 3});
    assert_string_equal(starpu_sched_get_sched_policy()->policy_name, "tilegrad");
    assert_int_equal(starpu_cpu_worker_get_count(), 3);
    assert_int_equal(starpu_memory_nodes_get_count(), 1);
    assert_near(tg_sum(tg_full(TG_SHAPE(9, 9), 2, TG_F32)), 0, 162);
    for (size_t v = 0; v < COUNT(variables); v++) {
        assert_string_equal(getenv(variables[v][0]), variables[v][1]);
        unsetenv(variables[v][0]);
    }
    assert_null(getenv("STARPU_WORKERS_GETBIND"));
}

int main(void) {
    const struct CMUnitTest tests[] = {LISTED(openmps_binding_hides_no_core),
                                       LISTED(starpus_variables_change_no_choice_and_are_kept)};
    return run_group(&(test_group){"environment", tests, COUNT(tests), .runs_once = true});
}
