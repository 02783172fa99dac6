/* What happens on a node whose loader knows none of NVIDIA's libraries. The linker sends the
 * library's searches here, where the emulator's and the toolkit's copies can be hidden. */
#include "io/file.h"
#include "runtime/platform/gpu/library.h"
#include "simulation/simgrid/redirect.h"
#include "tests/support/checks.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef TG_WITH_CUDNN
#define CUDNN_CURE "pip install 'nvidia-cudnn-cu"
#else
#define CUDNN_CURE "made without cuDNN"
#endif

#if CUDART_VERSION >= 13000
#define MAJOR "13"
#else
#define MAJOR "12"
#endif

static char packages[] = P_tmpdir "/tilegrad-wheels-XXXXXX";

/* The start of the names of the functions that the program seems to lack, or NULL. */
static const char *hidden;

REDIRECT(dlopen);
REDIRECT(dlsym);
REDIRECT(glob);

void *INSTEAD_OF(dlopen)(const char *file, int flags) {
    return hidden && *file != '/' ? NULL : ORIGINAL(dlopen)(file, flags);
}

int INSTEAD_OF(glob)(const char *pattern, int flags, int (*on_error)(const char *, int),
                     glob_t *found) {
    return strstr(pattern, packages) ? ORIGINAL(glob)(pattern, flags, on_error, found)
                                     : GLOB_NOMATCH;
}

void *INSTEAD_OF(dlsym)(void *library, const char *name) {
    bool is_hidden = hidden && library == RTLD_DEFAULT && !strncmp(name, hidden, strlen(hidden));
    return is_hidden ? NULL : ORIGINAL(dlsym)(library, name);
}

static void hide(const char *functions) {
    hidden = functions;
    setenv("PYTHONPATH", packages, 1);
}

static const char *path_of(const char *wheel, const char *name) {
    static char path[PATH_MAX];
    size_t length = (size_t)snprintf(path, sizeof path, "%s/nvidia/%s/lib", packages, wheel);
    assert_ok(tg_make_folders(path));
    snprintf(path + length, sizeof path - length, "/%s", name);
    return path;
}

static void install(const char *wheel, const char *name, size_t most_bytes) {
    static char bytes[1 << 22];
    FILE *from = fopen(STAND_IN, "r"), *to = fopen(path_of(wheel, name), "w");
    assert_true(from && to);
    size_t size = fread(bytes, 1, most_bytes ? most_bytes : sizeof bytes, from);
    assert_int_equal(fwrite(bytes, 1, size, to), size);
    assert_true(fclose(from) == 0 && fclose(to) == 0);
}

static bool is_loaded(const char *wheel, const char *name) {
    return dlopen(path_of(wheel, name), RTLD_NOW | RTLD_NOLOAD);
}

TEST(without_cublaslt_the_workers_do_not_start) {
    stop_library();
    hide("cublasLt");
    assert_raises(tg_init(NULL), TG_ERROR_DEVICE, "libcublasLt.so." MAJOR " is missing",
                  "python3 -m pip install", "nvidia-cublas");
    assert_ok(configuration_start(&(configuration){.cpus = 1}));
    hide(NULL);
}

TEST(without_cudnn_a_convolution_is_refused_as_it_is_recorded) {
    hide("cudnn");
    restart_with((configuration){.gpus = 1});
    assert_values(tg_matmul(MATRIX(1, 2, 1, 2), MATRIX(2, 1, 3, 4)), 11);
    tg_tensor *image = tg_ones(TG_SHAPE(1, 1, 2, 2), TG_F32);
    assert_raises(tg_conv2d(image, image, NULL, NULL), TG_ERROR_DEVICE, "conv2d", CUDNN_CURE);
    restart_with((configuration){.cpus = 1});
    image = tg_ones(TG_SHAPE(1, 1, 2, 2), TG_F32);
    assert_values(tg_conv2d(image, image, NULL, NULL), 4);
    hide(NULL);
}

TEST(a_library_comes_with_all_that_it_would_open_by_name) {
    static const char *const files[][2] = {{"cudnn", "libcudnn_graph.so.9"},
                                           {"cudnn", "libcudnn_engines_precompiled.so.9"},
                                           {"cublas", "libcublasLt.so." MAJOR},
                                           {"cuda_nvrtc", "libnvrtc.so." MAJOR},
                                           {"cuda_nvrtc", "libnvrtc-builtins.so." MAJOR ".8"}};
    char reason[256];
    hide("cudnn");
    for (size_t f = 0; f < COUNT(files); f++) install(files[f][0], files[f][1], 0);
    install("cudnn", "libcudnn.so.9", 10);
    assert_null(tg_gpu_library_function("libcudnn.so.9", "cudnnCreate", reason, sizeof reason));
    assert_non_null(strstr(reason, "does not load"));
    assert_non_null(strstr(reason, packages));

    install("cudnn", "libcudnn.so.9", 0);
    assert_non_null(tg_gpu_library_function("libcudnn.so.9", "cudnnCreate", reason, sizeof reason));
    for (size_t f = 0; f < COUNT(files); f++) assert_true(is_loaded(files[f][0], files[f][1]));
#ifdef TG_WITH_CUDNN
    assert_non_null(strstr(tg_info(TG_INFO_GPU_LIBRARIES), path_of("cudnn", "libcudnn.so.9")));
#endif
    assert_null(tg_gpu_library_function("libcudnn.so.9", "cudnnNovelty", reason, sizeof reason));
    assert_non_null(strstr(reason, "too old"));
    hide(NULL);
}

TEST(another_library_is_left_to_the_loader) {
    char reason[256];
    assert_non_null(
        tg_gpu_library_function("libresolv.so.2", "inet_net_pton", reason, sizeof reason));
    assert_null(tg_gpu_library_function("libabsent.so.1", "absent", reason, sizeof reason));
    assert_non_null(strstr(reason, "libabsent.so.1 does not load"));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

/* A library that has been loaded stays, so the tests of missing ones come first. */
int main(void) {
    if (!mkdtemp(packages)) return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        LISTED(without_cublaslt_the_workers_do_not_start),
        LISTED(without_cudnn_a_convolution_is_refused_as_it_is_recorded),
        LISTED(a_library_comes_with_all_that_it_would_open_by_name),
        LISTED(another_library_is_left_to_the_loader)};
    int status = run_group(&(test_group){
        .name = "libraries", .tests = tests, .count = COUNT(tests), .runs_once = true});
    nftw(packages, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return status;
}
