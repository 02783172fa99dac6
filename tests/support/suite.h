/* Runs cmocka tests under each configuration. A test starts with the library running, a scope of
 * its own and a fresh tape, and fails if it leaves an error in that scope. */
#ifndef TG_TESTS_SUPPORT_SUITE_H
#define TG_TESTS_SUPPORT_SUITE_H

#include "tests/support/array.h"
#include "tests/support/configuration.h"

#include <setjmp.h>
#include <stdarg.h>
#include <tilegrad/tilegrad.h>

/* cmocka.h relies on the headers above. */
#include <cmocka.h>

enum { EXIT_SKIPPED = 77 };

#define TEST(name) static void name(__attribute__((unused)) void **state)

int begin_test(void **state);
int end_test(void **state);
#define LISTED(name) cmocka_unit_test_setup_teardown(name, begin_test, end_test)

typedef struct {
    const char *name;
    const struct CMUnitTest *tests;
    size_t count;
    bool runs_once; /* under the first configuration alone */
    void (*before_kernel)(const char *op_name);
    bool needs_cpu; /* it has ops with no CUDA kernel */
} test_group;

/* Returns an exit status. Configurations that this machine lacks are skipped. */
int run_group(const test_group *group);

extern tg_tape *test_tape;

configuration current_configuration(void);

/* Ends the test's scope and tape and shuts the library down. The next test starts it again. */
void stop_library(void);

/* Restarts the library for the rest of this test, with a new scope and tape. */
void restart_with(configuration changed);

/* For tests whose tensors are too large to cut into tiny tiles. If this configuration limits the
 * extent of a tile, restarts the library with this limit instead. */
void allow_tiles_of(int64_t extent);

#endif
