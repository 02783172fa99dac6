// A graph of cuDNN's operations, copied out of its descriptors, and an interpreter for it.
#ifndef TILEGRAD_EMULATOR_CUDNN_GRAPH_H
#define TILEGRAD_EMULATOR_CUDNN_GRAPH_H

#include "libraries/cudnn_attributes.h"

enum { EMU_MOST_INPUTS = 3, EMU_MOST_TENSORS = EMU_MOST_ELEMENTS * (EMU_MOST_INPUTS + 1) };

typedef struct {
    int64_t id, alignment;
    emu_array array; // Its type is EMU_UNSUPPORTED for indices and truth values.
    cudnnDataType_t type;
    bool is_virtual, is_by_value, is_result;
    double value; // If it is passed by value.
} emu_graph_tensor;

typedef struct {
    cudnnBackendDescriptorType_t kind;
    int mode; // Of a pointwise operation or a reduction.
    int64_t axis;
    int input_count, inputs[EMU_MOST_INPUTS], result;
} emu_operation;

// Each operation comes after those whose results it reads.
typedef struct {
    int tensor_count, operation_count;
    emu_graph_tensor tensors[EMU_MOST_TENSORS];
    emu_operation operations[EMU_MOST_ELEMENTS];
} emu_graph;

// These check what they read.
cudnnStatus_t emu_read_graph_tensor(const emu_descriptor *descriptor, emu_graph_tensor *tensor);
cudnnStatus_t emu_add_operation(emu_graph *graph, void *operation);
cudnnStatus_t emu_read_graph(void *operation_graph, emu_graph *graph);

// The tensors in memory must have been opened. Each result there is multiplied by `error`.
void emu_interpret(const emu_graph *graph, double error);

#endif
