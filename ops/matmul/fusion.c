/* Matmul's fusion rules: the neighbouring ops that a product can take over, which are a ReLU, an
 * addition, a GELU, a GELU's gradient and a bias's gradient. */
#include "ops/elementwise/elementwise.h"
#include "ops/matmul/epilogue.h"
#include "ops/matmul/op.h"
#include "ops/reduce/reduce.h"

static const tg_matmul_attrs *attrs_of(const tg_fusable *product) {
    return (const tg_matmul_attrs *)product->attrs;
}

static bool are_equal(const tg_type *a, const tg_type *b) {
    return a->dtype == b->dtype && tg_shape_equal(a->shape, b->shape);
}

static bool fuse_relu(const tg_fusable *product, const tg_fusable *consumer, bool shared,
                      tg_fusable *fused) {
    const tg_matmul_attrs *attrs = attrs_of(product);
    if (attrs->sums_batches || product->type->dtype != TG_F32 ||
        !tg_fuse_relu(product, consumer, shared, fused))
        return false;
    ((tg_matmul_attrs *)fused->attrs)->has_relu = true;
    return true;
}

/* Whether the product may sum over the samples, as a weight's gradient does. Such a sum may be
 * spread over micro-batches, and so takes no addend or GELU: the first micro-batch would have to
 * wait until all of them had made the addend, and a GELU needs the finished sum. */
static bool may_sum_over_samples(const tg_fusable *product) {
    tg_shape batches = product->type->shape;
    batches.rank -= 2;
    tg_shape all = batches;
    for (int i = 0; i < 2; i++) {
        tg_shape factor = product->input_types[i]->shape;
        factor.rank -= 2;
        tg_broadcast_into(&all, &factor);
    }
    return attrs_of(product)->transposes_a || !tg_shape_equal(all, batches);
}

/* The product reads the addend while it multiplies, which saves the sum's own pass. Under tensor
 * parallelism, though, each GPU with a share of the terms would be sent the whole addend. */
static bool fuse_addition(const tg_fusable *product, const tg_fusable *consumer, bool shared,
                          tg_fusable *fused) {
    const tg_matmul_attrs *attrs = attrs_of(product);
    int addend = tg_other_addend(product, consumer, shared);
    bool is_among_gpus = product->is_tensor_parallel && product->device_kind != TG_DEVICE_CPU;
    if (addend < 0 || is_among_gpus || attrs->has_relu ||
        tg_has_addend(attrs, product->input_count))
        return false;
    const tg_type *type = consumer->input_types[consumer->inputs[1] == addend];
    if (!tg_dtype_is_float(type->dtype) || !are_equal(type, product->type)) return false;
    *fused = *product;
    fused->inputs[fused->input_count++] = addend;
    return true;
}

/* Makes `fused` the product with this epilogue, if it can have one. It cannot under tensor
 * parallelism, which may need to cut the axis that an epilogue keeps whole. */
static bool start_epilogue(const tg_fusable *product, tg_epilogue epilogue, tg_fusable *fused) {
    const tg_matmul_attrs *attrs = attrs_of(product);
    if (!tg_uses_epilogue(epilogue) || product->device_kind == TG_DEVICE_CPU ||
        product->refused_paths >> TG_PRODUCT_EPILOGUES & 1 || product->is_tensor_parallel ||
        !attrs->is_bf16 || attrs->has_relu || attrs->epilogue != TG_NO_EPILOGUE ||
        tg_has_addend(attrs, product->input_count))
        return false;
    *fused = *product;
    ((tg_matmul_attrs *)fused->attrs)->epilogue = (uint8_t)epilogue;
    return true;
}

static bool fuse_gelu(const tg_fusable *product, const tg_fusable *consumer, bool shared,
                      tg_fusable *fused) {
    if (!tg_is_only_formula(consumer, TG_CODE_GELU_TANH) ||
        !start_epilogue(product, TG_EPILOGUE_GELU, fused))
        return false;
    fused->keeps_intermediate = shared;
    return true;
}

/* Whether the element-wise node is just its input number `factor` times the GELU's derivative at
 * its other input. */
static bool scales_by_gelu_slope(const tg_fusable *chain, int factor) {
    const tg_program *program = (const tg_program *)chain->attrs;
    if (chain->op != &tg_op_elementwise || chain->input_count != 2 || program->length != 4 ||
        program->instructions[3].code != TG_CODE_MUL)
        return false;
    const tg_instruction *all = program->instructions;
    const tg_instruction *load = &all[all[3].operands[0]];
    const tg_instruction *slope = &all[all[3].operands[1]];
    return load->code == TG_CODE_LOAD && load->operands[0] == factor &&
           slope->code == TG_CODE_GELU_TANH_SLOPE && all[slope->operands[0]].code == TG_CODE_LOAD &&
           all[slope->operands[0]].operands[0] != factor;
}

static bool fuse_gelu_gradient(const tg_fusable *product, const tg_fusable *consumer, bool shared,
                               tg_fusable *fused) {
    int other = consumer->inputs[0] == product->result;
    if (shared || attrs_of(product)->has_bias || !scales_by_gelu_slope(consumer, !other) ||
        !are_equal(consumer->input_types[other], product->type) ||
        !start_epilogue(product, TG_EPILOGUE_GELU_GRADIENT, fused))
        return false;
    fused->inputs[fused->input_count++] = consumer->inputs[other];
    return true;
}

/* tg_linear widens a bf16 bias because the CPU needs f32. A GPU would only round it again, so there
 * the product reads the original and the cast is dropped. */
static bool skip_widening(const tg_fusable *cast, const tg_fusable *product, tg_fusable *fused) {
    if (product->device_kind == TG_DEVICE_CPU || product->type->dtype != TG_BF16 ||
        !attrs_of(product)->has_bias || product->inputs[2] != cast->result ||
        cast->op != &tg_op_elementwise || cast->input_count != 1 ||
        ((const tg_program *)cast->attrs)->length != 1 ||
        !are_equal(cast->input_types[0], &(tg_type){cast->type->shape, TG_BF16}))
        return false;
    *fused = *product;
    fused->inputs[2] = cast->inputs[0];
    return true;
}

bool tg_fuse_product(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                     tg_fusable *fused) {
    if (consumer->op == &tg_op_matmul) return skip_widening(producer, consumer, fused);
    if (producer->op != &tg_op_matmul || attrs_of(producer)->epilogue != TG_NO_EPILOGUE ||
        consumer->output_count > 1 || !are_equal(consumer->type, producer->type))
        return false;
    if (fuse_relu(producer, consumer, shared, fused)) return true;
    if (may_sum_over_samples(producer)) return false;
    return fuse_addition(producer, consumer, shared, fused) ||
           (producer->type->dtype == TG_BF16 &&
            (fuse_gelu(producer, consumer, shared, fused) ||
             fuse_gelu_gradient(producer, consumer, shared, fused)));
}

static int64_t count_of(const tg_type *type) {
    return tg_product(type->shape.dims, type->shape.rank);
}

/* A weight's gradient is g' x, over all the samples, and its bias's is the sum of the same g. */
bool tg_fuse_bias_gradient(const tg_fusable *product, const tg_fusable *sum, tg_fusable *fused) {
    const tg_matmul_attrs *attrs = attrs_of(product);
    if (sum->op != &tg_op_sum || ((const tg_reduce_attrs *)sum->attrs)->squares ||
        sum->inputs[0] != product->inputs[0] || !attrs->transposes_a || attrs->transposes_b ||
        attrs->has_bias || product->input_types[0]->dtype != TG_BF16 ||
        product->type->dtype != TG_F32 || product->type->shape.rank > 2)
        return false;
    tg_shape samples[] = {product->input_types[0]->shape, product->input_types[1]->shape};
    int64_t features = samples[0].dims[--samples[0].rank];
    samples[1].rank--;
    return tg_shape_equal(samples[0], samples[1]) && count_of(product->type) > 0 &&
           count_of(sum->type) == features && sum->type->shape.dims[samples[0].rank] == features &&
           start_epilogue(product, TG_EPILOGUE_BIAS_GRADIENT, fused);
}
