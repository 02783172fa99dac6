// cuDNN's calls that add a bias and sum its gradient.
#include "libraries/cudnn_descriptors.h"

#include <stdlib.h>

typedef struct {
    const char *call;
    emu_array input, result;
    emu_scales scales;
} bias_pass;

static cudnnStatus_t describe(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t from,
                              const void *input, const void *beta, cudnnTensorDescriptor_t to,
                              void *result, bias_pass *pass) {
    EMU_TRY(emu_check_cudnn_handle(pass->call, handle));
    EMU_TRY(emu_read_tensor(pass->call, from, input, &pass->input));
    EMU_TRY(emu_read_tensor(pass->call, to, result, &pass->result));
    EMU_CUDNN_REQUIRE(input && result, "%s: a tensor is NULL", pass->call);
    EMU_CUDNN_REQUIRE(pass->input.type == pass->result.type, "%s: the data types differ",
                      pass->call);
    return emu_read_scales(pass->call, alpha, beta, pass->result.type, &pass->scales);
}

static double *gather_input(const bias_pass *pass, int device) {
    bool usable = emu_open_array(&pass->input, device, pass->call, "the input") &&
                  emu_open_array(&pass->result, device, pass->call, "the result");
    return usable ? emu_gather(&pass->input, false) : NULL;
}

static void finish(const bias_pass *pass, double *values) {
    emu_blend(values, pass->scales.alpha, pass->scales.beta, &pass->result);
    emu_scatter(&pass->result, values);
    free(values);
}

static void run_addition(const void *arguments, int device) {
    double *values = gather_input(arguments, device);
    if (values) finish(arguments, values);
}

cudnnStatus_t cudnnAddTensor(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t aDesc,
                             const void *A, const void *beta, cudnnTensorDescriptor_t cDesc,
                             void *C) {
    bias_pass pass = {.call = __func__};
    EMU_TRY(describe(handle, alpha, aDesc, A, beta, cDesc, C, &pass));
    for (int axis = 0; axis < 4; axis++) {
        int64_t given = pass.input.size[axis], wanted = pass.result.size[axis];
        EMU_CUDNN_REQUIRE(given == wanted || given == 1, "%s: axis %d has size %ld, not 1 or %ld",
                          __func__, axis, given, wanted);
        if (given == 1) pass.input.stride[axis] = 0;
        pass.input.size[axis] = wanted;
    }
    return emu_enqueue_cudnn(__func__, handle, run_addition, &pass, sizeof pass);
}

static void run_channel_sums(const void *arguments, int device) {
    const bias_pass *pass = arguments;
    double *values = gather_input(pass, device);
    if (!values) return;
    const int64_t *size = pass->input.size, pixels = size[EMU_H] * size[EMU_W];
    double *sums = emu_allocate((size_t)size[EMU_C] * sizeof *sums);
    for (int64_t plane = 0; plane < size[EMU_N] * size[EMU_C]; plane++)
        for (int64_t i = 0; i < pixels; i++)
            sums[plane % size[EMU_C]] += values[plane * pixels + i];
    free(values);
    finish(pass, sums);
}

cudnnStatus_t cudnnConvolutionBackwardBias(cudnnHandle_t handle, const void *alpha,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           const void *beta, cudnnTensorDescriptor_t dbDesc,
                                           void *db) {
    bias_pass pass = {.call = __func__};
    EMU_TRY(describe(handle, alpha, dyDesc, dy, beta, dbDesc, db, &pass));
    int64_t channels = pass.input.size[EMU_C];
    EMU_CUDNN_REQUIRE(pass.result.size[EMU_C] == channels &&
                          emu_element_count(&pass.result) == (size_t)channels,
                      "%s: the gradient's shape must be 1x%ldx1x1", __func__, channels);
    return emu_enqueue_cudnn(__func__, handle, run_channel_sums, &pass, sizeof pass);
}
