// Runs a graph one operation at a time, in double, and rounds each result to its tensor's type.
#include "libraries/cudnn_graph.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const emu_array *array;
    double *values; // Packed, with the last axis fastest.
} operand;

// Where element `at` of an array falls in one whose sizes divide its own.
static int64_t place_in(const emu_array *smaller, const emu_array *larger, int64_t at) {
    int64_t place = 0, step = 1;
    for (int axis = 3; axis >= 0; axis--) {
        int64_t size = larger->size[axis];
        place += at % size * smaller->size[axis] / size * step;
        step *= smaller->size[axis];
        at /= size;
    }
    return place;
}

static double formula(cudnnPointwiseMode_t mode, const double *in) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP: return exp(in[0]);
    case CUDNN_POINTWISE_LOG: return log(in[0]);
    case CUDNN_POINTWISE_ADD: return in[0] + in[1];
    case CUDNN_POINTWISE_SUB: return in[0] - in[1];
    case CUDNN_POINTWISE_MUL: return in[0] * in[1];
    case CUDNN_POINTWISE_DIV: return in[0] / in[1];
    case CUDNN_POINTWISE_CMP_GE: return in[0] >= in[1];
    case CUDNN_POINTWISE_BINARY_SELECT: return in[2] != 0 ? in[0] : in[1];
    default: abort();
    }
}

static void run_pointwise(const emu_operation *op, const operand *inputs, operand y) {
    int64_t count = (int64_t)emu_element_count(y.array), step = 1;
    for (int64_t axis = 3; axis > op->axis; axis--) step *= y.array->size[axis];
    for (int64_t at = 0; at < count; at++) {
        double in[EMU_MOST_INPUTS] = {0};
        for (int i = 0; i < op->input_count; i++)
            in[i] = inputs[i].values[place_in(inputs[i].array, y.array, at)];
        int64_t index = op->axis < 0 ? 0 : at / step % y.array->size[op->axis];
        y.values[at] =
            op->mode == CUDNN_POINTWISE_GEN_INDEX ? (double)index : formula(op->mode, in);
    }
}

static void run_reduction(cudnnReduceTensorOp_t mode, operand x, operand y) {
    bool is_sum = mode == CUDNN_REDUCE_TENSOR_ADD;
    for (size_t at = 0; at < emu_element_count(y.array); at++)
        y.values[at] = is_sum ? 0 : -INFINITY;
    for (size_t at = 0; at < emu_element_count(x.array); at++) {
        double *result = &y.values[place_in(y.array, x.array, (int64_t)at)];
        *result = is_sum ? *result + x.values[at] : fmax(*result, x.values[at]);
    }
}

static const double *matrix_for(operand factor, const int64_t *result_size, int64_t batch) {
    const int64_t *size = factor.array->size;
    int64_t outer = batch / result_size[1] * size[0] / result_size[0];
    int64_t inner = batch % result_size[1] * size[1] / result_size[1];
    return factor.values + (outer * size[1] + inner) * size[2] * size[3];
}

// Tensor cores take two factors of one type, so a wider one is rounded on its way in.
static void run_matmul(operand a, operand b, operand c) {
    const int64_t *size = c.array->size, m = size[2], n = size[3], k = a.array->size[3];
    double *left = emu_allocate((size_t)(m * k) * sizeof *left);
    for (int64_t batch = 0; batch < size[0] * size[1]; batch++) {
        const double *given = matrix_for(a, size, batch);
        for (int64_t at = 0; at < m * k; at++) left[at] = emu_round(given[at], b.array->type);
        emu_multiply_add(m, n, k, left, k, 1, matrix_for(b, size, batch), c.values + batch * m * n);
    }
    free(left);
}

static int64_t offset_of(const emu_array *array, int64_t at) {
    int64_t offset = 0;
    for (int axis = 3; axis >= 0; at /= array->size[axis--])
        offset += at % array->size[axis] * array->stride[axis];
    return offset;
}

// The same memory under other sizes and strides. What the input does not cover reads as NaN.
static void run_reshape(operand x, operand y) {
    int64_t count = (int64_t)emu_element_count(x.array);
    int64_t span = offset_of(x.array, count - 1) + 1;
    double *memory = emu_allocate((size_t)span * sizeof *memory);
    for (int64_t at = 0; at < span; at++) memory[at] = NAN;
    for (int64_t at = 0; at < count; at++) memory[offset_of(x.array, at)] = x.values[at];
    for (int64_t at = 0; at < count; at++) {
        int64_t offset = offset_of(y.array, at);
        y.values[at] = offset < span ? memory[offset] : NAN;
    }
    free(memory);
}

static void run(const emu_operation *op, const operand *in, operand result) {
    switch (op->kind) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: run_pointwise(op, in, result); break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        run_reduction(op->mode, in[0], result);
        break;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: run_matmul(in[0], in[1], result); break;
    default: run_reshape(in[0], result); break;
    }
}

static double *first_values(const emu_graph_tensor *tensor) {
    if (!tensor->is_result && !tensor->is_by_value) return emu_gather(&tensor->array, false);
    double *values = emu_allocate(emu_element_count(&tensor->array) * sizeof *values);
    if (tensor->is_by_value) values[0] = tensor->value;
    return values;
}

void emu_interpret(const emu_graph *graph, double error) {
    operand all[EMU_MOST_TENSORS];
    for (int t = 0; t < graph->tensor_count; t++)
        all[t] = (operand){&graph->tensors[t].array, first_values(&graph->tensors[t])};
    for (int o = 0; o < graph->operation_count; o++) {
        const emu_operation *op = &graph->operations[o];
        operand inputs[EMU_MOST_INPUTS], result = all[op->result];
        for (int i = 0; i < EMU_MOST_INPUTS; i++) inputs[i] = all[op->inputs[i]];
        run(op, inputs, result);
        if (result.array->type == EMU_UNSUPPORTED) continue;
        bool is_virtual = graph->tensors[op->result].is_virtual;
        for (size_t at = 0; at < emu_element_count(result.array); at++)
            result.values[at] =
                emu_round(result.values[at] * (is_virtual ? 1 : error), result.array->type);
        if (!is_virtual) emu_scatter(result.array, result.values);
    }
    for (int t = 0; t < graph->tensor_count; t++) free(all[t].values);
}
