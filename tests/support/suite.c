#include "tests/support/suite.h"

#include <stdlib.h>

tg_tape *test_tape;

static configuration group_configuration;
static configuration running;
static bool was_restarted;
static tg_scope test_scope;
static size_t test_mark;

static void open_scope(void) {
    test_scope = tg_scope_begin();
    test_tape = tg_tape_new();
}

static tg_status close_scope(void) {
    if (!test_tape) return tg_error();
    tg_tape_free(test_tape);
    test_tape = NULL;
    tg_status status = tg_scope_end(test_scope);
    if (status != TG_OK) print_error("unexpected error %d: %s\n", status, tg_error_message());
    return status;
}

int begin_test(void **state) {
    (void)state;
    if (was_restarted && configuration_start(&group_configuration) != TG_OK) return -1;
    was_restarted = false;
    running = group_configuration;
    test_mark = scratch_mark();
    open_scope();
    return 0;
}

int end_test(void **state) {
    (void)state;
    scratch_release(test_mark);
    return close_scope() == TG_OK ? 0 : -1;
}

configuration current_configuration(void) {
    return running;
}

void stop_library(void) {
    assert_int_equal(close_scope(), TG_OK);
    was_restarted = true;
    tg_shutdown();
}

void restart_with(configuration changed) {
    stop_library();
    running = changed;
    if (configuration_start(&changed) != TG_OK) fail_msg("cannot start: %s", tg_error_message());
    open_scope();
}

void allow_tiles_of(int64_t extent) {
    if (!running.max_tile) return;
    configuration changed = running;
    changed.max_tile = extent;
    restart_with(changed);
}

int run_group(const test_group *group) {
    int runs = 0, failures = 0;
    if (!configuration_at(0)) {
        print_error("the environment chooses no known configuration\n");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; configuration_at(i); i++) {
        group_configuration = *configuration_at(i);
        group_configuration.before_kernel = group->before_kernel;
        if (group->needs_cpu && group_configuration.cpus == 0) group_configuration.cpus = 1;
        print_message("%s, under %s\n", group->name, group_configuration.name);
        was_restarted = false;
        tg_status status = configuration_start(&group_configuration);
        if (status != TG_OK) {
            /* Too many workers, or an instruction set that the processor does not have. */
            bool is_lacking = status == TG_ERROR_ARGUMENT;
            print_message("%s: %s\n", is_lacking ? "skipped" : "failed", tg_error_message());
            failures += !is_lacking;
            continue;
        }
        failures += _cmocka_run_group_tests(group->name, group->tests, group->count, NULL, NULL);
        runs++;
        if (group->runs_once) break;
    }
    tg_shutdown();
    if (failures) return EXIT_FAILURE;
    return runs ? EXIT_SUCCESS : EXIT_SKIPPED;
}
