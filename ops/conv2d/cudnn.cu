/* Describes a convolution to cuDNN, chooses a deterministic algorithm from a fixed list, and
 * launches it. Each worker caches the outcome for every shape. */
#include "ops/conv2d/cudnn.cuh"

#ifdef TG_WITH_CUDNN

#include "ops/cache.h"
#include "ops/cuda/cudnn.cuh"

#include <type_traits>

struct tg_convolution {
    const tg_cudnn *dnn;
    tg_conv_tensor result;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t weights;
    cudnnConvolutionDescriptor_t geometry;
    int algorithm; /* of the enum for its pass */
    size_t workspace_bytes;
};

namespace {

/* For each result, the algorithms that give the same bits on every run, and then NO_ALGORITHM. The
 * matrix products come first, since they take most shapes and round least. */
constexpr int NO_ALGORITHM = -1;
constexpr int ALGORITHMS[TG_CONV_TENSORS][6] = {
    {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
     CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT,
     CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, NO_ALGORITHM},
    {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING,
     CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED,
     NO_ALGORITHM},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
     NO_ALGORITHM}};
static_assert(TG_CONV_X == 0 && TG_CONV_WEIGHTS == 1);

struct problem {
    int32_t dims[TG_CONV_TENSORS][4];
    tg_window window;
    int32_t groups;
    tg_conv_tensor result;
};

#define TRY(expression)                                                                            \
    if (cudnnStatus_t status = (expression); status != CUDNN_STATUS_SUCCESS) return status

cudnnStatus_t describe_images(const tg_cudnn &dnn, const int32_t *d,
                              cudnnTensorDescriptor_t *made) {
    TRY(dnn.cudnnCreateTensorDescriptor(made));
    return dnn.cudnnSetTensor4dDescriptor(*made, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, d[0], d[1],
                                          d[2], d[3]);
}

cudnnStatus_t describe(const tg_cudnn &dnn, const problem &p, bool tf32, tg_convolution &c) {
    TRY(describe_images(dnn, p.dims[TG_CONV_X], &c.x));
    TRY(describe_images(dnn, p.dims[TG_CONV_Y], &c.y));
    const int32_t *d = p.dims[TG_CONV_WEIGHTS];
    TRY(dnn.cudnnCreateFilterDescriptor(&c.weights));
    TRY(dnn.cudnnSetFilter4dDescriptor(c.weights, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, d[0], d[1],
                                       d[2], d[3]));
    const tg_window &w = p.window;
    TRY(dnn.cudnnCreateConvolutionDescriptor(&c.geometry));
    TRY(dnn.cudnnSetConvolution2dDescriptor(c.geometry, w.padding[0], w.padding[1], w.stride[0],
                                            w.stride[1], w.dilation[0], w.dilation[1],
                                            CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    TRY(dnn.cudnnSetConvolutionGroupCount(c.geometry, p.groups));
    /* cuDNN's default math rounds to tf32, so true f32 must be asked for. */
    return dnn.cudnnSetConvolutionMathType(c.geometry, tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);
}

cudnnStatus_t size_workspace(const tg_cudnn &dnn, tg_convolution &c) {
    if (c.result == TG_CONV_X)
        return dnn.cudnnGetConvolutionBackwardDataWorkspaceSize(
            dnn.handle, c.weights, c.y, c.geometry, c.x, cudnnConvolutionBwdDataAlgo_t(c.algorithm),
            &c.workspace_bytes);
    if (c.result == TG_CONV_WEIGHTS)
        return dnn.cudnnGetConvolutionBackwardFilterWorkspaceSize(
            dnn.handle, c.x, c.y, c.geometry, c.weights,
            cudnnConvolutionBwdFilterAlgo_t(c.algorithm), &c.workspace_bytes);
    return dnn.cudnnGetConvolutionForwardWorkspaceSize(dnn.handle, c.x, c.weights, c.geometry, c.y,
                                                       cudnnConvolutionFwdAlgo_t(c.algorithm),
                                                       &c.workspace_bytes);
}

bool choose_algorithm(const tg_call *call, const tg_cudnn &dnn, tg_convolution &c) {
    cudnnStatus_t first_refusal = CUDNN_STATUS_SUCCESS;
    for (const int *next = ALGORITHMS[c.result]; *next != NO_ALGORITHM; next++) {
        c.algorithm = *next;
        cudnnStatus_t status = size_workspace(dnn, c);
        if (status == CUDNN_STATUS_SUCCESS) return true;
        if (first_refusal == CUDNN_STATUS_SUCCESS) first_refusal = status;
    }
    return tg_call_fail(call, TG_ERROR_DEVICE,
                        "cuDNN has no deterministic algorithm for this convolution: %s",
                        dnn.cudnnGetErrorString(first_refusal));
}

bool prepare(const tg_call *call, void *shared, const void *key, void *value) {
    const tg_cudnn &dnn = *(const tg_cudnn *)shared;
    const problem &p = *(const problem *)key;
    tg_convolution &c = *(tg_convolution *)value;
    c.dnn = &dnn;
    c.result = p.result;
    return tg_cudnn_succeeded(call, dnn, describe(dnn, p, call->tf32, c)) &&
           choose_algorithm(call, dnn, c);
}

void release(void *value) {
    tg_convolution &c = *(tg_convolution *)value;
    if (c.x) c.dnn->cudnnDestroyTensorDescriptor(c.x);
    if (c.y) c.dnn->cudnnDestroyTensorDescriptor(c.y);
    if (c.weights) c.dnn->cudnnDestroyFilterDescriptor(c.weights);
    if (c.geometry) c.dnn->cudnnDestroyConvolutionDescriptor(c.geometry);
}

static_assert(std::has_unique_object_representations_v<problem>);
const tg_cache_kind convolutions = {sizeof(tg_cudnn), tg_open_cudnn,          tg_close_cudnn,
                                    sizeof(problem),  sizeof(tg_convolution), prepare,
                                    release};

cudnnStatus_t convolve(const tg_convolution &c, void *x, void *weights, void *y, void *workspace) {
    const tg_cudnn &dnn = *c.dnn;
    const float one = 1, zero = 0;
    if (c.result == TG_CONV_X)
        return dnn.cudnnConvolutionBackwardData(dnn.handle, &one, c.weights, weights, c.y, y,
                                                c.geometry,
                                                cudnnConvolutionBwdDataAlgo_t(c.algorithm),
                                                workspace, c.workspace_bytes, &zero, c.x, x);
    if (c.result == TG_CONV_WEIGHTS)
        return dnn.cudnnConvolutionBackwardFilter(dnn.handle, &one, c.x, x, c.y, y, c.geometry,
                                                  cudnnConvolutionBwdFilterAlgo_t(c.algorithm),
                                                  workspace, c.workspace_bytes, &zero, c.weights,
                                                  weights);
    return dnn.cudnnConvolutionForward(dnn.handle, &one, c.x, x, c.weights, weights, c.geometry,
                                       cudnnConvolutionFwdAlgo_t(c.algorithm), workspace,
                                       c.workspace_bytes, &zero, c.y, y);
}

} // namespace

const tg_convolution *tg_find_convolution(const tg_call *call, tg_conv_tensor result,
                                          const tg_view *const tensors[TG_CONV_TENSORS],
                                          int64_t *workspace_bytes) {
    const tg_conv2d_attrs *attrs = (const tg_conv2d_attrs *)call->attrs;
    problem key = {{}, attrs->window, attrs->groups, result};
    for (int t = 0; t < TG_CONV_TENSORS; t++) {
        if (tg_view_count(tensors[t]) > INT32_MAX) {
            tg_call_fail(call, TG_ERROR_SHAPE, "cuDNN takes no tile of 2^31 elements or more");
            return nullptr;
        }
        for (int d = 0; d < 4; d++) key.dims[t][d] = (int32_t)tensors[t]->dims[d];
    }
    const tg_convolution *found = (const tg_convolution *)tg_call_cached(call, &convolutions, &key);
    if (found) *workspace_bytes = (int64_t)found->workspace_bytes;
    return found;
}

bool tg_convolve(const tg_call *call, const tg_convolution *convolution,
                 void *const data[TG_CONV_TENSORS], void *workspace) {
    return tg_cudnn_succeeded(
        call, *convolution->dnn,
        convolve(*convolution, data[TG_CONV_X], data[TG_CONV_WEIGHTS], data[TG_CONV_Y], workspace));
}

#else

const tg_convolution *tg_find_convolution(const tg_call *call, tg_conv_tensor,
                                          const tg_view *const[TG_CONV_TENSORS], int64_t *) {
    tg_call_fail(call, TG_ERROR_DEVICE,
                 "on a GPU this needs cuDNN 9, which this build was made without");
    return nullptr;
}

bool tg_convolve(const tg_call *, const tg_convolution *, void *const[TG_CONV_TENSORS], void *) {
    return false;
}

#endif
