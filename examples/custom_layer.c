/* A module of your own: a struct, a forward function and a constructor. */
#include <tilegrad/tilegrad.h>

typedef struct {
    tg_tensor *weight;
    tg_tensor *bias; /* NULL if the layer has none */
} offset_layer;

static tg_tensor *offset_forward(void *state, const tg_module_call *call) {
    const offset_layer *self = state;
    tg_tensor *x = tg_call_input(call, 0);
    tg_tensor *baseline = tg_call_input(call, 1);
    tg_tensor *y = baseline ? tg_sub(x, tg_detach(baseline)) : tg_add(x, self->weight);
    return self->bias ? tg_add(y, self->bias) : y;
}

static tg_module *offset_layer_new(tg_shape shape, bool has_bias) {
    tg_module *module = tg_module_begin(offset_forward, sizeof(offset_layer));
    if (!module) return NULL;
    offset_layer *self = tg_module_state(module);
    self->weight = tg_module_add_parameter(module, "weight", tg_ones(shape, TG_F32));
    if (has_bias) self->bias = tg_module_add_parameter(module, "bias", tg_zeros(shape, TG_F32));
    return tg_module_end(module);
}

static void list_parameters(const tg_module *module, const char *prefix) {
    tg_dict *parameters = tg_module_parameters(module, prefix);
    for (size_t i = 0; i < tg_dict_size(parameters); i++) {
        tg_tensor *parameter = tg_dict_tensor(parameters, i);
        printf("%s %s%s\n", tg_dict_name(parameters, i),
               tg_format_shape(tg_shape_of(parameter)).text,
               tg_is_trainable(parameter) ? "" : ", frozen");
    }
    tg_dict_free(parameters);
}

int main(void) {
    tg_scope scope = tg_scope_begin();
    tg_init(NULL);
    tg_module *layer = offset_layer_new(TG_SHAPE(2, 2), true);
    list_parameters(layer, "myLayer");

    tg_tensor *x = tg_ones(TG_SHAPE(2, 2), TG_F32);
    tg_print(stdout, tg_forward(layer, x));
    tg_print(stdout, tg_forward_with(layer, (tg_tensor *[]){x, x}, 2));

    /* The layer is used twice, so its parameters are shared, and are collected once. */
    tg_module *model = TG_SEQUENTIAL(tg_module_retain(layer), tg_module_retain(layer),
                                     offset_layer_new(TG_SHAPE(2), false));
    tg_set_trainable(tg_module_tensor(model, "0.bias"), false);
    tg_assign_add(tg_module_tensor(model, "0.weight"), tg_scalar(1, TG_F32));
    list_parameters(model, "model");
    tg_print(stdout, tg_forward(model, x));

    tg_module_free(model);
    tg_module_free(layer);
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
