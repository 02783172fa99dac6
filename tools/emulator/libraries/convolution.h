// The arithmetic of cuDNN's three convolution passes.
#ifndef TILEGRAD_EMULATOR_CONVOLUTION_H
#define TILEGRAD_EMULATOR_CONVOLUTION_H

#include "libraries/cudnn_descriptors.h"

// A pass is named by the operand that it writes, or whose gradient it writes.
typedef enum { EMU_X, EMU_FILTERS, EMU_Y, EMU_OPERANDS } emu_operand;

typedef struct {
    const char *call;
    emu_operand result;
    emu_array operands[EMU_OPERANDS];
    struct cudnnConvolutionStruct geometry;
    emu_scales scales;
    bool deterministic;
    void *workspace;
    size_t workspace_bytes;
} emu_convolution;

// The work of a stream; its arguments are an emu_convolution.
void emu_run_convolution(const void *arguments, int device);

#endif
