#include "libraries/cudnn_attributes.h"

#include <string.h>

enum { OPTIONAL, REQUIRED, NOT_A_LINK = -1 };

typedef struct {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t name;
    const char *text;
    cudnnBackendAttributeType_t type;
    int linked_type;
    int most;
    bool is_required;
} rule;

#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define RULE(owner, name, type, linked, most, need)                                                \
    { KIND(owner), CUDNN_ATTR_##name, "CUDNN_ATTR_" #name, CUDNN_TYPE_##type, linked, most, need }
#define LIST(owner, name, type, most) RULE(owner, name, type, NOT_A_LINK, most, REQUIRED)
#define ONE(owner, name, type, need) RULE(owner, name, type, NOT_A_LINK, 1, need)
#define LINK(owner, name, to, need) RULE(owner, name, BACKEND_DESCRIPTOR, KIND(to), 1, need)

// The attributes that a caller may set. Those that are missing here are not emulated.
static const rule rules[] = {
    ONE(TENSOR, TENSOR_UNIQUE_ID, INT64, REQUIRED),
    ONE(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE, REQUIRED),
    ONE(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64, REQUIRED),
    LIST(TENSOR, TENSOR_DIMENSIONS, INT64, CUDNN_DIM_MAX),
    LIST(TENSOR, TENSOR_STRIDES, INT64, CUDNN_DIM_MAX),
    ONE(TENSOR, TENSOR_IS_VIRTUAL, BOOLEAN, OPTIONAL),
    ONE(TENSOR, TENSOR_IS_BY_VALUE, BOOLEAN, OPTIONAL),

    ONE(POINTWISE, POINTWISE_MODE, POINTWISE_MODE, REQUIRED),
    ONE(POINTWISE, POINTWISE_MATH_PREC, DATA_TYPE, REQUIRED),
    ONE(POINTWISE, POINTWISE_AXIS, INT64, OPTIONAL),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_PW_DESCRIPTOR, POINTWISE, REQUIRED),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_XDESC, TENSOR, REQUIRED),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_BDESC, TENSOR, OPTIONAL),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_TDESC, TENSOR, OPTIONAL),
    LINK(OPERATION_POINTWISE, OPERATION_POINTWISE_YDESC, TENSOR, REQUIRED),

    ONE(MATMUL, MATMUL_COMP_TYPE, DATA_TYPE, REQUIRED),
    LINK(OPERATION_MATMUL, OPERATION_MATMUL_DESC, MATMUL, REQUIRED),
    LINK(OPERATION_MATMUL, OPERATION_MATMUL_ADESC, TENSOR, REQUIRED),
    LINK(OPERATION_MATMUL, OPERATION_MATMUL_BDESC, TENSOR, REQUIRED),
    LINK(OPERATION_MATMUL, OPERATION_MATMUL_CDESC, TENSOR, REQUIRED),

    ONE(REDUCTION, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, REQUIRED),
    ONE(REDUCTION, REDUCTION_COMP_TYPE, DATA_TYPE, REQUIRED),
    LINK(OPERATION_REDUCTION, OPERATION_REDUCTION_DESC, REDUCTION, REQUIRED),
    LINK(OPERATION_REDUCTION, OPERATION_REDUCTION_XDESC, TENSOR, REQUIRED),
    LINK(OPERATION_REDUCTION, OPERATION_REDUCTION_YDESC, TENSOR, REQUIRED),

    LINK(OPERATION_RESHAPE, OPERATION_RESHAPE_XDESC, TENSOR, REQUIRED),
    LINK(OPERATION_RESHAPE, OPERATION_RESHAPE_YDESC, TENSOR, REQUIRED),

    ONE(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE, REQUIRED),
    LIST(OPERATIONGRAPH, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, EMU_MOST_ELEMENTS),
    LINK(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, OPERATIONGRAPH, REQUIRED),
    ONE(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE, REQUIRED),
    ONE(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE, REQUIRED),
    LINK(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, ENGINECFG, REQUIRED),

    LIST(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, EMU_MOST_ELEMENTS),
    LIST(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, EMU_MOST_ELEMENTS),
    ONE(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR, OPTIONAL),
};

static long descriptors_made;

long emulated_graph_descriptors_made(void) {
    EMU_LOCK();
    return descriptors_made;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
    EMU_LOCK();
    EMU_CUDNN_REQUIRE(descriptor, "%s: the descriptor has nowhere to go", __func__);
    bool is_known = descriptorType == KIND(ENGINE) || descriptorType == KIND(ENGINECFG);
    for (size_t r = 0; r < EMU_COUNT(rules); r++) is_known |= rules[r].owner == descriptorType;
    EMU_EXPECT(is_known, CUDNN_STATUS_NOT_SUPPORTED, "%s: type %d is not emulated", __func__,
               descriptorType);
    emu_descriptor *made = emu_handle_create(EMU_BACKEND, sizeof *made);
    made->type = descriptorType;
    *descriptor = made;
    descriptors_made++;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    EMU_CUDNN_REQUIRE(emu_handle_destroy(descriptor, EMU_BACKEND), "%s: %p is not live", __func__,
                      descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emu_find_final(void *handle, const emu_descriptor **found) {
    EMU_CUDNN_REQUIRE(emu_handle_is(handle, EMU_BACKEND), "cuDNN: descriptor %p is not live",
                      handle);
    *found = handle;
    EMU_EXPECT((*found)->is_final, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
               "cuDNN: a descriptor of type %d was not finalized", (*found)->type);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emu_find_final_of(cudnnBackendDescriptorType_t type, void *handle,
                                const emu_descriptor **found) {
    EMU_TRY(emu_find_final(handle, found));
    EMU_CUDNN_REQUIRE((*found)->type == type, "cuDNN: a descriptor has type %d, not %d",
                      (*found)->type, type);
    return CUDNN_STATUS_SUCCESS;
}

const emu_attribute *emu_attribute_of(const emu_descriptor *descriptor,
                                      cudnnBackendAttributeName_t name) {
    static const emu_attribute unset;
    for (int a = 0; a < descriptor->attribute_count; a++)
        if (descriptor->attributes[a].name == name) return &descriptor->attributes[a];
    return &unset;
}

cudnnStatus_t emu_check_required_attributes(const emu_descriptor *descriptor) {
    for (const rule *r = rules; r < rules + EMU_COUNT(rules); r++)
        EMU_CUDNN_REQUIRE(r->owner != descriptor->type || !r->is_required ||
                              emu_attribute_of(descriptor, r->name)->count > 0,
                          "cudnnBackendFinalize: %s was not set", r->text);
    return CUDNN_STATUS_SUCCESS;
}

static size_t size_of(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_BOOLEAN: return sizeof(bool);
    case CUDNN_TYPE_INT64: return sizeof(int64_t);
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return sizeof(void *);
    default: return sizeof(int);
    }
}

static cudnnStatus_t check_element(const rule *r, emu_element element) {
    const emu_descriptor *linked;
    if (r->type == CUDNN_TYPE_HANDLE) return emu_check_cudnn_handle(r->text, element.pointer);
    if (r->linked_type != NOT_A_LINK)
        return emu_find_final_of(r->linked_type, element.pointer, &linked);
    if (r->type == CUDNN_TYPE_BACKEND_DESCRIPTOR) return emu_find_final(element.pointer, &linked);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements) {
    EMU_LOCK();
    EMU_CUDNN_REQUIRE(emu_handle_is(descriptor, EMU_BACKEND) && arrayOfElements,
                      "%s: the descriptor is not live, or the elements are NULL", __func__);
    emu_descriptor *self = descriptor;
    EMU_EXPECT(!self->is_final, CUDNN_STATUS_NOT_INITIALIZED, "%s: the descriptor is already final",
               __func__);
    const rule *r = rules, *end = rules + EMU_COUNT(rules);
    while (r < end && (r->owner != self->type || r->name != attributeName)) r++;
    EMU_CUDNN_REQUIRE(r < end, "%s: a descriptor of type %d has no attribute %d", __func__,
                      self->type, attributeName);
    EMU_CUDNN_REQUIRE(attributeType == r->type && elementCount >= 1 && elementCount <= r->most,
                      "%s: %s takes 1 to %d elements of type %d", __func__, r->text, r->most,
                      r->type);

    emu_attribute given = {.name = attributeName, .count = (int)elementCount};
    size_t size = size_of(attributeType);
    for (int e = 0; e < given.count; e++) {
        memcpy(&given.at[e], (const char *)arrayOfElements + (size_t)e * size, size);
        EMU_TRY(check_element(r, given.at[e]));
    }
    int slot = 0;
    while (slot < self->attribute_count && self->attributes[slot].name != attributeName) slot++;
    self->attribute_count += slot == self->attribute_count;
    self->attributes[slot] = given;
    return CUDNN_STATUS_SUCCESS;
}
