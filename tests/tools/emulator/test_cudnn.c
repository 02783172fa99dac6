// The reference cuDNN, against values worked by hand and the adjoint identity.
#include "tests/tools/emulator/support.h"

#include <cudnn.h>
#include <stdlib.h>

enum { WORKSPACE_BYTES = 1 << 16 };

static const float zero = 0, one = 1;

typedef struct {
    cudnnTensorFormat_t format;
    int n, c, h, w, k, r, s, groups, padding[2], stride[2], dilation[2];
} shape;

typedef struct {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    void *workspace;
    int outputs;
} problem;

static const shape small = {CUDNN_TENSOR_NCHW, 1, 1, 3, 3, 1, 2, 2, 1, {0, 0}, {1, 1}, {1, 1}};

static cudnnTensorDescriptor_t new_tensor(cudnnTensorFormat_t format, int n, int c, int h, int w) {
    cudnnTensorDescriptor_t tensor;
    assert_ok(cudnnCreateTensorDescriptor(&tensor));
    assert_ok(cudnnSetTensor4dDescriptor(tensor, format, CUDNN_DATA_FLOAT, n, c, h, w));
    return tensor;
}

static problem new_problem(shape s, cudnnConvolutionMode_t mode) {
    problem p = {.x = new_tensor(s.format, s.n, s.c, s.h, s.w),
                 .workspace = device_memory(WORKSPACE_BYTES)};
    assert_ok(cudnnCreate(&p.handle));
    assert_ok(cudnnSetStream(p.handle, new_stream()));
    assert_ok(cudnnCreateFilterDescriptor(&p.w));
    assert_ok(
        cudnnSetFilter4dDescriptor(p.w, CUDNN_DATA_FLOAT, s.format, s.k, s.c / s.groups, s.r, s.s));
    assert_ok(cudnnCreateConvolutionDescriptor(&p.convolution));
    assert_ok(cudnnSetConvolution2dDescriptor(p.convolution, s.padding[0], s.padding[1],
                                              s.stride[0], s.stride[1], s.dilation[0],
                                              s.dilation[1], mode, CUDNN_DATA_FLOAT));
    assert_ok(cudnnSetConvolutionGroupCount(p.convolution, s.groups));
    int n, c, h, w;
    assert_ok(cudnnGetConvolution2dForwardOutputDim(p.convolution, p.x, p.w, &n, &c, &h, &w));
    p.y = new_tensor(s.format, n, c, h, w);
    p.outputs = n * c * h * w;
    return p;
}

static cudnnStatus_t forward(problem p, const void *x, const void *w, void *y) {
    return cudnnConvolutionForward(p.handle, &one, p.x, x, p.w, w, p.convolution,
                                   CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, p.workspace,
                                   WORKSPACE_BYTES, &zero, p.y, y);
}

static cudnnStatus_t backward_data(problem p, void *dx, const void *w, const void *dy) {
    return cudnnConvolutionBackwardData(p.handle, &one, p.w, w, p.y, dy, p.convolution,
                                        CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, p.workspace,
                                        WORKSPACE_BYTES, &zero, p.x, dx);
}

static cudnnStatus_t backward_filter(problem p, cudnnConvolutionBwdFilterAlgo_t algorithm,
                                     const void *x, void *dw, const void *dy) {
    return cudnnConvolutionBackwardFilter(p.handle, &one, p.x, x, p.y, dy, p.convolution, algorithm,
                                          p.workspace, WORKSPACE_BYTES, &zero, p.w, dw);
}

static void the_passes_match_values_worked_by_hand(void **state) {
    (void)state;
    problem p = new_problem(small, CUDNN_CROSS_CORRELATION);
    float *x = FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9), *w = FLOATS(1, 2, 3, 4), *dy = FLOATS(1, 0, 0, 2);
    float *out = device_memory(36);
    assert_ok(forward(p, x, w, out));
    assert_floats(out, 37, 47, 67, 77);
    assert_ok(backward_data(p, out, w, dy));
    assert_floats(out, 1, 2, 0, 3, 6, 4, 0, 6, 8);
    assert_ok(backward_filter(p, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, x, out, dy));
    assert_floats(out, 11, 14, 20, 23);
    assert_ok(forward(new_problem(small, CUDNN_CONVOLUTION), x, w, out));
    assert_floats(out, 23, 33, 53, 63);

    const shape spread = {CUDNN_TENSOR_NCHW, 1, 1, 3, 3, 1, 2, 2, 1, {1, 0}, {2, 1}, {1, 2}};
    assert_ok(forward(new_problem(spread, CUDNN_CROSS_CORRELATION), x, w, out));
    assert_floats(out, 15, 73);
    // Two pixels of four channels, (1 2 3 4) and (5 6 7 8), in two groups.
    const shape grouped = {CUDNN_TENSOR_NHWC, 1, 4, 1, 2, 2, 1, 1, 2, {0, 0}, {1, 1}, {1, 1}};
    assert_ok(forward(new_problem(grouped, CUDNN_CROSS_CORRELATION), x, w, out));
    assert_floats(out, 5, 25, 17, 53);
}

static float *small_integers(int count) {
    static unsigned seed = 1;
    float values[1024];
    assert_true((size_t)count <= COUNT(values));
    for (int i = 0; i < count; i++) values[i] = (float)(rand_r(&seed) % 9 - 4);
    return upload(values, (size_t)count * sizeof *values);
}

static int dot(const float *a, const float *b, int count) {
    float left[1024], right[1024], sum = 0;
    download(left, a, (size_t)count * sizeof *a);
    download(right, b, (size_t)count * sizeof *b);
    for (int i = 0; i < count; i++) sum += left[i] * right[i];
    return (int)sum;
}

// The forward pass is linear in x and in w, so <y, dy> = <x, dx> = <w, dw>.
static void the_gradients_are_the_adjoints_of_the_forward_pass(void **state) {
    (void)state;
    for (cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW; format <= CUDNN_TENSOR_NHWC; format++) {
        shape s = {format, 2, 6, 7, 9, 10, 3, 2, 2, {1, 2}, {2, 3}, {1, 2}};
        problem p = new_problem(s, CUDNN_CROSS_CORRELATION);
        int inputs = 2 * 6 * 7 * 9, weights = 10 * 3 * 3 * 2;
        float *x = small_integers(inputs), *w = small_integers(weights),
              *dy = small_integers(p.outputs);
        float *out = device_memory(4096);
        assert_ok(forward(p, x, w, out));
        int expected = dot(out, dy, p.outputs);
        assert_int_not_equal(expected, 0);
        assert_ok(backward_data(p, out, w, dy));
        assert_int_equal(dot(out, x, inputs), expected);
        assert_ok(backward_filter(p, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, x, out, dy));
        assert_int_equal(dot(out, w, weights), expected);
    }
}

static void default_math_is_tf32(void **state) {
    (void)state;
    problem p = new_problem(small, CUDNN_CROSS_CORRELATION);
    float *x = FLOATS(1 + 0x1p-12f, 0, 0, 0, 0, 0, 0, 0, 0), *w = FLOATS(1, 0, 0, 0);
    float *y = device_memory(16);
    assert_ok(forward(p, x, w, y));
    assert_floats(y, 1);
    assert_ok(cudnnSetConvolutionMathType(p.convolution, CUDNN_FMA_MATH));
    assert_ok(forward(p, x, w, y));
    assert_floats(y, 1 + 0x1p-12f);
}

static void the_first_ranked_gradient_varies_and_says_so(void **state) {
    (void)state;
    problem p = new_problem(small, CUDNN_CROSS_CORRELATION);
    cudnnConvolutionBwdFilterAlgoPerf_t ranked[3];
    int count;
    assert_ok(cudnnGetConvolutionBackwardFilterAlgorithm_v7(p.handle, p.x, p.y, p.convolution, p.w,
                                                            3, &count, ranked));
    assert_int_equal(count, 3);
    assert_int_equal(ranked[0].determinism, CUDNN_NON_DETERMINISTIC);
    assert_int_equal(ranked[1].determinism, CUDNN_DETERMINISTIC);
    assert_int_equal(ranked[2].status, CUDNN_STATUS_NOT_SUPPORTED);
    size_t bytes;
    assert_ok(cudnnGetConvolutionBackwardFilterWorkspaceSize(p.handle, p.x, p.y, p.convolution, p.w,
                                                             ranked[1].algo, &bytes));
    assert_int_equal(bytes, ranked[1].memory);

    float *x = FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9), *dw = device_memory(16), runs[2][4];
    for (int run = 0; run < 2; run++) {
        assert_ok(backward_filter(p, ranked[0].algo, x, dw, x));
        download(runs[run], dw, sizeof runs[run]);
    }
    assert_memory_not_equal(runs[0], runs[1], sizeof runs[0]);
}

static void a_bias_is_broadcast_and_summed_by_channel(void **state) {
    (void)state;
    problem p = new_problem(small, CUDNN_CROSS_CORRELATION);
    cudnnTensorDescriptor_t bias = new_tensor(CUDNN_TENSOR_NCHW, 1, 2, 1, 1);
    assert_ok(cudnnSetTensor4dDescriptorEx(p.y, CUDNN_DATA_FLOAT, 2, 2, 1, 2, 5, 2, 2, 1));
    float *y = FLOATS(1, 2, 3, 4, 99, 5, 6, 7, 8), *b = FLOATS(10, 20);
    assert_ok(cudnnAddTensor(p.handle, &one, bias, b, &one, p.y, y));
    assert_floats(y, 11, 12, 23, 24, 99, 15, 16, 27, 28);
    assert_ok(cudnnConvolutionBackwardBias(p.handle, &one, p.y, y, &zero, bias, b));
    assert_floats(b, 54, 102);
    assert_caught(cudnnAddTensor(p.handle, &one, p.y, y, &one, bias, b), CUDNN_STATUS_BAD_PARAM,
                  "axis 0");
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    problem good = new_problem(small, CUDNN_CROSS_CORRELATION), p = good;
    float *x = device_memory(36), *w = device_memory(16), *y = device_memory(16);
    p.workspace = NULL;
    assert_caught(forward(p, x, w, y), CUDNN_STATUS_BAD_PARAM, "needs a workspace");
    p = good;
    p.y = p.x;
    assert_caught(forward(p, x, w, y), CUDNN_STATUS_BAD_PARAM, "must be 1x1x2x2");
    p = good;
    assert_caught(cudnnSetTensor4dDescriptorEx(p.y, CUDNN_DATA_FLOAT, 1, 1, 2, 2, 4, 4, 0, 1),
                  CUDNN_STATUS_BAD_PARAM, "stride 0");
    assert_ok(cudnnSetTensor4dDescriptorEx(p.y, CUDNN_DATA_FLOAT, 1, 1, 2, 2, 6, 6, 3, 1));
    assert_caught(backward_data(p, x, w, y), CUDNN_STATUS_NOT_SUPPORTED, "layout");
    assert_ok(forward(p, x, w, y));
    assert_caught(cudaDeviceSynchronize(), cudaErrorIllegalAddress, "past the end");
    assert_ok(cudnnDestroyFilterDescriptor(p.w));
    assert_caught(forward(p, x, w, y), CUDNN_STATUS_BAD_PARAM, "not a live object");
    assert_string_equal(cudnnGetErrorString(CUDNN_STATUS_BAD_PARAM), "CUDNN_STATUS_BAD_PARAM");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        emulator_test(the_passes_match_values_worked_by_hand),
        emulator_test(the_gradients_are_the_adjoints_of_the_forward_pass),
        emulator_test(default_math_is_tf32),
        emulator_test(the_first_ranked_gradient_varies_and_says_so),
        emulator_test(a_bias_is_broadcast_and_summed_by_channel),
        emulator_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
