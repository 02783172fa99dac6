/* NVIDIA's libraries are found in each layout in which people have them. */
#include "runtime/platform/gpu/library_search.h"

#include "io/file.h"
#include "tests/support/files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "libstand-in.so.13"

typedef struct {
    char text[PATH_MAX];
} path;

static path inside(const char *folder, const char *name) {
    path whole;
    assert_true(snprintf(whole.text, PATH_MAX, "%s/%s", folder, name) < PATH_MAX);
    return whole;
}

static path absolute(const char *name) {
    path here;
    assert_non_null(getcwd(here.text, PATH_MAX));
    return inside(here.text, name);
}

static void put_file(const char *folder, const char *name, const char *text) {
    assert_int_equal(tg_make_folders(folder), TG_OK);
    write_text(inside(folder, name).text, text);
    assert_int_equal(chmod(inside(folder, name).text, 0700), 0);
}

static bool take_first(const char *found, void *context) {
    return realpath(found, ((path *)context)->text);
}

/* With `variable` alone in the environment. NULL expects nothing to be found. */
static void assert_found(const char *variable, const char *value, const char *folder) {
    clearenv();
    setenv(variable, value, 1);
    path found = {""};
    assert_int_equal(tg_search_for_library(FILE_NAME, take_first, &found), folder != NULL);
    if (folder) assert_string_equal(found.text, absolute(inside(folder, FILE_NAME).text).text);
}

static void toolkits_modules_and_conda(void **state) {
    (void)state;
    const char *const layouts[][3] = {
        {"CUDA_HOME", "toolkit", "toolkit/lib64"},
        {"CUDA_PATH", "new toolkit", "new toolkit/targets/x86_64-linux/lib"},
        {"CUDNN_ROOT", "[odd]{a,b}*", "[odd]{a,b}*/lib"},
        {"EBROOTCUDNN", "cuDNN/9", "cuDNN/9/lib"},
        {"NVHPC_ROOT", "sdk", "sdk/math_libs/13.0/lib64"},
        {"CUDA_HOME", "cray/cuda/13.0", "cray/math_libs/13.0/lib64"},
        {"CONDA_PREFIX", "envs/torch", "envs/torch/lib"},
        {"LIBRARY_PATH", "module/libraries", "module/libraries"},
        {"PYTHONPATH", "target", "target/nvidia/cu13/lib"}};
    for (size_t l = 0; l < TG_LENGTH(layouts); l++) {
        const char *variable = layouts[l][0], *root = layouts[l][1], *folder = layouts[l][2];
        assert_int_equal(tg_make_folders(root), TG_OK);
        assert_found(variable, absolute(root).text, NULL);
        put_file(folder, FILE_NAME, "");
        assert_found(variable, absolute(root).text, folder);
        assert_found(variable, root, NULL);
    }
}

static void the_toolkit_of_the_nvcc_on_the_path(void **state) {
    (void)state;
    put_file("cuda-13/bin", "nvcc", "");
    put_file("cuda-13/lib64", FILE_NAME, "");
    assert_int_equal(tg_make_folders("links"), TG_OK);
    assert_int_equal(symlink("../cuda-13/bin/nvcc", "links/nvcc"), 0);
    assert_found("PATH", inside("/nowhere::", absolute("links").text).text, "cuda-13/lib64");
    assert_found("PATH", "links", NULL);
}

static void the_wheels_of_the_python_on_the_path(void **state) {
    (void)state;
    const char *const folders[] = {"cu13", "cudnn", "cublas", "cuda_nvrtc"};
    put_file("nvidia/cu13/lib", FILE_NAME, "");
    put_file("shims", "python3", "#!/bin/sh\necho; echo .; echo /nowhere; echo \"$PWD/packages\"");
    assert_found("PATH", absolute("shims").text, NULL);
    for (size_t f = 0; f < TG_LENGTH(folders); f++) {
        path folder = inside(inside("packages/nvidia", folders[f]).text, "lib");
        put_file(folder.text, FILE_NAME, "");
        assert_found("PATH", absolute("shims").text, folder.text);
        assert_found("PATH", "shims", NULL);
        assert_int_equal(unlink(inside(folder.text, FILE_NAME).text), 0);
    }
    put_file("shims", "python3", "#!/bin/sh\nexit 127");
    assert_found("PATH", absolute("shims").text, NULL);
}

static bool link_packages(const char *folder, void *context) {
    (void)context;
    return symlink(absolute("wheels").text, inside(folder, "nvidia").text) == 0;
}

/* A real Python has the working folder on its own path, and would import from PYTHONPATH. */
static void a_virtual_environment_but_not_the_working_folder(void **state) {
    (void)state;
    clearenv();
    // NOLINTNEXTLINE(cert-env33-c)
    if (system("/usr/bin/python3 -m venv --without-pip venv >/dev/null 2>&1") != 0) skip();
    put_file("nvidia/cu13/lib", FILE_NAME, "");
    put_file(".", "sitecustomize.py", "open('was-imported', 'w')");
    setenv("PATH", absolute("venv/bin").text, 1);
    setenv("PYTHONPATH", ".", 1);
    path found;
    assert_false(tg_search_for_library(FILE_NAME, take_first, &found));
    assert_int_equal(access("was-imported", F_OK), -1);
    put_file("wheels/cu13/lib", FILE_NAME, "");
    assert_true(
        tg_search_folder(absolute("venv").text, "lib/*/site-packages", link_packages, NULL));
    assert_found("PATH", absolute("venv/bin").text, "wheels/cu13/lib");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(toolkits_modules_and_conda),
        cmocka_unit_test(the_toolkit_of_the_nvcc_on_the_path),
        cmocka_unit_test(the_wheels_of_the_python_on_the_path),
        cmocka_unit_test(a_virtual_environment_but_not_the_working_folder)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
