/* library.h for a build with CUDA. */
#include "runtime/platform/gpu/library.h"

#include "runtime/platform/gpu/library_search.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#if CUDART_VERSION >= 13000
#define CUDA_MAJOR "13"
#define WHEEL(name) "'nvidia-" name "==" CUDA_MAJOR ".*'"
#else
#define CUDA_MAJOR "12"
#define WHEEL(name) "nvidia-" name "-cu" CUDA_MAJOR
#endif

/* A library opens its `parts`, and the others that it `uses`, by their bare names, and so does not
 * find them off the loader's path. But a bare name also matches whatever is loaded already. */
static const struct {
    const char *file;
    const char *any_function;
    const char *wheel;
    const char *parts; /* a pattern for files beside it, each before those that need it */
    unsigned uses;     /* a bit for each */
} libraries[TG_GPU_LIBRARY_COUNT] = {
    [TG_CUBLASLT] = {"libcublasLt.so." CUDA_MAJOR, "cublasLtCreate", WHEEL("cublas"), NULL, 0},
    [TG_NVRTC] = {"libnvrtc.so." CUDA_MAJOR, "nvrtcCreateProgram", WHEEL("cuda-nvrtc"),
                  "libnvrtc-builtins.so." CUDA_MAJOR ".*", 0},
    [TG_CUDNN] = {"libcudnn.so.9", "cudnnCreate", "'nvidia-cudnn-cu" CUDA_MAJOR "==9.*'",
                  "libcudnn_{graph,ops,cnn,engines_*,heuristic}.so.9",
                  1 << TG_CUBLASLT | 1 << TG_NVRTC},
};

typedef struct {
    void *handle;
    char refusal[160]; /* the loader's words on the first copy that it could not load */
} loading;

static struct {
    pthread_mutex_t lock; /* guards `loadings` */
    loading loadings[TG_GPU_LIBRARY_COUNT];
    pthread_once_t places_once;
    char places[TG_GPU_LIBRARY_COUNT * 512];
} loader = {.lock = PTHREAD_MUTEX_INITIALIZER, .places_once = PTHREAD_ONCE_INIT};

static bool load_copy(const char *path, void *context) {
    loading *state = context;
    state->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!state->handle && !*state->refusal)
        snprintf(state->refusal, sizeof state->refusal, "%s", dlerror());
    return state->handle;
}

/* The library itself complains of a part that it needs and that does not load. */
static bool load_part(const char *path, void *context) {
    (void)context;
    dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return false;
}

static void load_parts(void *handle, const char *any_function, const char *parts) {
    Dl_info place;
    if (!dladdr(dlsym(handle, any_function), &place)) return;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", place.dli_fname);
    char *last_slash = strrchr(folder, '/');
    if (last_slash) *last_slash = '\0';
    tg_search_folder(folder, parts, load_part, NULL);
}

/* Loads the library unless it is loaded already, and returns whether this call did. A library that
 * was missing before is sought again. */
static bool load_anew(tg_gpu_library library) {
    loading *state = &loader.loadings[library];
    if (state->handle) return false;
    *state = (loading){.handle = dlopen(libraries[library].file, RTLD_NOW | RTLD_LOCAL)};
    if (!state->handle && !tg_search_for_library(libraries[library].file, load_copy, state))
        return false;
    if (libraries[library].parts)
        load_parts(state->handle, libraries[library].any_function, libraries[library].parts);
    return true;
}

static loading load(tg_gpu_library library) {
    pthread_mutex_lock(&loader.lock);
    if (load_anew(library))
        for (tg_gpu_library other = 0; other < TG_GPU_LIBRARY_COUNT; other++)
            if (libraries[library].uses >> other & 1) load_anew(other);
    loading state = loader.loadings[library];
    pthread_mutex_unlock(&loader.lock);
    return state;
}

static void *function_of(tg_gpu_library library, const char *name, char *reason, size_t size) {
    void *function = dlsym(RTLD_DEFAULT, name);
    if (function) return function;
    const char *file = libraries[library].file, *wheel = libraries[library].wheel;
    loading state = load(library);
    function = state.handle ? dlsym(state.handle, name) : NULL;
    if (function) return function;
    if (state.handle)
        snprintf(reason, size, "NVIDIA's %s is too old, since it lacks %s", file, name);
    else if (*state.refusal)
        snprintf(reason, size, "NVIDIA's %s does not load: %s", file, state.refusal);
    else
        snprintf(reason, size, "NVIDIA's %s is missing (python3 -m pip install %s)", file, wheel);
    return NULL;
}

bool tg_has_gpu_library(tg_gpu_library library, char *reason, size_t size) {
#ifndef TG_WITH_CUDNN
    if (library == TG_CUDNN) {
        snprintf(reason, size, "this build was made without cuDNN 9");
        return false;
    }
#endif
    return function_of(library, libraries[library].any_function, reason, size);
}

void *tg_gpu_library_function(const char *file, const char *name, char *reason, size_t size) {
    for (tg_gpu_library library = 0; library < TG_GPU_LIBRARY_COUNT; library++)
        if (strcmp(file, libraries[library].file) == 0)
            return function_of(library, name, reason, size);
    void *function = dlsym(RTLD_DEFAULT, name);
    void *handle = function ? NULL : dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle) function = dlsym(handle, name);
    if (!function) snprintf(reason, size, "NVIDIA's %s does not load: %s", file, dlerror());
    return function;
}

static void list_places(void) {
    for (tg_gpu_library library = 0; library < TG_GPU_LIBRARY_COUNT; library++) {
        char reason[256] = "";
        Dl_info place = {.dli_fname = reason};
        if (tg_has_gpu_library(library, reason, sizeof reason))
            dladdr(function_of(library, libraries[library].any_function, reason, sizeof reason),
                   &place);
        size_t length = strlen(loader.places);
        snprintf(loader.places + length, sizeof loader.places - length, "%s%.500s",
                 library > 0 ? "\n" : "", place.dli_fname);
    }
}

const char *tg_gpu_library_places(void) {
    pthread_once(&loader.places_once, list_places);
    return loader.places;
}
