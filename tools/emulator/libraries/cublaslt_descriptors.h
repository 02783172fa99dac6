// What cuBLASLt's opaque structs hold. A caller may own their memory, so each starts with a tag.
#ifndef TILEGRAD_EMULATOR_CUBLASLT_DESCRIPTORS_H
#define TILEGRAD_EMULATOR_CUBLASLT_DESCRIPTORS_H

#include "libraries/matmul.h"

#include <cublasLt.h>

typedef enum {
    EMU_LAYOUT_TAG = 0x6c61796f,
    EMU_OPERATION_TAG,
    EMU_PREFERENCE_TAG,
    EMU_ALGORITHM_TAG,
} emu_tag;

typedef struct {
    emu_tag tag;
    int32_t type, order, batch_count;
    int64_t rows, columns, leading_dimension, batch_stride;
} emu_layout;

typedef struct {
    emu_tag tag;
    int32_t compute, scale, pointer_mode, transpose_a, transpose_b, epilogue, bias_type;
    const void *bias;
    int64_t bias_batch_stride;
    const void *auxiliary;
    int64_t auxiliary_leading_dimension;
} emu_operation;

typedef struct {
    emu_tag tag;
    uint32_t alignment[4]; // Of A, B, C and D.
    uint32_t reduction_schemes;
    uint64_t workspace_bytes;
} emu_preference;

// Copies a descriptor's contents out, if it is an initialized one of that kind.
cublasStatus_t emu_read_descriptor(const void *descriptor, emu_tag tag, void *contents,
                                   size_t bytes);

#endif
