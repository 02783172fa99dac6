/* StarPU-MPI's thread must sleep while it awaits a message, whether through our patch's hooks or,
 * in a site's own StarPU, through redirected calls. A single rank sends the message to itself. */
#include "runtime/exec/ranks/polling_mpi.h"
#include "runtime/exec/ranks/transport.h"
#include "simulation/simgrid/redirect.h"
#include "tests/support/suite.h"

#include <link.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

extern const tg_transport tg_mpi_transport;

REDIRECT(sem_clockwait);
REDIRECT(dl_iterate_phdr);

static atomic_int naps, deliveries;
static bool hides_libraries;

int INSTEAD_OF(sem_clockwait)(sem_t *semaphore, clockid_t clock, const struct timespec *until) {
    naps++;
    return ORIGINAL(sem_clockwait)(semaphore, clock, until);
}

int INSTEAD_OF(dl_iterate_phdr)(int (*visit)(struct dl_phdr_info *, size_t, void *),
                                void *argument) {
    return hides_libraries ? 0 : ORIGINAL(dl_iterate_phdr)(visit, argument);
}

static void count_delivery(void *unused) {
    (void)unused;
    deliveries++;
}

/* The limit only keeps a failure from hanging the test. */
static bool reaches(const atomic_int *count, int target) {
    for (int waits = 0; waits < 60000 && *count < target; waits++) usleep(1000);
    return *count >= target;
}

TEST(only_a_starpu_without_hooks_needs_its_calls_redirected) {
    int rank, count;
    hides_libraries = true;
    const char *obstacle = tg_mpi_transport.join(&rank, &count);
    hides_libraries = false;
    if (HAS_HOOKS) {
        assert_null(obstacle);
        tg_mpi_transport.leave();
    } else {
        assert_non_null(obstacle);
        assert_non_null(strstr(obstacle, "no shared library named libstarpumpi is loaded"));
    }
}

TEST(the_thread_sleeps_until_the_message_comes) {
    int rank, count;
    assert_null(tg_mpi_transport.join(&rank, &count));
    tg_init_options options = tg_init_defaults();
    options.cpus = 1;
    options.gpus = 0;
    options.alone = true;
    assert_int_equal(tg_init(&options), TG_OK);
    tg_mpi_transport.start_chunks();

    int sent = 42, received = 0;
    tg_message_chunk chunk = {
        .data = &received, .bytes = sizeof received, .peer = rank, .delivered = count_delivery};
    tg_mpi_transport.post(&chunk);
    assert_true(reaches(&naps, 10));
    chunk.data = &sent;
    chunk.is_outgoing = true;
    tg_mpi_transport.post(&chunk);
    assert_true(reaches(&deliveries, 2));
    assert_int_equal(received, sent);

    tg_mpi_transport.stop_chunks();
    tg_shutdown();
    tg_mpi_transport.leave();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_starpu_without_hooks_needs_its_calls_redirected),
        cmocka_unit_test(the_thread_sleeps_until_the_message_comes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
