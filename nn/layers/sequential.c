/* tg_sequential: a module that runs its children in the order in which they were added. */
#include <stdio.h>
#include <stdlib.h>

#include "io/support.h"
#include "nn/modules/module.h"

static tg_tensor *sequential_forward(void *state, const tg_module_call *call) {
    (void)state;
    tg_tensor **inputs = tg_zeroed(call->count, sizeof(tg_tensor *));
    if (!inputs) return tg_error_tensor();
    for (size_t i = 0; i < call->count; i++) inputs[i] = call->inputs[i];
    const tg_names *members = &call->module->members;
    for (size_t i = 0; i < members->count; i++)
        if (members->entries[i]->kind == TG_MEMBER_CHILD)
            inputs[0] =
                tg_forward_with(members->entries[i]->value, inputs, call->count ? call->count : 1);
    tg_tensor *result = inputs[0];
    free(inputs);
    return result;
}

tg_module *tg_sequential_begin(void) {
    return tg_module_begin(sequential_forward, 0);
}

tg_module *tg_sequential(tg_module *const *layers, size_t count) {
    tg_module *sequence = tg_sequential_begin();
    for (size_t i = 0; i < count; i++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", i);
        tg_module_add_child(sequence, name, layers ? layers[i] : NULL);
    }
    return tg_module_end(sequence);
}
