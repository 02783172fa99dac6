// The descriptors of cuDNN's backend API, each of which is a set of typed attributes.
#ifndef TILEGRAD_EMULATOR_CUDNN_ATTRIBUTES_H
#define TILEGRAD_EMULATOR_CUDNN_ATTRIBUTES_H

#include "libraries/cudnn_descriptors.h"

enum { EMU_MOST_ATTRIBUTES = 8, EMU_MOST_ELEMENTS = 50 };

typedef union {
    int64_t integer;
    int enumerator;
    bool flag;
    void *pointer;
} emu_element;

typedef struct {
    cudnnBackendAttributeName_t name;
    int count;
    emu_element at[EMU_MOST_ELEMENTS];
} emu_attribute;

typedef struct {
    cudnnBackendDescriptorType_t type;
    bool is_final;
    int attribute_count;
    emu_attribute attributes[EMU_MOST_ATTRIBUTES];
} emu_descriptor;

// Finds a live and finalized descriptor. One that another names must outlive its use there.
cudnnStatus_t emu_find_final(void *handle, const emu_descriptor **found);
cudnnStatus_t emu_find_final_of(cudnnBackendDescriptorType_t type, void *handle,
                                const emu_descriptor **found);

// An attribute that was not set has no elements, and reads as zeros.
const emu_attribute *emu_attribute_of(const emu_descriptor *descriptor,
                                      cudnnBackendAttributeName_t name);
#define EMU_VALUE(descriptor, name) (emu_attribute_of(descriptor, CUDNN_ATTR_##name)->at[0])

cudnnStatus_t emu_check_required_attributes(const emu_descriptor *descriptor);

#endif
