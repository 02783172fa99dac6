// Checks each load and store of a kernel, through the calls that -fsanitize=thread inserts.
#ifndef TILEGRAD_EMULATOR_ACCESS_H
#define TILEGRAD_EMULATOR_ACCESS_H

#include "kernels/launch.h"

// Host code in .cu files is instrumented too, and is not checked.
extern _Thread_local bool emu_in_kernel;

// What `extern __shared__ T tg_dynamic_shared[]` refers to.
extern _Thread_local char tg_dynamic_shared[];

// The stack of the running thread: its local memory.
extern emu_span emu_local_memory;

// Starts a block, whose shared memory is garbage.
void emu_begin_block_accesses(const emu_grid *grid, int device);

// For an emulated instruction, whose accesses the compiler does not see.
void emu_check_access(const void *address, size_t bytes, bool writes);

// For a page fault in a kernel, from an access that was not instrumented. Opens the page if the
// kernel may use it, and otherwise ends the kernel.
void emu_check_unseen_access(const void *address);

#endif
