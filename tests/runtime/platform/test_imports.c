/* Redirecting a library's calls, and each way in which that can fail. */
#include "runtime/platform/imports.h"
#include "simulation/simgrid/redirect.h"
#include "tests/support/suite.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

REDIRECT(mprotect);

static bool refuses_mprotect;

int INSTEAD_OF(mprotect)(void *address, size_t bytes, int protection) {
    if (!refuses_mprotect) return ORIGINAL(mprotect)(address, bytes, protection);
    errno = EACCES;
    return -1;
}

enum { FALSE_ID = -7 };

static int false_id(void) {
    return FALSE_ID;
}

static const tg_import imports[] = {{"getpid", (void (*)(void))false_id},
                                    {"getuid", (void (*)(void))false_id}};
static char reason[200];

static int call(void *library, const char *name) {
    int (*function)(void) = (int (*)(void))dlsym(library, name);
    assert_non_null(function);
    return function();
}

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_LAZY);
    assert_non_null(library);
    return library;
}

TEST(only_the_named_call_of_the_named_library_changes) {
    void *lazy = load(LAZY_LIBRARY), *sealed = load(SEALED_LIBRARY);
    assert_true(tg_redirect_imports("libimporting_lazy", imports, 1, reason, sizeof reason));
    assert_int_equal(call(lazy, "process_seen_by_library"), FALSE_ID);
    assert_int_equal(call(lazy, "parent_seen_by_library"), getppid());
    assert_int_equal(call(sealed, "process_seen_by_library"), getpid());
    assert_true(getpid() > 0);

    assert_true(tg_redirect_imports("libimporting_sealed", imports, 1, reason, sizeof reason));
    assert_int_equal(call(sealed, "process_seen_by_library"), FALSE_ID);
    dlclose(lazy);
    dlclose(sealed);
}

TEST(a_library_that_is_not_loaded_is_named) {
    assert_false(tg_redirect_imports("libabsent", imports, 1, reason, sizeof reason));
    assert_string_equal(reason, "no shared library named libabsent is loaded");
}

TEST(a_function_that_is_not_imported_is_named_and_nothing_changes) {
    void *library = load(LAZY_LIBRARY);
    assert_false(tg_redirect_imports("libimporting", imports, 2, reason, sizeof reason));
    assert_non_null(strstr(reason, "libimporting does not import getuid"));
    assert_int_equal(call(library, "process_seen_by_library"), getpid());
    dlclose(library);
}

TEST(a_refusal_by_the_system_is_reported) {
    void *library = load(SEALED_LIBRARY);
    refuses_mprotect = true;
    assert_false(tg_redirect_imports("libimporting", imports, 1, reason, sizeof reason));
    refuses_mprotect = false;
    assert_non_null(strstr(reason, "getpid"));
    assert_non_null(strstr(reason, strerror(EACCES)));
    dlclose(library);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_named_call_of_the_named_library_changes),
        cmocka_unit_test(a_library_that_is_not_loaded_is_named),
        cmocka_unit_test(a_function_that_is_not_imported_is_named_and_nothing_changes),
        cmocka_unit_test(a_refusal_by_the_system_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
