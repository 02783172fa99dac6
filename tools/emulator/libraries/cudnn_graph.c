#include "libraries/cudnn_graph.h"

#include <string.h>

#define REQUIRE_SHAPE(condition, ...)                                                              \
    EMU_EXPECT(condition, CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH, __VA_ARGS__)
#define REQUIRE_EMULATED(condition, what)                                                          \
    EMU_EXPECT(condition, CUDNN_STATUS_NOT_SUPPORTED, "cuDNN: %s is not emulated", what)

cudnnStatus_t emu_read_graph_tensor(const emu_descriptor *descriptor, emu_graph_tensor *tensor) {
    const emu_attribute *dims = emu_attribute_of(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS);
    const emu_attribute *strides = emu_attribute_of(descriptor, CUDNN_ATTR_TENSOR_STRIDES);
    emu_graph_tensor t = {.id = EMU_VALUE(descriptor, TENSOR_UNIQUE_ID).integer,
                          .alignment = EMU_VALUE(descriptor, TENSOR_BYTE_ALIGNMENT).integer,
                          .type = EMU_VALUE(descriptor, TENSOR_DATA_TYPE).enumerator,
                          .is_virtual = EMU_VALUE(descriptor, TENSOR_IS_VIRTUAL).flag,
                          .is_by_value = EMU_VALUE(descriptor, TENSOR_IS_BY_VALUE).flag};
    t.array.type = emu_cudnn_type(t.type);
    EMU_CUDNN_REQUIRE(dims->count == strides->count, "tensor %ld has %d sizes and %d strides", t.id,
                      dims->count, strides->count);
    REQUIRE_EMULATED(dims->count == 4, "a tensor without four axes");
    for (int axis = 0; axis < 4; axis++) {
        t.array.size[axis] = dims->at[axis].integer;
        t.array.stride[axis] = strides->at[axis].integer;
        EMU_CUDNN_REQUIRE(t.array.size[axis] > 0 && t.array.stride[axis] > 0,
                          "tensor %ld: the size and stride of axis %d must be positive", t.id,
                          axis);
    }
    bool is_whole = t.type == CUDNN_DATA_INT32 || t.type == CUDNN_DATA_BOOLEAN;
    REQUIRE_EMULATED(t.array.type != EMU_UNSUPPORTED || (is_whole && t.is_virtual),
                     "a tensor's type");
    EMU_CUDNN_REQUIRE(t.alignment > 0 &&
                          (is_whole || t.alignment % (int64_t)emu_type_bytes(t.array.type) == 0),
                      "tensor %ld: the alignment %ld does not suit its type", t.id, t.alignment);
    EMU_CUDNN_REQUIRE(!t.is_by_value || (!t.is_virtual && emu_element_count(&t.array) == 1),
                      "tensor %ld is passed by value, so it must be a scalar and not virtual",
                      t.id);
    *tensor = t;
    return CUDNN_STATUS_SUCCESS;
}

// Operations are joined by the ids of their tensors.
static cudnnStatus_t add_tensor(emu_graph *graph, void *handle, int *index) {
    const emu_descriptor *descriptor;
    emu_graph_tensor t;
    EMU_TRY(emu_find_final_of(CUDNN_BACKEND_TENSOR_DESCRIPTOR, handle, &descriptor));
    EMU_TRY(emu_read_graph_tensor(descriptor, &t));
    for (*index = 0; *index < graph->tensor_count; ++*index) {
        const emu_graph_tensor *known = &graph->tensors[*index];
        if (known->id != t.id) continue;
        EMU_CUDNN_REQUIRE(known->type == t.type && known->is_virtual == t.is_virtual &&
                              !memcmp(known->array.size, t.array.size, sizeof t.array.size) &&
                              !memcmp(known->array.stride, t.array.stride, sizeof t.array.stride),
                          "two tensors that differ have the id %ld", t.id);
        return CUDNN_STATUS_SUCCESS;
    }
    graph->tensors[graph->tensor_count++] = t;
    return CUDNN_STATUS_SUCCESS;
}

// 0 for a mode that is not emulated.
static int inputs_of(cudnnPointwiseMode_t mode) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP:
    case CUDNN_POINTWISE_LOG:
    case CUDNN_POINTWISE_GEN_INDEX: return 1;
    case CUDNN_POINTWISE_ADD:
    case CUDNN_POINTWISE_SUB:
    case CUDNN_POINTWISE_MUL:
    case CUDNN_POINTWISE_DIV:
    case CUDNN_POINTWISE_CMP_GE: return 2;
    case CUDNN_POINTWISE_BINARY_SELECT: return 3;
    default: return 0;
    }
}

static const int64_t *input_size(const emu_graph *graph, const emu_operation *op, int input) {
    return graph->tensors[op->inputs[input]].array.size;
}

static cudnnStatus_t check_pointwise(const emu_graph *graph, const emu_operation *op) {
    REQUIRE_EMULATED(inputs_of(op->mode) > 0, "a pointwise mode");
    EMU_CUDNN_REQUIRE(op->input_count == inputs_of(op->mode), "pointwise mode %d takes %d inputs",
                      op->mode, inputs_of(op->mode));
    EMU_CUDNN_REQUIRE(op->mode != CUDNN_POINTWISE_GEN_INDEX || (op->axis >= 0 && op->axis < 4),
                      "an index needs an axis");
    const int64_t *y = graph->tensors[op->result].array.size;
    for (int i = 0; i < op->input_count; i++)
        for (int axis = 0; axis < 4; axis++)
            REQUIRE_SHAPE(input_size(graph, op, i)[axis] == y[axis] ||
                              input_size(graph, op, i)[axis] == 1,
                          "pointwise input %d does not broadcast along axis %d", i, axis);
    return CUDNN_STATUS_SUCCESS;
}

// Along the two outer axes, several neighbours may share one matrix, as grouped heads do.
static cudnnStatus_t check_matmul(const emu_graph *graph, const emu_operation *op) {
    const int64_t *a = input_size(graph, op, 0), *b = input_size(graph, op, 1);
    const int64_t *c = graph->tensors[op->result].array.size;
    REQUIRE_SHAPE(a[2] == c[2] && a[3] == b[2] && b[3] == c[3],
                  "a product of %ldx%ld and %ldx%ld is not %ldx%ld", a[2], a[3], b[2], b[3], c[2],
                  c[3]);
    for (int axis = 0; axis < 2; axis++)
        REQUIRE_SHAPE(c[axis] % a[axis] == 0 && c[axis] % b[axis] == 0 &&
                          (c[axis] == a[axis] || c[axis] == b[axis]),
                      "the batches of a product do not broadcast along axis %d", axis);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_operation(const emu_graph *graph, const emu_operation *op) {
    const emu_array *x = &graph->tensors[op->inputs[0]].array,
                    *y = &graph->tensors[op->result].array;
    switch (op->kind) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return check_pointwise(graph, op);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return check_matmul(graph, op);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        REQUIRE_EMULATED(op->mode == CUDNN_REDUCE_TENSOR_ADD || op->mode == CUDNN_REDUCE_TENSOR_MAX,
                         "a kind of reduction");
        for (int axis = 0; axis < 4; axis++)
            REQUIRE_SHAPE(x->size[axis] % y->size[axis] == 0,
                          "a reduction's result does not divide its input along axis %d", axis);
        return CUDNN_STATUS_SUCCESS;
    default:
        REQUIRE_SHAPE(emu_element_count(x) == emu_element_count(y),
                      "a reshape changes the count of elements");
        return CUDNN_STATUS_SUCCESS;
    }
}

// 0 is the name of no operand, and so ends a list.
static const struct {
    cudnnBackendDescriptorType_t kind;
    cudnnBackendAttributeName_t inputs[EMU_MOST_INPUTS], result, settings, mode;
} forms[] = {
    {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
      CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
     CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
     CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
     CUDNN_ATTR_POINTWISE_MODE},
    {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
     CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
     CUDNN_ATTR_OPERATION_REDUCTION_DESC,
     CUDNN_ATTR_REDUCTION_OPERATOR},
    {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
     .result = CUDNN_ATTR_OPERATION_MATMUL_CDESC},
    {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_RESHAPE_XDESC},
     .result = CUDNN_ATTR_OPERATION_RESHAPE_YDESC},
};

cudnnStatus_t emu_add_operation(emu_graph *graph, void *operation) {
    EMU_CUDNN_REQUIRE(emu_handle_is(operation, EMU_BACKEND), "cuDNN: an operation is not live");
    const emu_descriptor *given = operation, *settings;
    size_t f = 0;
    while (f < EMU_COUNT(forms) && forms[f].kind != given->type) f++;
    EMU_CUDNN_REQUIRE(f < EMU_COUNT(forms), "a descriptor of type %d is no operation", given->type);

    emu_operation op = {.kind = given->type, .axis = -1};
    if (forms[f].settings) {
        EMU_TRY(
            emu_find_final(emu_attribute_of(given, forms[f].settings)->at[0].pointer, &settings));
        op.mode = emu_attribute_of(settings, forms[f].mode)->at[0].enumerator;
        const emu_attribute *axis = emu_attribute_of(settings, CUDNN_ATTR_POINTWISE_AXIS);
        if (axis->count) op.axis = axis->at[0].integer;
    }
    for (; op.input_count < EMU_MOST_INPUTS; op.input_count++) {
        void *input = emu_attribute_of(given, forms[f].inputs[op.input_count])->at[0].pointer;
        if (!input) break;
        EMU_TRY(add_tensor(graph, input, &op.inputs[op.input_count]));
    }
    EMU_TRY(add_tensor(graph, emu_attribute_of(given, forms[f].result)->at[0].pointer, &op.result));
    emu_graph_tensor *result = &graph->tensors[op.result];
    EMU_CUDNN_REQUIRE(!result->is_result && !result->is_by_value,
                      "tensor %ld is written twice, or is passed by value", result->id);
    result->is_result = true;
    graph->operations[graph->operation_count++] = op;
    return check_operation(graph, &op);
}

// The caller may list the operations in any order.
static cudnnStatus_t sort_operations(emu_graph *graph) {
    bool is_ready[EMU_MOST_TENSORS];
    for (int t = 0; t < graph->tensor_count; t++)
        is_ready[t] = !graph->tensors[t].is_result && !graph->tensors[t].is_virtual;
    emu_operation *end = graph->operations + graph->operation_count;
    for (emu_operation *place = graph->operations; place < end; place++) {
        emu_operation *next = place;
        for (; next < end; next++) {
            int i = 0;
            while (i < next->input_count && is_ready[next->inputs[i]]) i++;
            if (i == next->input_count) break;
        }
        EMU_CUDNN_REQUIRE(next < end,
                          "the graph has a cycle, or a virtual tensor that nothing writes");
        emu_operation chosen = *next;
        *next = *place;
        *place = chosen;
        is_ready[chosen.result] = true;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emu_read_graph(void *operation_graph, emu_graph *graph) {
    const emu_descriptor *given = operation_graph;
    EMU_CUDNN_REQUIRE(emu_handle_is(given, EMU_BACKEND) &&
                          given->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                      "cuDNN: the graph is not live");
    const emu_attribute *listed = emu_attribute_of(given, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    graph->tensor_count = graph->operation_count = 0;
    for (int o = 0; o < listed->count; o++)
        EMU_TRY(emu_add_operation(graph, listed->at[o].pointer));
    return sort_operations(graph);
}
