// What the emulated NVRTC gives as a kernel's machine code.
#ifndef TILEGRAD_EMULATOR_NVRTC_H
#define TILEGRAD_EMULATOR_NVRTC_H

#include <limits.h>

#define EMU_CUBIN_MARK "emulated cubin"

typedef struct {
    char mark[sizeof EMU_CUBIN_MARK];
    int capability;
    char label[32]; // "compiled-" and a hash of all that went into it.
    char shared_object[PATH_MAX];
} emu_cubin;

#endif
