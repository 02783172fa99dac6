// What kernels compiled for the host call in the emulator.
#ifndef TILEGRAD_EMULATED_DEVICE_H
#define TILEGRAD_EMULATED_DEVICE_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Here __launch_bounds__ puts this many no-ops for each allowed thread before a kernel's first
// instruction, and a launch counts them to learn the bound. No other attribute both survives on
// GCC's templates and can be found from a function's address.
#define EMU_NOPS_PER_THREAD 4

typedef void emu_thread_body(const void *closure);

// Copies the closure, which holds the kernel's parameters, and later calls `body` on it per thread.
cudaError_t emu_launch(const cudaLaunchConfig_t *config, const void *kernel, emu_thread_body *body,
                       const void *closure, size_t closure_bytes);

// Waits for the whole block, and returns how many of its threads gave a true predicate.
int emu_barrier(int predicate, const char *file, int line);

typedef enum {
    EMU_SYNC_WARP,
    EMU_BALLOT,
    EMU_ANY,
    EMU_ALL,
    EMU_SHUFFLE_INDEX,
    EMU_SHUFFLE_UP,
    EMU_SHUFFLE_DOWN,
    EMU_SHUFFLE_XOR,
} emu_warp_operation;

// Both wait for the lanes of the mask that have not exited.
uint64_t emu_shuffle(emu_warp_operation operation, unsigned mask, uint64_t value, unsigned operand,
                     int width);
unsigned emu_vote(emu_warp_operation operation, unsigned mask, int predicate);

__attribute__((noreturn)) void emu_trap(void);

#ifdef __cplusplus
}
#endif
#endif
