// A kernel launch, from its checks to the running of its threads.
#ifndef TILEGRAD_EMULATOR_LAUNCH_H
#define TILEGRAD_EMULATOR_LAUNCH_H

#include "include/emulated_device.h"
#include "runtime/memory.h"

enum {
    EMU_WARP_SIZE = 32,
    EMU_MAX_BLOCK_THREADS = 1024,
    EMU_MAX_SHARED_BYTES = 227 << 10,
};

typedef struct {
    const char *name;
    dim3 grid, block;
    size_t dynamic_shared_bytes;
    emu_thread_body *body;
    emu_span closure;
} emu_grid;

// CUDA's built-in variables, for the thread that is running.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

void emu_run_grid(const emu_grid *grid, int device);

// Ends the running kernel, from one of its threads, and leaves its device with a sticky error.
EMU_PRINTF(2) _Noreturn void emu_kernel_fault(cudaError_t error, const char *format, ...);

void emu_forget_kernel_attributes(int device);

// As emu_launch, for a kernel whose name is not that of its symbol.
cudaError_t emu_launch_as(const char *name, const cudaLaunchConfig_t *config, const void *kernel,
                          emu_thread_body *body, const void *closure, size_t closure_bytes);

#endif
