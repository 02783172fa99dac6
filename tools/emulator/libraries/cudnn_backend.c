// cuDNN's backend API from a finished descriptor on: heuristics, engines, plans and launches.
#include "libraries/cudnn_graph.h"

#include <stdlib.h>

// Two engines are offered. The first one's results vary from launch to launch, which exposes a
// caller that takes the first without checking that it is deterministic.
enum { VARYING_ENGINE };
enum { WORKSPACE_BYTES = 4096, FUSED_ALIGNMENT = 16, WIDEST_HEAD = 128 };

// Too large for the stack of every thread, and used only under the lock.
static emu_graph graph;

// What the fused attention engines ask of each matrix that a product reads from memory or writes
// there: a 16-bit type, and contiguous heads of a few aligned vectors.
static bool suits_fused_engines(const emu_graph_tensor *tensor) {
    const emu_array *a = &tensor->array;
    if (tensor->is_virtual) return true;
    int head_axis = a->stride[3] == 1 ? 3 : 2;
    if (emu_type_bytes(a->type) != 2 || tensor->alignment % FUSED_ALIGNMENT != 0 ||
        a->stride[head_axis] != 1 || a->size[head_axis] > WIDEST_HEAD)
        return false;
    for (int axis = 0; axis < 4; axis++)
        if ((axis == head_axis ? a->size[axis] : a->stride[axis]) * 2 % FUSED_ALIGNMENT != 0)
            return false;
    return true;
}

static int count_engines(void) {
    for (int o = 0; o < graph.operation_count; o++) {
        const emu_operation *op = &graph.operations[o];
        if (op->kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR &&
            !(suits_fused_engines(&graph.tensors[op->inputs[0]]) &&
              suits_fused_engines(&graph.tensors[op->inputs[1]]) &&
              suits_fused_engines(&graph.tensors[op->result])))
            return 0;
    }
    return emu_machine.cudnn_engines;
}

static cudnnStatus_t check_finished(emu_descriptor *self) {
    emu_graph_tensor tensor;
    switch (self->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: return emu_read_graph_tensor(self, &tensor);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        graph.tensor_count = graph.operation_count = 0;
        return emu_add_operation(&graph, self);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: return emu_read_graph(self, &graph);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        EMU_CUDNN_REQUIRE(emu_attribute_of(self, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->count ==
                              emu_attribute_of(self, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->count,
                          "a variant pack needs as many pointers as ids");
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        emu_complain("cuDNN: only engines that the heuristics chose are emulated");
        return CUDNN_STATUS_NOT_SUPPORTED;
    default: return CUDNN_STATUS_SUCCESS;
    }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    EMU_LOCK();
    emu_descriptor *self = descriptor;
    EMU_CUDNN_REQUIRE(emu_handle_is(self, EMU_BACKEND) && !self->is_final,
                      "%s: the descriptor is not live, or is already final", __func__);
    EMU_TRY(emu_check_required_attributes(self));
    EMU_TRY(check_finished(self));
    self->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

// Engines and their configurations are returned in empty descriptors that the caller made.
static cudnnStatus_t fill_engine(cudnnBackendDescriptorType_t type, void *handle, void *of_graph,
                                 int64_t number) {
    emu_descriptor *self = handle;
    EMU_CUDNN_REQUIRE(emu_handle_is(self, EMU_BACKEND) && self->type == type,
                      "cudnnBackendGetAttribute: the result needs a descriptor of type %d", type);
    self->attributes[0] =
        (emu_attribute){CUDNN_ATTR_ENGINE_OPERATION_GRAPH, 1, {{.pointer = of_graph}}};
    self->attributes[1] = (emu_attribute){CUDNN_ATTR_ENGINE_GLOBAL_INDEX, 1, {{.integer = number}}};
    self->attribute_count = 2;
    self->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

// Attention's forward pass has two products, and its backward pass more.
static bool is_backward(const emu_graph *of) {
    int products = 0;
    for (int o = 0; o < of->operation_count; o++)
        products += of->operations[o].kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
    return products > 2;
}

// The steady backward engine of cuDNN 9.19 writes out the gradient of all the scores, in 16 bits.
// They are the largest tensor of the graph.
static int64_t workspace_with_scores(int64_t engine) {
    size_t scores = 0;
    for (int t = 0; t < graph.tensor_count; t++)
        if (emu_element_count(&graph.tensors[t].array) > scores)
            scores = emu_element_count(&graph.tensors[t].array);
    bool holds_them = is_backward(&graph) && engine != VARYING_ENGINE;
    return WORKSPACE_BYTES + (holds_them ? 2 * (int64_t)scores : 0);
}

static cudnnStatus_t size_workspace(const emu_descriptor *plan, int64_t *bytes) {
    *bytes = WORKSPACE_BYTES;
    if (!emu_machine.cudnn_writes_scores) return CUDNN_STATUS_SUCCESS;
    const emu_descriptor *engine;
    EMU_TRY(emu_find_final(EMU_VALUE(plan, EXECUTION_PLAN_ENGINE_CONFIG).pointer, &engine));
    EMU_TRY(emu_read_graph(EMU_VALUE(engine, ENGINE_OPERATION_GRAPH).pointer, &graph));
    *bytes = workspace_with_scores(EMU_VALUE(engine, ENGINE_GLOBAL_INDEX).integer);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t answer(const emu_descriptor *self, int64_t room, int64_t *count,
                            void *elements) {
    int64_t engine = EMU_VALUE(self, ENGINE_GLOBAL_INDEX).integer;
    void **descriptors = elements;
    *count = 1;
    switch (self->type) {
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: {
        void *of_graph = EMU_VALUE(self, ENGINEHEUR_OPERATION_GRAPH).pointer;
        EMU_TRY(emu_read_graph(of_graph, &graph));
        *count = count_engines();
        for (int64_t e = 0; e < *count && e < room; e++)
            EMU_TRY(fill_engine(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, descriptors[e], of_graph, e));
        return CUDNN_STATUS_SUCCESS;
    }
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        if (room == 0) return CUDNN_STATUS_SUCCESS;
        return fill_engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR, descriptors[0],
                           EMU_VALUE(self, ENGINE_OPERATION_GRAPH).pointer, engine);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR: {
        const cudnnBackendNumericalNote_t notes[] = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
                                                     CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
        *count = engine == VARYING_ENGINE ? 2 : 1;
        for (int64_t n = 0; n < *count && n < room; n++)
            ((cudnnBackendNumericalNote_t *)elements)[n] = notes[n];
        return CUDNN_STATUS_SUCCESS;
    }
    default: return room > 0 ? size_workspace(self, elements) : CUDNN_STATUS_SUCCESS;
    }
}

// The one attribute that can be read from each kind.
static const struct {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
} questions[] = {
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_RESULTS,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
     CUDNN_TYPE_INT64},
};

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements) {
    EMU_LOCK();
    const emu_descriptor *self;
    EMU_TRY(emu_find_final(descriptor, &self));
    EMU_CUDNN_REQUIRE(requestedElementCount == 0 || (requestedElementCount > 0 && arrayOfElements),
                      "%s: there is no room for the elements", __func__);
    int64_t unwanted;
    for (size_t q = 0; q < EMU_COUNT(questions); q++)
        if (questions[q].owner == self->type && questions[q].name == attributeName &&
            questions[q].type == attributeType)
            return answer(self, requestedElementCount, elementCount ? elementCount : &unwanted,
                          arrayOfElements);
    emu_complain("%s: a descriptor of type %d has no attribute %d of type %d to read", __func__,
                 self->type, attributeName, attributeType);
    return CUDNN_STATUS_BAD_PARAM;
}

typedef struct {
    emu_graph graph;
    void *workspace;
    bool varies;
} launch;

static bool is_planted_wrong(const emu_graph *of) {
    return emu_is_wrong("cudnn-graphs") ||
           (emu_is_wrong("cudnn-backward-graphs") && is_backward(of));
}

static void run_launch(const void *arguments, int device) {
    static unsigned launches;
    const char *call = "cudnnBackendExecute";
    const launch *self = arguments;
    for (int t = 0; t < self->graph.tensor_count; t++) {
        const emu_graph_tensor *tensor = &self->graph.tensors[t];
        if (!tensor->is_virtual && !tensor->is_by_value &&
            !emu_open_array(&tensor->array, device, call,
                            tensor->is_result ? "a result" : "an input"))
            return;
    }
    if (emu_use_workspace(self->workspace, WORKSPACE_BYTES, device, call))
        emu_interpret(&self->graph, is_planted_wrong(&self->graph)   ? 1.25
                                    : self->varies && launches++ % 2 ? 1 + 0x1p-7
                                                                     : 1);
}

// Gives the tensor its address from the variant pack. One that is passed by value is read from the
// host now, and not when the graph runs.
static cudnnStatus_t bind(emu_graph_tensor *tensor, const emu_descriptor *pack) {
    const emu_attribute *ids = emu_attribute_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    int e = 0;
    while (e < ids->count && ids->at[e].integer != tensor->id) e++;
    EMU_CUDNN_REQUIRE(e < ids->count, "the variant pack lacks tensor %ld", tensor->id);
    void *data = emu_attribute_of(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->at[e].pointer;
    EMU_EXPECT(data, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "tensor %ld is NULL", tensor->id);
    EMU_EXPECT(tensor->is_by_value || (uintptr_t)data % (uintptr_t)tensor->alignment == 0,
               CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, "tensor %ld is misaligned, at %p",
               tensor->id, data);
    if (tensor->is_by_value) tensor->value = emu_load(data, tensor->array.type);
    tensor->array.data = data;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    EMU_LOCK();
    static launch next;
    const emu_descriptor *plan, *pack, *engine;
    EMU_TRY(emu_check_cudnn_handle(__func__, handle));
    EMU_TRY(emu_find_final_of(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, executionPlan, &plan));
    EMU_TRY(emu_find_final_of(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, variantPack, &pack));
    EMU_TRY(emu_check_cudnn_handle("the plan", EMU_VALUE(plan, EXECUTION_PLAN_HANDLE).pointer));
    EMU_TRY(emu_find_final(EMU_VALUE(plan, EXECUTION_PLAN_ENGINE_CONFIG).pointer, &engine));
    EMU_TRY(emu_read_graph(EMU_VALUE(engine, ENGINE_OPERATION_GRAPH).pointer, &next.graph));
    for (int t = 0; t < next.graph.tensor_count; t++)
        if (!next.graph.tensors[t].is_virtual) EMU_TRY(bind(&next.graph.tensors[t], pack));
    next.workspace = EMU_VALUE(pack, VARIANT_PACK_WORKSPACE).pointer;
    EMU_CUDNN_REQUIRE(next.workspace && (uintptr_t)next.workspace % FUSED_ALIGNMENT == 0,
                      "%s: the workspace is NULL or misaligned", __func__);
    next.varies = EMU_VALUE(engine, ENGINE_GLOBAL_INDEX).integer == VARYING_ENGINE;
    return emu_enqueue_cudnn(__func__, handle, run_launch, &next, sizeof next);
}
