/* The accounts of convolution and its gradients. Each is counted as a matrix product whose operands
 * are gathered from the images as it goes. On a GPU, other ops' kernels reorder the weights and
 * apply the bias, and this file follows cuda.cu in that. */
#include "ops/conv2d/account.h"

#include "ops/conv2d/conv2d.h"
#include "ops/elementwise/program.h"
#include "ops/reduce/reduce.h"
#include "runtime/ir/op.h"

extern const tg_op tg_op_copy, tg_op_elementwise, tg_op_sum;

/* Accounts for a call of `op`, which is copy or sum, on these two views. */
static void delegate(const tg_op *op, const tg_call *call, tg_view input, tg_view result,
                     tg_account *account) {
    static const tg_reduce_attrs plain_sum = {0};
    tg_call inner = *call;
    inner.attrs = &plain_sum;
    inner.input_count = inner.output_count = 1;
    inner.inputs[0] = input;
    inner.outputs[0] = result;
    tg_account_for_part(op, &inner, TG_DEVICE_CUDA, account);
}

/* A vector over the channels, in a shape that broadcasts to images. */
static tg_view per_channel(const tg_view *vector, int64_t dims[static 4]) {
    static const int64_t strides[] = {0, 1, 0, 0};
    dims[0] = dims[2] = dims[3] = 1;
    dims[1] = vector->dims[0];
    return (tg_view){vector->data, vector->dtype, 4, dims, strides, NULL, NULL};
}

/* The product's result is one of the three views. Its columns are channels. */
static void add_product(const tg_call *call, tg_device_kind kind, const tg_view *x,
                        const tg_view *weights, const tg_view *y, tg_account *account) {
    const tg_view *result = &call->outputs[0];
    int64_t columns = result->dims[result == weights ? 0 : 1];
    int64_t elements = tg_max64(tg_view_count(result), 1);
    double flops = 2 * (double)tg_view_count(y) * (double)tg_product(weights->dims + 1, 3);
    double bytes = tg_view_bytes(x) + tg_view_bytes(weights) + tg_view_bytes(y);
    tg_account_add(
        account, (tg_launch_account){.name = "convolution",
                                     .work = TG_PRODUCT,
                                     .flops = flops,
                                     .bytes = kind == TG_DEVICE_CUDA ? bytes : tg_call_bytes(call),
                                     .product = {1, elements / tg_max64(columns, 1), columns,
                                                 (int64_t)(flops / 2 / (double)elements)}});
    if (kind != TG_DEVICE_CUDA) return;

    const int64_t *d = weights->dims;
    const int64_t strides[] = {d[1] * d[2] * d[3], 1, d[1] * d[3], d[1]};
    tg_view channels_last = *weights;
    channels_last.strides = strides;
    if (result == weights)
        delegate(&tg_op_sum, call, channels_last, *weights, account);
    else
        delegate(&tg_op_copy, call, *weights, channels_last, account);
    account->workspace_bytes[TG_FOR_KERNEL] =
        tg_max64(account->workspace_bytes[TG_FOR_KERNEL], (int64_t)tg_view_bytes(weights));
    /* What cuDNN will ask for is known only on the card. More than this allowance would come from
     * beyond the limit. */
    account->workspace_bytes[TG_FOR_LIBRARY] = tg_min64((int64_t)bytes + 4096, 256 << 20);
}

static void append(tg_program *program, tg_code code, int a, int b) {
    program->instructions[program->length++] =
        (tg_instruction){(uint8_t)code, TG_F32, {(uint8_t)a, (uint8_t)b}};
}

static void add_bias_and_relu(const tg_call *call, tg_account *account) {
    tg_program program = {0};
    tg_call inner = *call;
    int64_t bias_dims[4];
    inner.attrs = &program;
    inner.input_count = 1;
    inner.inputs[0] = call->outputs[0];
    append(&program, TG_CODE_LOAD, 0, 0);
    if (call->input_count > 2) {
        inner.inputs[inner.input_count++] = per_channel(&call->inputs[2], bias_dims);
        append(&program, TG_CODE_LOAD, 1, 0);
        append(&program, TG_CODE_ADD, 0, 1);
    }
    if (((const tg_conv2d_attrs *)call->attrs)->has_relu)
        append(&program, TG_CODE_RELU, program.length - 1, 0);
    if (program.length > 1)
        tg_account_for_part(&tg_op_elementwise, &inner, TG_DEVICE_CUDA, account);
}

void tg_account_for_conv2d(const tg_call *call, tg_device_kind kind, tg_account *account) {
    add_product(call, kind, &call->inputs[0], &call->inputs[1], &call->outputs[0], account);
    if (kind == TG_DEVICE_CUDA) add_bias_and_relu(call, account);
}

void tg_account_for_conv2d_input_gradient(const tg_call *call, tg_device_kind kind,
                                          tg_account *account) {
    add_product(call, kind, &call->outputs[0], &call->inputs[1], &call->inputs[0], account);
}

void tg_account_for_conv2d_weight_gradient(const tg_call *call, tg_device_kind kind,
                                           tg_account *account) {
    const tg_view *x = &call->inputs[0], *dy = &call->inputs[1], *dweights = &call->outputs[0];
    if (x->data || kind != TG_DEVICE_CUDA)
        add_product(call, kind, x, dweights, dy, account);
    else
        tg_account_add(account,
                       (tg_launch_account){.name = "memset", .bytes = tg_view_bytes(dweights)});
    int64_t bias_dims[4];
    if (kind == TG_DEVICE_CUDA && call->output_count > 1)
        delegate(&tg_op_sum, call, *dy, per_channel(&call->outputs[1], bias_dims), account);
}
