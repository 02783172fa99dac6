/* The linear layer, with its adapter if it has one (tilegrad/lora.h). */
#include "nn/layers/linear.h"

#include <stdlib.h>
#include <tilegrad/ops.h>

#include "io/support.h"
#include "nn/modules/module.h"

static tg_tensor *linear_forward(void *state, const tg_module_call *call) {
    const tg_linear_state *self = state;
    tg_tensor *x = tg_call_input(call, 0), *y = tg_linear(x, self->base.weight, self->base.bias);
    if (!self->down) return y;
    if (self->dropout > 0 && tg_call_is_training(call)) x = tg_dropout(NULL, x, self->dropout);
    /* The scale is applied between the two products, where the tensor is narrowest. */
    tg_tensor *narrow = tg_linear(x, self->down, NULL);
    if (self->scale != 1) narrow = tg_mul_scalar(narrow, self->scale);
    return tg_add(y, tg_linear(narrow, self->up, NULL));
}

tg_module *tg_linear_layer(int64_t in, int64_t out, const tg_layer_options *options) {
    tg_module *module = tg_module_begin(linear_forward, sizeof(tg_linear_state));
    if (!module) return NULL;
    tg_linear_state *self = tg_module_state(module);
    self->base = tg_module_add_affine(module, TG_SHAPE(out, in), options);
    return tg_module_end(module);
}

const tg_linear_state *tg_linear_state_of(tg_module *module) {
    return module && module->forward == linear_forward ? tg_module_state(module) : NULL;
}

static void visit_from(tg_module *module, const char *name, tg_linear_visitor visit,
                       void *context) {
    if (module->forward == linear_forward) {
        visit(context, name, module);
        return;
    }
    for (size_t i = 0; i < module->members.count && tg_error() == TG_OK; i++) {
        const tg_named *member = module->members.entries[i];
        if (member->kind != TG_MEMBER_CHILD) continue;
        char *longer = tg_text("%s%s%s", name, *name ? "." : "", member->name);
        if (longer) visit_from(member->value, longer, visit, context);
        free(longer);
    }
}

void tg_visit_linear_layers(tg_module *module, tg_linear_visitor visit, void *context) {
    if (tg_error() == TG_OK) visit_from(module, "", visit, context);
}

tg_tensor *tg_merged_weight(const tg_linear_state *layer, tg_tensor *weight) {
    tg_tensor *change = tg_mul_scalar(tg_matmul(layer->up, layer->down), layer->scale);
    return tg_add(tg_cast(weight, TG_F32), change);
}
