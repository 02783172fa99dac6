/* Costs are not kept in files, so a home folder may be shared or read-only. */
#include "tests/support/files.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOBS = 2, NOBODY = 65534 };

/* Returns an exit status. No file mode keeps root from writing, so root first becomes another
 * user. */
static int job(const char *home, const char *scheduler, bool is_read_only) {
    if (is_read_only && geteuid() == 0 && setuid(NOBODY) != 0) return 2;
    if ((access(home, W_OK) != 0) != is_read_only) return 3;
    setenv("HOME", home, 1);
    unsetenv("XDG_CACHE_HOME");
    unsetenv("STARPU_HOME");
    setenv("TMPDIR", "tmp", 1);
    tg_init_options options = tg_init_defaults();
    options.cpus = options.split = 2;
    options.gpus = 0;
    options.scheduler = scheduler;
    bool is_right = tg_init(&options) == TG_OK;
    for (int step = 0; step < 12 && is_right; step++)
        is_right = tg_item(tg_sum(tg_full(TG_SHAPE(8, 8), step, TG_F32))) == 64 * step;
    tg_shutdown();
    return !is_right;
}

static void run_jobs_at_once(bool is_read_only) {
    const char *const schedulers[] = {"tilegrad", "dmdas", "heteroprio"};
    for (size_t s = 0; s < TG_LENGTH(schedulers); s++) {
        umask(0);
        assert_int_equal(chmod(".", 0755), 0);
        assert_int_equal(mkdir("home", is_read_only ? 0555 : 0755), 0);
        assert_int_equal(mkdir("tmp", 0777), 0);
        pid_t jobs[JOBS];
        for (int j = 0; j < JOBS; j++)
            if ((jobs[j] = fork()) == 0) _exit(job("home", schedulers[s], is_read_only));
        for (int j = 0; j < JOBS; j++) {
            int status;
            assert_int_equal(waitpid(jobs[j], &status, 0), jobs[j]);
            assert_int_equal(status, 0);
        }
        /* Only an empty folder can be removed. */
        assert_int_equal(rmdir("home"), 0);
        assert_int_equal(rmdir("tmp"), 0);
    }
}

static void jobs_share_a_home_and_leave_nothing(void **state) {
    (void)state;
    run_jobs_at_once(false);
}

static void a_home_may_be_read_only(void **state) {
    (void)state;
    run_jobs_at_once(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(jobs_share_a_home_and_leave_nothing),
                                       cmocka_unit_test(a_home_may_be_read_only)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
