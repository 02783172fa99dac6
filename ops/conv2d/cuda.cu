/* Convolution on a GPU. cuDNN convolves, and the kernels of other ops do the rest: they reorder the
 * weights to channels-last, apply the bias and the ReLU, and sum the bias's gradient. */
#include "ops/conv2d/cudnn.cuh"
#include "ops/copy/copy.h"
#include "ops/cuda/launch.cuh"
#include "ops/elementwise/program.h"
#include "ops/reduce/reduce.h"

namespace {

/* Calls `kernel`, which is that of copy or sum, on these two views. */
bool delegate(tg_kernel kernel, const tg_call *call, const tg_view &input, const tg_view &result) {
    static const tg_reduce_attrs plain_sum = {};
    tg_call inner = *call;
    inner.attrs = &plain_sum;
    inner.input_count = inner.output_count = 1;
    inner.inputs[0] = input;
    inner.outputs[0] = result;
    return kernel(&inner);
}

/* A vector over the channels, in a shape that broadcasts to images. */
struct per_channel {
    int64_t dims[4];
    int64_t strides[4];

    tg_view view_of(tg_view vector) {
        *this = {{1, vector.dims[0], 1, 1}, {0, 1, 0, 0}};
        return {vector.data, vector.dtype, 4, dims, strides, nullptr, nullptr};
    }
};

bool convolve(const tg_call *call, tg_conv_tensor result, const tg_view &x, const tg_view &weights,
              const tg_view &y) {
    const tg_view *tensors[] = {&x, &weights, &y};
    int64_t workspace_bytes = 0;
    const tg_convolution *convolution =
        tg_find_convolution(call, result, tensors, &workspace_bytes);
    if (!convolution) return false;
    void *workspace = tg_call_workspace(call, tg_view_count(&weights) * (int64_t)sizeof(float));
    void *for_cudnn = tg_call_workspace_for(call, TG_FOR_LIBRARY, workspace_bytes);
    if (!workspace || !for_cudnn) return false;

    const int64_t *d = weights.dims;
    const int64_t strides[] = {d[1] * d[2] * d[3], 1, d[1] * d[3], d[1]};
    tg_view channels_last = weights;
    channels_last.data = workspace;
    channels_last.strides = strides;
    void *data[] = {x.data, channels_last.data, y.data};
    /* The weights' gradient leaves the workspace by a sum over no axis. Unlike a copy, that can
     * accumulate, and it asks for no workspace that would replace this one. */
    if (result == TG_CONV_WEIGHTS)
        return tg_convolve(call, convolution, data, for_cudnn) &&
               delegate(tg_sum_cuda, call, channels_last, weights);
    return delegate(tg_copy_cuda, call, weights, channels_last) &&
           tg_convolve(call, convolution, data, for_cudnn);
}

bool add_bias_and_relu(const tg_call *call) {
    tg_program program = {};
    auto append = [&](tg_code code, int a, int b) {
        program.instructions[program.length++] = {(uint8_t)code, TG_F32, {(uint8_t)a, (uint8_t)b}};
    };
    tg_call inner = *call;
    per_channel bias;
    inner.attrs = &program;
    inner.input_count = 1;
    inner.inputs[0] = call->outputs[0];
    append(TG_CODE_LOAD, 0, 0);
    if (call->input_count > 2) {
        inner.inputs[inner.input_count++] = bias.view_of(call->inputs[2]);
        append(TG_CODE_LOAD, 1, 0);
        append(TG_CODE_ADD, 0, 1);
    }
    if (((const tg_conv2d_attrs *)call->attrs)->has_relu)
        append(TG_CODE_RELU, program.length - 1, 0);
    return program.length == 1 || tg_elementwise_cuda(&inner);
}

} // namespace

bool tg_conv2d_cuda(const tg_call *call) {
    return convolve(call, TG_CONV_Y, call->inputs[0], call->inputs[1], call->outputs[0]) &&
           add_bias_and_relu(call);
}

bool tg_conv2d_input_gradient_cuda(const tg_call *call) {
    return convolve(call, TG_CONV_X, call->outputs[0], call->inputs[1], call->inputs[0]);
}

bool tg_conv2d_weight_gradient_cuda(const tg_call *call) {
    const tg_view &x = call->inputs[0], &dy = call->inputs[1], &dweights = call->outputs[0];
    size_t bytes = (size_t)tg_view_count(&dweights) * sizeof(float);
    bool has_dweights =
        x.data
            ? convolve(call, TG_CONV_WEIGHTS, x, dweights, dy)
            : tg_cuda_succeeded(call, cudaMemsetAsync(dweights.data, 0, bytes, tg_stream_of(call)));
    per_channel dbias;
    return has_dweights && (call->output_count == 1 ||
                            delegate(tg_sum_cuda, call, dy, dbias.view_of(call->outputs[1])));
}
