/* Which epilogues are used, the plain path that can stand in for each, and the self-test that
 * compares the two. */
#include "ops/matmul/epilogue.h"

#include "ops/elementwise/elementwise.h"
#include "ops/matmul/op.h"
#include "ops/reduce/reduce.h"

/* Each epilogue saves a pass over memory, but may make cuBLASLt choose a slower kernel for the
 * product. This is the one place to turn off an epilogue that measures slower than its plain
 * path. */
bool tg_uses_epilogue(tg_epilogue epilogue) {
    static const bool is_used[] = {[TG_EPILOGUE_GELU] = true,
                                   [TG_EPILOGUE_GELU_GRADIENT] = true,
                                   [TG_EPILOGUE_BIAS_GRADIENT] = true};
    return is_used[epilogue];
}

static tg_side_call side_call(const tg_call *like, const tg_op *op, const void *attrs,
                              const tg_view *input, const tg_view *output) {
    tg_side_call side = {op, *like};
    side.call.attrs = attrs;
    side.call.input_count = side.call.output_count = 1;
    side.call.inputs[0] = *input;
    side.call.outputs[0] = *output;
    side.call.accumulate[0] = false;
    return side;
}

tg_side_call tg_cast_call(const tg_call *like, const tg_view *to, const tg_view *from) {
    static const tg_program casts[] = {
        [TG_F32] = {.length = 1, .instructions = {{TG_CODE_LOAD, TG_F32, {0}}}},
        [TG_F64] = {.length = 1, .instructions = {{TG_CODE_LOAD, TG_F64, {0}}}},
        [TG_BF16] = {.length = 1, .instructions = {{TG_CODE_LOAD, TG_BF16, {0}}}}};
    return side_call(like, &tg_op_elementwise, &casts[to->dtype], from, to);
}

static tg_side_call plain_epilogue(const tg_call *call, const tg_view *product) {
    static const tg_program gelu = {
        .length = 2,
        .instructions = {{TG_CODE_LOAD, TG_BF16, {0}}, {TG_CODE_GELU_TANH, TG_BF16, {0}}}};
    static const tg_program gelu_gradient = {
        .length = 4,
        .instructions = {{TG_CODE_LOAD, TG_BF16, {0}},
                         {TG_CODE_LOAD, TG_BF16, {1}},
                         {TG_CODE_GELU_TANH_SLOPE, TG_BF16, {1}},
                         {TG_CODE_MUL, TG_BF16, {0, 2}}}};
    static const tg_reduce_attrs plain_sum = {.squares = false};
    tg_side_call side = {0};
    switch ((tg_epilogue)((const tg_matmul_attrs *)call->attrs)->epilogue) {
    case TG_NO_EPILOGUE: break;
    case TG_EPILOGUE_GELU:
        side = side_call(call, &tg_op_elementwise, &gelu, product, &call->outputs[0]);
        break;
    case TG_EPILOGUE_GELU_GRADIENT:
        side = side_call(call, &tg_op_elementwise, &gelu_gradient, product, product);
        side.call.inputs[side.call.input_count++] = call->inputs[call->input_count - 1];
        break;
    case TG_EPILOGUE_BIAS_GRADIENT:
        side = side_call(call, &tg_op_sum, &plain_sum, &call->inputs[0], &call->outputs[1]);
        side.call.accumulate[0] = call->accumulate[1];
        break;
    }
    return side;
}

tg_plain_steps tg_find_plain_steps(const tg_call *call, bool may_read_addend_in_place,
                                   tg_products *products) {
    tg_plain_steps steps = {.product = *call};
    tg_view *result = &steps.product.outputs[0];
    if (((const tg_matmul_attrs *)call->attrs)->epilogue == TG_EPILOGUE_GELU)
        *result = call->outputs[call->output_count - 1];
    tg_find_products(&steps.product, products);
    products->reads_addend_in_place &= may_read_addend_in_place;
    if (products->has_addend && !products->reads_addend_in_place)
        steps.before = tg_cast_call(call, result, &call->inputs[call->input_count - 1]);
    steps.after = plain_epilogue(call, result);
    return steps;
}

/* The products have few terms, so that most results are small and fall where GELU is not linear.
 * The two paths round at different points, which the tolerances allow for. */
void tg_self_test_product_epilogues(tg_self_test *test) {
    enum { ROWS = 136, COLUMNS = 72, TERMS = 8 };
    const double rounding = 0x1p-7;
    tg_view x = tg_self_test_view(test, TG_BF16, TG_SHAPE(ROWS, TERMS));
    tg_view weight = tg_self_test_view(test, TG_BF16, TG_SHAPE(COLUMNS, TERMS));
    tg_view first = tg_self_test_view(test, TG_BF16, TG_SHAPE(ROWS, COLUMNS));
    tg_view second = tg_self_test_view(test, TG_BF16, TG_SHAPE(ROWS, COLUMNS));

    tg_matmul_attrs attrs = {.is_bf16 = true, .epilogue = TG_EPILOGUE_GELU_GRADIENT};
    tg_call call = {
        .attrs = &attrs,
        .input_count = 3,
        .output_count = 1,
        .inputs = {x, tg_self_test_view(test, TG_BF16, TG_SHAPE(TERMS, COLUMNS)), second},
        .outputs = {first, second}};
    if (tg_uses_epilogue(attrs.epilogue))
        tg_self_test_compare(test, &tg_op_matmul, call, 2 * rounding);

    attrs = (tg_matmul_attrs){
        .transposes_b = true, .is_bf16 = true, .has_bias = true, .epilogue = TG_EPILOGUE_GELU};
    call.inputs[1] = weight;
    call.inputs[2] = tg_self_test_view(test, TG_BF16, TG_SHAPE(COLUMNS));
    call.output_count = 2;
    if (tg_uses_epilogue(attrs.epilogue)) tg_self_test_compare(test, &tg_op_matmul, call, rounding);

    attrs = (tg_matmul_attrs){
        .transposes_a = true, .is_bf16 = true, .epilogue = TG_EPILOGUE_BIAS_GRADIENT};
    call = (tg_call){.attrs = &attrs,
                     .input_count = 2,
                     .output_count = 2,
                     .inputs = {first, second},
                     .outputs = {tg_self_test_view(test, TG_F32, TG_SHAPE(COLUMNS, COLUMNS)),
                                 tg_self_test_view(test, TG_F32, TG_SHAPE(1, COLUMNS))},
                     .accumulate = {true, true}};
    if (tg_uses_epilogue(attrs.epilogue)) tg_self_test_compare(test, &tg_op_matmul, call, 1e-4);
}
