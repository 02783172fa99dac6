/* Builds, plans and launches a tg_cudnn_graph through the descriptors of cuDNN's backend API. */
#ifdef TG_WITH_CUDNN

#include "ops/cuda/cudnn_graph.cuh"

#include <string.h>

using graph = tg_cudnn_graph;
using tensor = tg_graph_tensor;

static const cudnnDataType_t F32 = CUDNN_DATA_FLOAT;

tg_graph_layout tg_dense_layout(int64_t a, int64_t b, int64_t rows, int64_t columns) {
    return {{a, b, rows, columns}, {b * rows * columns, rows * columns, columns, 1}};
}

tg_graph_layout tg_transposed(tg_graph_layout layout) {
    const int64_t *d = layout.dims, *s = layout.strides;
    return {{d[0], d[1], d[3], d[2]}, {s[0], s[1], s[3], s[2]}};
}

static tg_graph_layout dense_like(const tensor &x) {
    const int64_t *d = x.layout.dims;
    return tg_dense_layout(d[0], d[1], d[2], d[3]);
}

/* cuDNN's execution plan may point into the descriptors that it was made from, so all of them are
 * kept until `release`. */
graph::descriptor graph::create(cudnnBackendDescriptorType_t type) {
    if (!status && descriptor_count == MOST_DESCRIPTORS) status = CUDNN_STATUS_INTERNAL_ERROR;
    if (!status) status = dnn->cudnnBackendCreateDescriptor(type, &descriptors[descriptor_count]);
    return status ? nullptr : descriptors[descriptor_count++];
}

void graph::set(descriptor on, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                const void *values, int64_t count) {
    if (!status) status = dnn->cudnnBackendSetAttribute(on, name, type, count, values);
}

void graph::link(descriptor on, cudnnBackendAttributeName_t name, descriptor other) {
    if (other) set(on, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &other);
}

int64_t graph::get(descriptor from, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, void *values, int64_t most) {
    int64_t count = 0;
    if (!status) status = dnn->cudnnBackendGetAttribute(from, name, type, most, &count, values);
    return status ? 0 : tg_min64(count, most);
}

graph::descriptor graph::finalize(descriptor finished) {
    if (!status) status = dnn->cudnnBackendFinalize(finished);
    return finished;
}

/* A port's tensor has the port's number as its id. Higher ids are virtual tensors, which exist only
 * between the graph's operations. */
tensor graph::describe(int64_t id, const tg_graph_layout &layout, cudnnDataType_t type) {
    const int64_t alignment = TG_GRAPH_ALIGNMENT;
    const bool is_virtual = id >= TG_GRAPH_PORTS, is_number = !is_virtual && ports[id] == NUMBER;
    descriptor made = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(made, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id);
    set(made, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type);
    set(made, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, layout.dims, 4);
    set(made, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, layout.strides, 4);
    set(made, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment);
    set(made, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, &is_virtual);
    set(made, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, &is_number);
    return {finalize(made), layout};
}

tensor graph::in_memory(int port, const tg_graph_layout &layout, cudnnDataType_t type) {
    ports[port] = ADDRESS;
    return describe(port, layout, type);
}

tensor graph::scalar(int port) {
    ports[port] = NUMBER;
    return describe(port, tg_dense_layout(1, 1, 1, 1), F32);
}

tensor graph::between_ops(const tg_graph_layout &layout, cudnnDataType_t type) {
    return describe(TG_GRAPH_PORTS + descriptor_count, layout, type);
}

void graph::append(descriptor operation) {
    if (!status && operation_count == MOST_OPERATIONS) status = CUDNN_STATUS_INTERNAL_ERROR;
    if (!status) operations[operation_count++] = finalize(operation);
}

tensor graph::product(const tensor &a, const tensor &b, const tensor &result) {
    descriptor settings = create(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    set(settings, CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &F32);
    descriptor operation = create(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    link(operation, CUDNN_ATTR_OPERATION_MATMUL_DESC, finalize(settings));
    link(operation, CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor);
    append(operation);
    return result;
}

tensor graph::reduce(cudnnReduceTensorOp_t how, const tensor &x, const tensor &result) {
    descriptor settings = create(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    set(settings, CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, &how);
    set(settings, CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &F32);
    descriptor operation = create(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    link(operation, CUDNN_ATTR_OPERATION_REDUCTION_DESC, finalize(settings));
    link(operation, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor);
    append(operation);
    return result;
}

tensor graph::view(const tensor &x, const tensor &result) {
    descriptor operation = create(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
    link(operation, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor);
    append(operation);
    return result;
}

static cudnnDataType_t precision_of(cudnnPointwiseMode_t mode) {
    return mode >= CUDNN_POINTWISE_CMP_EQ && mode <= CUDNN_POINTWISE_CMP_LE ? CUDNN_DATA_BOOLEAN
                                                                            : F32;
}

/* The settings of a pointwise operation, not yet finalized, so that the caller can add to them. */
graph::descriptor graph::formula(cudnnPointwiseMode_t mode) {
    const cudnnDataType_t precision = precision_of(mode);
    descriptor made = create(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    set(made, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, &mode);
    set(made, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, &precision);
    return made;
}

tensor graph::apply(descriptor settings, const tensor &result, const tensor &x, const tensor &b,
                    const tensor &condition) {
    descriptor operation = create(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    link(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, finalize(settings));
    link(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_POINTWISE_TDESC, condition.descriptor);
    link(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor);
    append(operation);
    return result;
}

tensor graph::map_into(const tensor &result, cudnnPointwiseMode_t mode, const tensor &x,
                       const tensor &b, const tensor &condition) {
    return apply(formula(mode), result, x, b, condition);
}

tensor graph::map(cudnnPointwiseMode_t mode, const tensor &x, const tensor &b,
                  const tensor &condition) {
    return map_into(between_ops(dense_like(x), precision_of(mode)), mode, x, b, condition);
}

tensor graph::index_along(int64_t axis, const tensor &x) {
    descriptor settings = formula(CUDNN_POINTWISE_GEN_INDEX);
    set(settings, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, &axis);
    return apply(settings, between_ops(dense_like(x), CUDNN_DATA_INT32), x, {}, {});
}

/* Clears a status that only says that cuDNN has no engine for this graph. One that says that a part
 * of cuDNN is missing stays a failure, since the user can mend that. */
void graph::forgive_refusal() {
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
        status != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING &&
        status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE)
        status = CUDNN_STATUS_SUCCESS;
}

bool graph::is_deterministic(descriptor choice) {
    descriptor engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(choice, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &engine);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes,
                        CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    for (int64_t n = 0; n < count; n++)
        if (notes[n] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) return false;
    return !status;
}

void graph::try_engine(descriptor choice, int64_t most_workspace) {
    descriptor candidate = create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set(candidate, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &dnn->handle);
    link(candidate, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, choice);
    get(finalize(candidate), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
        &workspace_bytes);
    if (!status && workspace_bytes <= most_workspace) execution = candidate;
    forgive_refusal();
}

bool graph::plan(const tg_call *call, int64_t most_workspace) {
    descriptor whole = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set(whole, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &dnn->handle);
    set(whole, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations,
        operation_count);

    const cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    descriptor heuristics = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    link(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, finalize(whole));
    set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
    descriptor choices[MOST_CHOICES];
    for (descriptor &choice : choices) choice = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = get(finalize(heuristics), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                        CUDNN_TYPE_BACKEND_DESCRIPTOR, choices, MOST_CHOICES);
    forgive_refusal();

    for (int64_t c = 0; c < count && !execution; c++)
        if (is_deterministic(choices[c])) try_engine(choices[c], most_workspace);
    return tg_cudnn_succeeded(call, *dnn, status);
}

bool graph::has_engine() const {
    return execution;
}

/* cuDNN takes a launch's addresses as a descriptor on the host, which cannot be changed. They
 * differ from step to step, so each launch has its own. */
bool graph::launch(const tg_call *call, const tg_graph_arguments &arguments) {
    void *workspace = tg_call_workspace_for(call, TG_FOR_LIBRARY, workspace_bytes);
    if (!workspace) return false;
    int64_t ids[TG_GRAPH_PORTS], count = 0;
    const void *addresses[TG_GRAPH_PORTS];
    for (int port = 0; port < TG_GRAPH_PORTS; port++) {
        if (ports[port] == UNUSED) continue;
        ids[count] = port;
        addresses[count++] =
            ports[port] == NUMBER ? &arguments.numbers[port] : arguments.addresses[port];
    }
    descriptor pack = nullptr;
    status = dnn->cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack);
    set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids, count);
    set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses, count);
    set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace);
    finalize(pack);
    if (!status) status = dnn->cudnnBackendExecute(dnn->handle, execution, pack);
    bool is_launched = tg_cudnn_succeeded(call, *dnn, status);
    if (pack) dnn->cudnnBackendDestroyDescriptor(pack);
    return is_launched;
}

void graph::release() {
    while (descriptor_count > 0)
        dnn->cudnnBackendDestroyDescriptor(descriptors[--descriptor_count]);
}

#endif
