// cuDNN's convolution calls: which problems and algorithms they accept.
#include "libraries/convolution.h"

#include <string.h>

enum { OFFERED = 2 };

typedef struct {
    int number;
    bool deterministic, needs_workspace;
} algorithm;

// Only the two general algorithms of each pass are offered. The one ranked first wants a workspace
// or is not deterministic, which exposes a caller that takes it without checking.
static const struct {
    algorithm offered[OFFERED];
    int count;
} passes[EMU_OPERANDS] = {
    [EMU_Y] = {{{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, true, true},
                {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, true, false}},
               CUDNN_CONVOLUTION_FWD_ALGO_COUNT},
    [EMU_X] = {{{CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, false, false},
                {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, true, true}},
               CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT},
    [EMU_FILTERS] = {{{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, false, false},
                      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, true, true}},
                     CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT},
};

// A test may have the backward passes offer another algorithm in the place of number 1.
static algorithm offered(emu_operand result, int rank) {
    algorithm listed = passes[result].offered[rank];
    if (result == EMU_Y || rank == 0) return listed;
    listed.number = emu_machine.cudnn_backward_algorithm;
    listed.deterministic = result == EMU_X || listed.number != CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
    return listed;
}

typedef struct {
    const char *call;
    emu_operand result;
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    cudnnTensorDescriptor_t y;
} request;

// Whether each image is dense in this format. Images may lie apart.
static bool has_packed_images(const emu_array *tensor, cudnnTensorFormat_t format) {
    static const int nchw[] = {EMU_W, EMU_H, EMU_C}, nhwc[] = {EMU_C, EMU_W, EMU_H};
    int64_t expected = 1;
    for (int i = 0; i < 3; i++) {
        int axis = format == CUDNN_TENSOR_NCHW ? nchw[i] : nhwc[i];
        if (tensor->size[axis] > 1 && tensor->stride[axis] != expected) return false;
        expected *= tensor->size[axis];
    }
    return tensor->size[EMU_N] == 1 || tensor->stride[EMU_N] >= expected;
}

static bool layouts_are_supported(const emu_convolution *c, cudnnTensorFormat_t format) {
    const emu_array *x = &c->operands[EMU_X], *y = &c->operands[EMU_Y];
    if (format == CUDNN_TENSOR_NHWC)
        return has_packed_images(x, format) && has_packed_images(y, format);
    return c->result == EMU_Y || has_packed_images(y, format);
}

static cudnnStatus_t describe(request r, emu_convolution *c) {
    int64_t shape[4];
    EMU_TRY(emu_check_cudnn_handle(r.call, r.handle));
    EMU_TRY(emu_output_shape(r.call, r.convolution, r.x, r.w, shape));
    *c = (emu_convolution){.call = r.call,
                           .result = r.result,
                           .operands = {[EMU_X] = r.x->array, [EMU_FILTERS] = r.w->array},
                           .geometry = *r.convolution};
    emu_array *y = &c->operands[EMU_Y];
    EMU_TRY(emu_read_tensor(r.call, r.y, NULL, y));
    EMU_CUDNN_REQUIRE(memcmp(shape, y->size, sizeof shape) == 0,
                      "%s: the output's shape must be %ldx%ldx%ldx%ld", r.call, shape[0], shape[1],
                      shape[2], shape[3]);
    EMU_CUDNN_REQUIRE(r.x->array.type == y->type && r.w->array.type == y->type,
                      "%s: the data types differ", r.call);
    emu_type compute = c->geometry.compute;
    EMU_EXPECT(compute == (y->type == EMU_F64 ? EMU_F64 : EMU_F32), CUDNN_STATUS_NOT_SUPPORTED,
               "%s: the compute type must be double for doubles and float otherwise", r.call);
    EMU_EXPECT(layouts_are_supported(c, r.w->format), CUDNN_STATUS_NOT_SUPPORTED,
               "%s: a tensor's layout does not suit the filter's format", r.call);
    return CUDNN_STATUS_SUCCESS;
}

static size_t workspace_for(const emu_convolution *c, algorithm chosen) {
    const emu_array *w = &c->operands[EMU_FILTERS];
    return chosen.needs_workspace ? emu_element_count(w) * emu_type_bytes(w->type) + 256 : 0;
}

static cudnnStatus_t choose(request r, int number, emu_convolution *c) {
    EMU_TRY(describe(r, c));
    EMU_CUDNN_REQUIRE(number >= 0 && number < passes[r.result].count,
                      "%s: there is no algorithm %d", r.call, number);
    int rank = 0;
    while (rank < OFFERED && offered(r.result, rank).number != number) rank++;
    EMU_EXPECT(rank < OFFERED, CUDNN_STATUS_NOT_SUPPORTED, "%s: algorithm %d is not supported",
               r.call, number);
    c->deterministic = offered(r.result, rank).deterministic;
    c->workspace_bytes = workspace_for(c, offered(r.result, rank));
    return CUDNN_STATUS_SUCCESS;
}

// The three passes' result structs differ only in the enum of their first member.
static cudnnStatus_t rank(request r, int wanted, int *returned, void *results) {
    emu_convolution c;
    EMU_TRY(describe(r, &c));
    EMU_CUDNN_REQUIRE(wanted > 0 && returned && results, "%s: there is no room for a result",
                      r.call);
    *returned = wanted < passes[r.result].count ? wanted : passes[r.result].count;
    for (int i = 0; i < *returned; i++) {
        // The others follow the offered ones, as failures.
        int other = i == offered(r.result, 1).number ? 1 : i;
        algorithm listed = i < OFFERED ? offered(r.result, i) : (algorithm){other, true, false};
        cudnnConvolutionFwdAlgoPerf_t entry = {
            .algo = listed.number,
            .status = i < OFFERED ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
            .time = -1,
            .memory = workspace_for(&c, listed),
            .determinism = listed.deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC,
            .mathType = c.geometry.math,
        };
        memcpy((char *)results + (size_t)i * sizeof entry, &entry, sizeof entry);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t count_algorithms(const char *call, cudnnHandle_t handle, emu_operand result,
                                      int *count) {
    EMU_TRY(emu_check_cudnn_handle(call, handle));
    EMU_CUDNN_REQUIRE(count, "%s: count is NULL", call);
    *count = passes[result].count;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t size_workspace(request r, int number, size_t *bytes) {
    emu_convolution c;
    EMU_TRY(choose(r, number, &c));
    EMU_CUDNN_REQUIRE(bytes, "%s: sizeInBytes is NULL", r.call);
    *bytes = c.workspace_bytes;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t enqueue(request r, int number, const void *alpha, const void *beta,
                             const void *const data[EMU_OPERANDS], void *workspace, size_t bytes) {
    emu_convolution c;
    EMU_TRY(choose(r, number, &c));
    EMU_TRY(emu_read_scales(r.call, alpha, beta, c.operands[r.result].type, &c.scales));
    for (emu_operand i = 0; i < EMU_OPERANDS; i++) {
        EMU_CUDNN_REQUIRE(data[i] && (i == r.result || data[i] != data[r.result]),
                          "%s: a tensor is NULL, or the result is also an input", r.call);
        c.operands[i].data = data[i];
    }
    EMU_CUDNN_REQUIRE(c.workspace_bytes <= (workspace ? bytes : 0),
                      "%s: algorithm %d needs a workspace of %zu bytes, and has %zu at %p", r.call,
                      number, c.workspace_bytes, bytes, workspace);
    c.workspace = workspace;
    return emu_enqueue_cudnn(r.call, r.handle, emu_run_convolution, &c, sizeof c);
}

#define REQUEST(result, x, w, y) ((request){__func__, result, handle, x, w, convDesc, y})

cudnnStatus_t cudnnGetConvolutionForwardAlgorithmMaxCount(cudnnHandle_t handle, int *count) {
    return count_algorithms(__func__, handle, EMU_Y, count);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithmMaxCount(cudnnHandle_t handle, int *count) {
    return count_algorithms(__func__, handle, EMU_X, count);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithmMaxCount(cudnnHandle_t handle, int *count) {
    return count_algorithms(__func__, handle, EMU_FILTERS, count);
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnFilterDescriptor_t filterDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    return rank(REQUEST(EMU_Y, srcDesc, filterDesc, destDesc), requestedAlgoCount,
                returnedAlgoCount, perfResults);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t *perfResults) {
    return rank(REQUEST(EMU_X, gradDesc, filterDesc, diffDesc), requestedAlgoCount,
                returnedAlgoCount, perfResults);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t *perfResults) {
    return rank(REQUEST(EMU_FILTERS, srcDesc, gradDesc, diffDesc), requestedAlgoCount,
                returnedAlgoCount, perfResults);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
    return size_workspace(REQUEST(EMU_Y, xDesc, wDesc, yDesc), algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t *sizeInBytes) {
    return size_workspace(REQUEST(EMU_X, dxDesc, wDesc, dyDesc), algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t *sizeInBytes) {
    return size_workspace(REQUEST(EMU_FILTERS, xDesc, gradDesc, dyDesc), algo, sizeInBytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t xDesc, const void *x,
                                      cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void *workSpace,
                                      size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    return enqueue(REQUEST(EMU_Y, xDesc, wDesc, yDesc), algo, alpha, beta,
                   (const void *[]){x, w, y}, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t wDesc, const void *w,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void *workSpace,
                                           size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
    return enqueue(REQUEST(EMU_X, dxDesc, wDesc, dyDesc), algo, alpha, beta,
                   (const void *[]){dx, w, dy}, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t xDesc, const void *x,
                                             cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
    return enqueue(REQUEST(EMU_FILTERS, xDesc, dwDesc, dyDesc), algo, alpha, beta,
                   (const void *[]){x, dw, dy}, workSpace, workSpaceSizeInBytes);
}
