/* tg_init with a StarPU whose CUDA calls cannot be redirected. The linker sends the library's
 * search of the loaded libraries here, where it finds none, as if StarPU had been linked
 * statically. */
#include "simulation/simgrid/redirect.h"
#include "tests/support/suite.h"

#include <link.h>
#include <string.h>

REDIRECT(dl_iterate_phdr);

int INSTEAD_OF(dl_iterate_phdr)(int (*visit)(struct dl_phdr_info *, size_t, void *),
                                void *argument) {
    (void)visit, (void)argument;
    return 0;
}

TEST(the_gpus_are_refused_with_the_cause_and_the_cpu_still_serves) {
    tg_init_options options = tg_init_defaults();
    options.cpus = 1;
    options.gpus = 1;
    assert_int_equal(tg_init(&options), TG_ERROR_DEVICE);
    assert_non_null(strstr(tg_error_message(), "no shared library named libstarpu is loaded"));
    tg_error_clear();

    options.gpus = 0;
    assert_int_equal(tg_init(&options), TG_OK);
    tg_shutdown();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gpus_are_refused_with_the_cause_and_the_cpu_still_serves)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
