// The state of the emulated tensor cores. include/emulated_tensor_cores.h has their instructions.
#ifndef TILEGRAD_EMULATOR_TENSOR_CORES_H
#define TILEGRAD_EMULATOR_TENSOR_CORES_H

// Starts a grid, and forgets what a kernel that crashed left unfinished.
void emu_reset_tensor_cores(void);

#endif
