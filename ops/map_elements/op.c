/* The descriptor of map_elements, and its public function. It has no CUDA kernel and no
 * gradient. */
#include "ops/compose.h"
#include "ops/map_elements/map_elements.h"

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*->*");
    rule->outputs[0].follows_inputs = true;
    rule->outputs[0].overwrites = 1;
    /* The user's function is taken to cost as much as one of the C library's, such as pow. */
    rule->flops =
        150 * (double)tg_product(node->inputs[0]->shape.dims, node->inputs[0]->shape.rank);
}

const tg_op tg_op_map_elements = {.name = "map_elements",
                                  .axes = axes,
                                  .holds_addresses = true,
                                  .cpu = TG_CPU_KERNELS(map_elements)};

tg_tensor *tg_map_elements(tg_tensor *x, tg_element_function function, void *context) {
    if (!function) return TG_FAIL(TG_ERROR_ARGUMENT, "map_elements: the function is NULL");
    tg_closure closure = {.function = function, .context = context};
    return tg_record(&(tg_request){.op = &tg_op_map_elements,
                                   .arg_count = TG_CLOSURE_ARGS,
                                   .args = closure.args,
                                   .input_count = 1,
                                   .inputs = {x},
                                   .outputs = {{tg_shape_of(x), tg_dtype_of(x)}}},
                     NULL);
}
