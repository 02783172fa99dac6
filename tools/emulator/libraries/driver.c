// The calls of CUDA's driver that load and launch what the emulated NVRTC has compiled. The errors
// that they can meet have the same numbers in the driver as in the runtime.
#include "kernels/launch.h"
#include "libraries/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

// A library has one kernel, so this is the handle of both.
typedef struct module {
    struct module *next;
    const char *name; // NULL on devices that only count, for which nothing is compiled.
    size_t parameter_bytes;
    emu_thread_body *run_thread;
    emu_cubin cubin;
} module;

static module *libraries;

static module *find(const void *handle) {
    module *found = libraries;
    while (found && found != handle) found = found->next;
    return found;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions,
                           void **jitOptionsValues, unsigned numJitOptions,
                           CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions) {
    (void)jitOptions, (void)jitOptionsValues, (void)libraryOptions, (void)libraryOptionValues;
    EMU_LOCK();
    EMU_EXPECT(numJitOptions == 0 && numLibraryOptions == 0, CUDA_ERROR_NOT_SUPPORTED,
               "a library's options are not emulated");
    const emu_cubin *cubin = code;
    EMU_EXPECT(strcmp(cubin->mark, EMU_CUBIN_MARK) == 0, CUDA_ERROR_INVALID_IMAGE,
               "the code is not from the emulated NVRTC");
    module found = {.next = libraries, .cubin = *cubin};
    if (!emu_machine.counts_only) {
        void *object = dlopen(cubin->shared_object, RTLD_NOW | RTLD_LOCAL);
        EMU_EXPECT(object, CUDA_ERROR_INVALID_IMAGE, "%s", dlerror());
        found.name = dlsym(object, "emu_kernel_name");
        found.parameter_bytes = *(const size_t *)dlsym(object, "emu_parameter_bytes");
        *(void **)&found.run_thread = dlsym(object, "emu_run_thread");
    }
    module *made = emu_allocate(sizeof *made);
    *made = found;
    *library = (CUlibrary)(libraries = made);
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name) {
    EMU_LOCK();
    EMU_EXPECT(find(library), CUDA_ERROR_INVALID_HANDLE, "%p is no library", (void *)library);
    EMU_EXPECT(!find(library)->name || strcmp(find(library)->name, name) == 0, CUDA_ERROR_NOT_FOUND,
               "the library has no kernel named %s", name);
    *pKernel = (CUkernel)library;
    return CUDA_SUCCESS;
}

// Stands for every compiled kernel in the program's symbol table, where launches get their limits.
static void compiled_kernel(void) {}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    EMU_LOCK();
    const module *kernel = find(f);
    EMU_EXPECT(kernel, CUDA_ERROR_INVALID_HANDLE, "%p is no kernel", (void *)f);
    EMU_EXPECT(kernelParams && !extra, CUDA_ERROR_NOT_SUPPORTED, "only kernelParams is emulated");
    EMU_EXPECT(kernel->cubin.capability / 10 == emu_machine.capability / 10 &&
                   kernel->cubin.capability <= emu_machine.capability,
               CUDA_ERROR_NO_BINARY_FOR_GPU, "code for sm_%d cannot run on sm_%d",
               kernel->cubin.capability, emu_machine.capability);
    cudaLaunchConfig_t config = {.gridDim = {gridDimX, gridDimY, gridDimZ},
                                 .blockDim = {blockDimX, blockDimY, blockDimZ},
                                 .dynamicSmemBytes = sharedMemBytes,
                                 .stream = hStream};
    if (emu_is_wrong("nvrtc")) config.blockDim.x = 1;
    cudaError_t error = emu_launch_as(kernel->cubin.label, &config, (const void *)compiled_kernel,
                                      kernel->run_thread, kernelParams[0], kernel->parameter_bytes);
    return (CUresult)error;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = cudaGetErrorString((cudaError_t)error);
    return CUDA_SUCCESS;
}

// The hooks of kernels/access.c, under names that a compiled kernel can reach.
// NOLINTBEGIN(bugprone-reserved-identifier)
void __tsan_read_range(void *address, size_t bytes);
void __tsan_write_range(void *address, size_t bytes);
void __ubsan_handle_type_mismatch_v1(void *site, void *address);
// NOLINTEND(bugprone-reserved-identifier)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

void emu_compiled_read(void *address, size_t bytes) {
    __tsan_read_range(address, bytes);
}

void emu_compiled_write(void *address, size_t bytes) {
    __tsan_write_range(address, bytes);
}

void emu_compiled_misalignment(void *site, void *address) {
    __ubsan_handle_type_mismatch_v1(site, address);
}
