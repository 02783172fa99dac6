// What a witness hears of a matrix product.
#include "kernels/touches.h"
#include "libraries/matmul.h"

enum { VECTOR_BYTES = 16 };

// The library's fastest kernels need every row in memory to start and to end on a whole vector.
bool emu_is_misaligned(const emu_array *array) {
    uintptr_t all = (uintptr_t)array->data;
    for (int axis = 0; axis < 4; axis++) {
        int64_t elements = array->stride[axis] == 1 ? array->size[axis] : array->stride[axis];
        if (array->size[axis] > 1) all |= (uintptr_t)elements * emu_type_bytes(array->type);
    }
    return all % VECTOR_BYTES != 0;
}

void emu_tell_of_matmul(const emu_matmul *p, cudaStream_t stream, bool reads_c) {
    const emu_array *operands[] = {&p->a, &p->b, &p->d, reads_c ? &p->c : NULL};
    emulated_event event = {.kind = EMULATED_PRODUCT,
                            .name = p->call,
                            .bytes = p->has_bias || p->sums_b ? emu_distinct_bytes(&p->bias) : 0,
                            .batches = p->d.size[EMU_BATCH],
                            .rows = p->d.size[EMU_ROW],
                            .columns = p->d.size[EMU_COLUMN],
                            .terms = p->a.size[EMU_COLUMN]};
    for (size_t i = 0; i < EMU_COUNT(operands) && operands[i]; i++) {
        event.bytes += emu_distinct_bytes(operands[i]);
        event.is_misaligned |= emu_is_misaligned(operands[i]);
    }
    if (p->has_auxiliary) event.bytes += emu_distinct_bytes(&p->auxiliary);
    emu_tell_of_launch(stream, event);
}
