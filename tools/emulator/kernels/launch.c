#include "kernels/launch.h"

#include "kernels/symbols.h"
#include "kernels/touches.h"
#include "runtime/stream.h"

#include <stdlib.h>
#include <string.h>

// The product is built for sm_80 and later.
enum { OLDEST_CAPABILITY = 80 };

typedef struct shared_limit {
    struct shared_limit *next;
    const void *kernel;
    int bytes;
} shared_limit;

// What cudaFuncSetAttribute has allowed, newest first. On a card too it holds for one device.
static shared_limit *shared_limits[EMU_MAX_DEVICES];

static shared_limit *find_shared_limit(const void *kernel) {
    shared_limit *limit = shared_limits[emu_current_device];
    while (limit && limit->kernel != kernel) limit = limit->next;
    return limit;
}

void emu_forget_kernel_attributes(int device) {
    while (shared_limits[device]) {
        shared_limit *limit = shared_limits[device];
        shared_limits[device] = limit->next;
        free(limit);
    }
}

static int thread_bound(const unsigned char *kernel) {
    // Unless it is told a bound, the compiler may give each thread 255 of a block's 65536
    // registers.
    enum { NOP = 0x90, WITHOUT_BOUND = 256 };
    int nops = 0;
    while (kernel[-1 - nops] == NOP) nops++;
    int bound = nops / EMU_NOPS_PER_THREAD;
    if (bound == 0) return WITHOUT_BOUND;
    return bound < EMU_MAX_BLOCK_THREADS ? bound : EMU_MAX_BLOCK_THREADS;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    EMU_ENTER();
    EMU_REQUIRE_POINTER(attr);
    EMU_REQUIRE(emu_function_name(func), cudaErrorInvalidDeviceFunction,
                "%p is no function of this program, or the program was stripped", func);
    EMU_REQUIRE(emu_machine.capability >= OLDEST_CAPABILITY, cudaErrorNoKernelImageForDevice,
                "no kernel is built for sm_%d", emu_machine.capability);
    const shared_limit *limit = find_shared_limit(func);
    *attr = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = thread_bound(func),
        .numRegs = 32,
        .ptxVersion = OLDEST_CAPABILITY,
        .binaryVersion = emu_machine.capability,
        .maxDynamicSharedSizeBytes =
            limit ? limit->bytes : (int)emu_properties(emu_current_device).sharedMemPerBlock,
        .preferredShmemCarveout = cudaSharedmemCarveoutDefault,
    };
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value) {
    EMU_ENTER();
    struct cudaFuncAttributes attributes;
    EMU_TRY(cudaFuncGetAttributes(&attributes, func));
    if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) {
        EMU_REQUIRE(value >= -1 && value <= 100, cudaErrorInvalidValue, "bad carveout %d", value);
        return cudaSuccess;
    }
    EMU_REQUIRE(attr == cudaFuncAttributeMaxDynamicSharedMemorySize, cudaErrorInvalidValue,
                "function attribute %d is not emulated", attr);
    size_t most = emu_properties(emu_current_device).sharedMemPerBlockOptin;
    EMU_REQUIRE(value >= 0 && (size_t)value <= most, cudaErrorInvalidValue,
                "%d bytes of shared memory are past the limit of %zu", value, most);
    shared_limit *limit = find_shared_limit(func);
    if (!limit) {
        limit = emu_allocate(sizeof *limit);
        *limit = (shared_limit){.next = shared_limits[emu_current_device], .kernel = func};
        shared_limits[emu_current_device] = limit;
    }
    limit->bytes = value;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned flags) {
    EMU_ENTER();
    struct cudaFuncAttributes attributes;
    EMU_TRY(cudaFuncGetAttributes(&attributes, func));
    EMU_REQUIRE(numBlocks && blockSize > 0 && flags <= cudaOccupancyDisableCachingOverride,
                cudaErrorInvalidValue, "bad arguments to an occupancy query");
    struct cudaDeviceProp device = emu_properties(emu_current_device);
    int blocks = device.maxThreadsPerMultiProcessor / blockSize;
    size_t by_memory =
        device.sharedMemPerMultiprocessor / (dynamicSMemSize + device.reservedSharedMemPerBlock);
    if ((size_t)blocks > by_memory) blocks = (int)by_memory;
    if (blocks > device.maxBlocksPerMultiProcessor) blocks = device.maxBlocksPerMultiProcessor;
    *numBlocks = blockSize <= attributes.maxThreadsPerBlock ? blocks : 0;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func,
                                                          int blockSize, size_t dynamicSMemSize) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        numBlocks, func, blockSize, dynamicSMemSize, cudaOccupancyDefault);
}

static cudaError_t check_shape(const char *name, const char *what, dim3 shape, const int most[3]) {
    const unsigned sizes[] = {shape.x, shape.y, shape.z};
    for (int axis = 0; axis < 3; axis++)
        EMU_REQUIRE(sizes[axis] >= 1 && sizes[axis] <= (unsigned)most[axis],
                    cudaErrorInvalidConfiguration,
                    "the launch of %s is past the limits: %s.%c is %u, not 1 to %d", name, what,
                    'x' + axis, sizes[axis], most[axis]);
    return cudaSuccess;
}

static cudaError_t check_limits(const cudaLaunchConfig_t *config, const char *name,
                                const struct cudaFuncAttributes *kernel) {
    struct cudaDeviceProp device = emu_properties(emu_current_device);
    EMU_TRY(check_shape(name, "gridDim", config->gridDim, device.maxGridSize));
    EMU_TRY(check_shape(name, "blockDim", config->blockDim, device.maxThreadsDim));
    int threads = (int)(config->blockDim.x * config->blockDim.y * config->blockDim.z);
    EMU_REQUIRE(threads <= device.maxThreadsPerBlock, cudaErrorInvalidConfiguration,
                "the launch of %s is past the limits: %d threads in a block", name, threads);
    EMU_REQUIRE(threads <= kernel->maxThreadsPerBlock, cudaErrorInvalidValue,
                "the launch of %s is past the limits: %d threads, with __launch_bounds__(%d)", name,
                threads, kernel->maxThreadsPerBlock);
    EMU_REQUIRE(config->dynamicSmemBytes <= (size_t)kernel->maxDynamicSharedSizeBytes,
                cudaErrorInvalidValue,
                "the launch of %s is past the limits: %zu bytes of shared memory, of %d allowed",
                name, config->dynamicSmemBytes, kernel->maxDynamicSharedSizeBytes);
    EMU_REQUIRE(config->numAttrs == 0, cudaErrorNotSupported, "launch attributes are not emulated");
    return cudaSuccess;
}

static void run_launch(const void *arguments, int device) {
    emu_run_grid(arguments, device);
}

cudaError_t emu_launch_as(const char *name, const cudaLaunchConfig_t *config, const void *kernel,
                          emu_thread_body *body, const void *closure, size_t closure_bytes) {
    enum { CLOSURE_ALIGNMENT = 128 };
    EMU_ENTER();
    EMU_REQUIRE_POINTER(config);
    struct cudaFuncAttributes attributes;
    EMU_TRY(cudaFuncGetAttributes(&attributes, kernel));
    EMU_TRY(check_limits(config, name, &attributes));

    void *room;
    EMU_TRY(emu_enqueue_launch(config->stream, name, run_launch,
                               sizeof(emu_grid) + CLOSURE_ALIGNMENT + closure_bytes, &room));
    emu_grid *grid = room;
    char *copy = (char *)(grid + 1);
    copy += -(uintptr_t)copy % CLOSURE_ALIGNMENT;
    memcpy(copy, closure, closure_bytes);
    *grid = (emu_grid){.name = name,
                       .grid = config->gridDim,
                       .block = config->blockDim,
                       .dynamic_shared_bytes = config->dynamicSmemBytes,
                       .body = body,
                       .closure = {copy, closure_bytes}};
    emu_tell_of_launch(config->stream, (emulated_event){.kind = EMULATED_OWN_KERNEL, .name = name});
    return cudaSuccess;
}

cudaError_t emu_launch(const cudaLaunchConfig_t *config, const void *kernel, emu_thread_body *body,
                       const void *closure, size_t closure_bytes) {
    EMU_LOCK();
    return emu_launch_as(emu_function_name(kernel), config, kernel, body, closure, closure_bytes);
}
