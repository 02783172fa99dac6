/* Compiles kernels with NVRTC, loads them through the driver, and keeps them in one list for the
 * whole process. */
#include "ops/cuda/card.cuh"
#include "ops/cuda/compiler.h"
#include "ops/cuda/library.cuh"

#include <cuda.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The headers that a compiled kernel may include. The build embeds their text in the library
 * (cmake/library.cmake), so no source tree is needed at run time. */
#define HEADERS(X)                                                                                 \
    X("ops/cuda/builtin.cuh", builtin_cuh)                                                         \
    X("ops/cuda/walk.cuh", walk_cuh)                                                               \
    X("ops/cuda/pack.cuh", pack_cuh)                                                               \
    X("runtime/base/numeric.h", numeric_h)                                                         \
    X("ops/real_math.h", real_math_h)                                                              \
    X("ops/elementwise/formulas.h", formulas_h)                                                    \
    X("ops/elementwise/values.cuh", values_cuh)                                                    \
    X("ops/elementwise/compiled.cuh", compiled_cuh)
#define DECLARE_HEADER(name, file) extern "C" const char tg_file_##file[];
HEADERS(DECLARE_HEADER)

/* Headers that ours include and NVRTC lacks. It gets empty files, and builtin.cuh defines what is
 * needed from them. */
#define ABSENT_HEADERS(X)                                                                          \
    X("math.h") X("stdint.h") X("string.h") X("type_traits") X("tilegrad/tensor.h")

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcCreateProgram)                                                                          \
    X(nvrtcCompileProgram)                                                                         \
    X(nvrtcDestroyProgram)                                                                         \
    X(nvrtcGetErrorString)                                                                         \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

/* These come from the driver because the CUDA runtime has had equivalents only since 12.8. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuLibraryLoadData) X(cuLibraryGetKernel) X(cuLaunchKernel) X(cuGetErrorString)

namespace {

struct nvrtc_functions {
    NVRTC_FUNCTIONS(TG_FUNCTION_MEMBER)
};

struct driver_functions {
    DRIVER_FUNCTIONS(TG_FUNCTION_MEMBER)
};

bool load(const tg_call *call, nvrtc_functions *functions) {
    char file[32];
    snprintf(file, sizeof file, "libnvrtc.so.%d", CUDA_VERSION / 1000);
    return TG_LOAD_FUNCTIONS(NVRTC_FUNCTIONS);
}

bool load(const tg_call *call, driver_functions *functions) {
    const char *file = "libcuda.so.1";
    return TG_LOAD_FUNCTIONS(DRIVER_FUNCTIONS);
}

void *allocate(const tg_call *call, size_t size) {
    void *memory = calloc(1, size);
    if (!memory) tg_call_fail(call, TG_ERROR_MEMORY, "there is no memory to compile a kernel");
    return memory;
}

char *source_of(const tg_call *call, const tg_recipe &recipe) {
    size_t size = recipe.write(recipe.key, nullptr, 0) + 1;
    char *source = (char *)allocate(call, size);
    if (source) recipe.write(recipe.key, source, size);
    return source;
}

nvrtcResult build(const nvrtc_functions &nvrtc, const char *source, int capability,
                  nvrtcProgram *program) {
#define NAME(name, ...) name,
#define ABSENT_NAME(name) name,
#define TEXT(name, file) tg_file_##file,
#define NO_TEXT(name) "",
    const char *const names[] = {HEADERS(NAME) ABSENT_HEADERS(ABSENT_NAME)};
    const char *const texts[] = {HEADERS(TEXT) ABSENT_HEADERS(NO_TEXT)};
    nvrtcResult status = nvrtc.nvrtcCreateProgram(program, source, "kernel.cu",
                                                  sizeof names / sizeof *names, texts, names);
    if (status != NVRTC_SUCCESS) return status;
    char architecture[40];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d", capability);
    const char *const options[] = {architecture,
                                   "--std=c++17",
                                   "--fmad=false",
                                   "--device-as-default-execution-space",
                                   "--pre-include=ops/cuda/builtin.cuh",
                                   "-DTG_MAX_RANK=" TG_QUOTE(TG_MAX_RANK)};
    return nvrtc.nvrtcCompileProgram(*program, sizeof options / sizeof *options, options);
}

void report(const tg_call *call, const nvrtc_functions &nvrtc, nvrtcProgram program,
            nvrtcResult status) {
    size_t size = 0;
    if (program) nvrtc.nvrtcGetProgramLogSize(program, &size);
    char *log = (char *)calloc(1, size + 1);
    if (log && size > 0) nvrtc.nvrtcGetProgramLog(program, log);
    const char *words = log ? log : "";
    const char *first_error = strstr(words, "error") ? strstr(words, "error") : words;
    tg_call_fail(call, TG_ERROR_DEVICE, "NVRTC could not compile a kernel (%s): %.*s",
                 nvrtc.nvrtcGetErrorString(status), (int)strcspn(first_error, "\n"), first_error);
    free(log);
}

/* One compiled kernel. The recipe's key follows the struct in memory. */
struct compiled {
    compiled *next;
    int capability;
    tg_source_writer write;
    size_t key_size;
    char *code;
    CUkernel kernel;
};

/* The list only grows, at its head, so it is read without the lock. A worker holds the lock while
 * it compiles, since the others are most likely about to want the same kernel. */
compiled *newest;
pthread_mutex_t compiling = PTHREAD_MUTEX_INITIALIZER;
driver_functions driver;

bool succeeded(const tg_call *call, CUresult status) {
    if (status == CUDA_SUCCESS) return true;
    const char *words = nullptr;
    driver.cuGetErrorString(status, &words);
    return tg_call_fail(call,
                        status == CUDA_ERROR_OUT_OF_MEMORY ? TG_ERROR_MEMORY : TG_ERROR_DEVICE,
                        "CUDA failed: %s", words ? words : "unknown error");
}

const compiled *find(const tg_recipe &recipe, int capability) {
    const compiled *entry = __atomic_load_n(&newest, __ATOMIC_ACQUIRE);
    while (entry && !(entry->capability == capability && entry->write == recipe.write &&
                      entry->key_size == recipe.key_size &&
                      memcmp(entry + 1, recipe.key, recipe.key_size) == 0))
        entry = entry->next;
    return entry;
}

const compiled *add(const tg_call *call, const tg_recipe &recipe, int capability) {
    if (!newest && !load(call, &driver)) return nullptr;
    compiled *entry = (compiled *)allocate(call, sizeof *entry + recipe.key_size);
    if (!entry) return nullptr;
    size_t size;
    *entry = {newest,
              capability,
              recipe.write,
              recipe.key_size,
              tg_compile(call, recipe, capability, &size),
              nullptr};
    memcpy((void *)(entry + 1), recipe.key, recipe.key_size);
    /* A CUlibrary belongs to no context: the driver loads it on each card that launches from it, so
     * one entry serves all the workers. */
    CUlibrary library;
    if (entry->code &&
        succeeded(call, driver.cuLibraryLoadData(&library, entry->code, nullptr, nullptr, 0,
                                                 nullptr, nullptr, 0)) &&
        succeeded(call, driver.cuLibraryGetKernel(&entry->kernel, library, recipe.name))) {
        __atomic_store_n(&newest, entry, __ATOMIC_RELEASE);
        return entry;
    }
    free(entry->code);
    free(entry);
    return nullptr;
}

const compiled *find_or_add(const tg_call *call, const tg_recipe &recipe, int capability) {
    const compiled *entry = find(recipe, capability);
    if (entry) return entry;
    pthread_mutex_lock(&compiling);
    entry = find(recipe, capability);
    if (!entry) entry = add(call, recipe, capability);
    pthread_mutex_unlock(&compiling);
    return entry;
}

} // namespace

char *tg_compile(const tg_call *call, tg_recipe recipe, int capability, size_t *size) {
    nvrtc_functions nvrtc;
    char *source = load(call, &nvrtc) ? source_of(call, recipe) : nullptr;
    if (!source) return nullptr;
    nvrtcProgram program = nullptr;
    nvrtcResult status = build(nvrtc, source, capability, &program);
    if (status == NVRTC_SUCCESS) status = nvrtc.nvrtcGetCUBINSize(program, size);
    char *code = status == NVRTC_SUCCESS ? (char *)allocate(call, *size) : nullptr;
    if (code) status = nvrtc.nvrtcGetCUBIN(program, code);
    if (status != NVRTC_SUCCESS) {
        report(call, nvrtc, program, status);
        free(code);
        code = nullptr;
    }
    if (program) nvrtc.nvrtcDestroyProgram(&program);
    free(source);
    return code;
}

bool tg_launch_compiled(const tg_call *call, tg_recipe recipe, unsigned blocks, unsigned threads,
                        const void *parameter) {
    int capability;
    if (!tg_card_capability(call, &capability)) return false;
    const compiled *entry = find_or_add(call, recipe, capability);
    void *parameters[] = {const_cast<void *>(parameter)};
    return entry &&
           succeeded(call, driver.cuLaunchKernel((CUfunction)entry->kernel, blocks, 1, 1, threads,
                                                 1, 1, 0, tg_stream_of(call), parameters, nullptr));
}
