/* A worker's cuDNN: its functions and its handle. Users of ops/cache.h make it the shared part of
 * their tg_cache_kind. Include this only under TG_WITH_CUDNN. */
#ifndef TG_OPS_CUDA_CUDNN_CUH
#define TG_OPS_CUDA_CUDNN_CUH

#include "ops/cuda/library.cuh"

#include <cudnn.h>

#define TG_CUDNN_FUNCTIONS(X)                                                                      \
    X(cudnnBackendCreateDescriptor)                                                                \
    X(cudnnBackendDestroyDescriptor)                                                               \
    X(cudnnBackendExecute)                                                                         \
    X(cudnnBackendFinalize)                                                                        \
    X(cudnnBackendGetAttribute)                                                                    \
    X(cudnnBackendSetAttribute)                                                                    \
    X(cudnnConvolutionBackwardData)                                                                \
    X(cudnnConvolutionBackwardFilter)                                                              \
    X(cudnnConvolutionForward)                                                                     \
    X(cudnnCreate)                                                                                 \
    X(cudnnCreateConvolutionDescriptor)                                                            \
    X(cudnnCreateFilterDescriptor)                                                                 \
    X(cudnnCreateTensorDescriptor)                                                                 \
    X(cudnnDestroy)                                                                                \
    X(cudnnDestroyConvolutionDescriptor)                                                           \
    X(cudnnDestroyFilterDescriptor)                                                                \
    X(cudnnDestroyTensorDescriptor)                                                                \
    X(cudnnGetConvolutionBackwardDataWorkspaceSize)                                                \
    X(cudnnGetConvolutionBackwardFilterWorkspaceSize)                                              \
    X(cudnnGetConvolutionForwardWorkspaceSize)                                                     \
    X(cudnnGetErrorString)                                                                         \
    X(cudnnGetLastErrorString)                                                                     \
    X(cudnnGetVersion)                                                                             \
    X(cudnnSetConvolution2dDescriptor)                                                             \
    X(cudnnSetConvolutionGroupCount)                                                               \
    X(cudnnSetConvolutionMathType)                                                                 \
    X(cudnnSetFilter4dDescriptor)                                                                  \
    X(cudnnSetStream)                                                                              \
    X(cudnnSetTensor4dDescriptor)

struct tg_cudnn {
    TG_CUDNN_FUNCTIONS(TG_FUNCTION_MEMBER)
    cudnnHandle_t handle;
};

/* A tg_cache_kind's `open` and `close`, for a tg_cudnn. */
bool tg_open_cudnn(const tg_call *call, void *shared);
void tg_close_cudnn(void *shared);

bool tg_cudnn_succeeded(const tg_call *call, const tg_cudnn &dnn, cudnnStatus_t status);

#endif
