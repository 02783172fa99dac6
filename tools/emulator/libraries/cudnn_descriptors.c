#include "libraries/cudnn_descriptors.h"

#include "kernels/touches.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define CHECK_LIVE(call, object, kind)                                                             \
    EMU_CUDNN_REQUIRE(emu_handle_is(object, kind), "%s: %s is not a live object of its type",      \
                      call, #object)

size_t cudnnGetVersion(void) {
    EMU_LOCK();
    return emu_machine.cudnn_version ? (size_t)emu_machine.cudnn_version : CUDNN_VERSION;
}

#define NAME(status)                                                                               \
    case status: return #status

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (status) {
        NAME(CUDNN_STATUS_SUCCESS);
        NAME(CUDNN_STATUS_NOT_INITIALIZED);
        NAME(CUDNN_STATUS_BAD_PARAM);
        NAME(CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH);
        NAME(CUDNN_STATUS_NOT_SUPPORTED);
        NAME(CUDNN_STATUS_INTERNAL_ERROR);
        NAME(CUDNN_STATUS_EXECUTION_FAILED);
    default: return "CUDNN_UNKNOWN_STATUS";
    }
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    snprintf(message, max_size, "%s", emulated_last_complaint());
}

static cudnnStatus_t create(void **object, emu_handle_kind kind, size_t bytes) {
    EMU_CUDNN_REQUIRE(object, "cuDNN: a new object needs somewhere to go");
    *object = emu_handle_create(kind, bytes);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t destroy(void *object, emu_handle_kind kind) {
    EMU_CUDNN_REQUIRE(!object || emu_handle_destroy(object, kind), "cuDNN: %p is not live", object);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    EMU_LOCK();
    if (emu_device_status(emu_current_device) != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
    EMU_TRY(create((void **)handle, EMU_CUDNN, sizeof **handle));
    (*handle)->device = emu_current_device;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    return destroy(handle, EMU_CUDNN);
}

cudnnStatus_t emu_check_cudnn_handle(const char *call, cudnnHandle_t handle) {
    CHECK_LIVE(call, handle, EMU_CUDNN);
    EMU_CUDNN_REQUIRE(handle->device == emu_current_device,
                      "%s: the handle belongs to another device, number %d", call, handle->device);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    EMU_LOCK();
    EMU_TRY(emu_check_cudnn_handle(__func__, handle));
    emu_stream *stream;
    if (emu_resolve_stream(streamId, &stream) != cudaSuccess) return CUDNN_STATUS_BAD_PARAM;
    EMU_EXPECT(emu_stream_device(stream) == handle->device, CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH,
               "cudnnSetStream: the stream belongs to another device");
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emu_enqueue_cudnn(const char *call, cudnnHandle_t handle, emu_work *work,
                                const void *arguments, size_t bytes) {
    EMU_LOCK();
    void *room;
    if (emu_enqueue_launch(handle->stream, call, work, bytes, &room) != cudaSuccess)
        return CUDNN_STATUS_EXECUTION_FAILED;
    memcpy(room, arguments, bytes);
    emu_tell_of_launch(handle->stream, (emulated_event){.kind = EMULATED_CUDNN_CALL, .name = call});
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emu_read_scales(const char *call, const void *alpha, const void *beta,
                              emu_type result, emu_scales *scales) {
    EMU_CUDNN_REQUIRE(alpha && beta, "%s: alpha or beta is NULL", call);
    emu_type type = result == EMU_F64 ? EMU_F64 : EMU_F32;
    *scales = (emu_scales){emu_load(alpha, type), emu_load(beta, type)};
    return CUDNN_STATUS_SUCCESS;
}

emu_type emu_cudnn_type(cudnnDataType_t type) {
    switch (type) {
    case CUDNN_DATA_HALF: return EMU_F16;
    case CUDNN_DATA_BFLOAT16: return EMU_BF16;
    case CUDNN_DATA_FLOAT: return EMU_F32;
    case CUDNN_DATA_DOUBLE: return EMU_F64;
    default: return EMU_UNSUPPORTED;
    }
}

static cudnnStatus_t set_array(const char *call, emu_array wanted, emu_array *array) {
    EMU_EXPECT(wanted.type != EMU_UNSUPPORTED, CUDNN_STATUS_NOT_SUPPORTED,
               "%s: the data type is not emulated", call);
    double extent = 1;
    for (int axis = 0; axis < 4; axis++) {
        EMU_CUDNN_REQUIRE(wanted.size[axis] > 0 && wanted.stride[axis] > 0,
                          "%s: axis %d has size %ld and stride %ld, and both must be positive",
                          call, axis, wanted.size[axis], wanted.stride[axis]);
        extent += (double)(wanted.size[axis] - 1) * (double)wanted.stride[axis];
    }
    EMU_EXPECT(extent <= INT_MAX, CUDNN_STATUS_NOT_SUPPORTED,
               "%s: the tensor spans more than 2 giga-elements", call);
    *array = wanted;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_packed(const char *call, cudnnTensorFormat_t format, cudnnDataType_t type,
                                int64_t n, int64_t c, int64_t h, int64_t w, emu_array *array) {
    EMU_CUDNN_REQUIRE(format == CUDNN_TENSOR_NCHW || format == CUDNN_TENSOR_NHWC,
                      "%s: format %d is not emulated", call, format);
    // Capped, so that an image too large for cuDNN is refused and overflows nothing.
    int64_t image = c * (h * w < INT_MAX ? h * w : INT_MAX);
    emu_array nchw = {NULL, emu_cudnn_type(type), {n, c, h, w}, {image, h * w, w, 1}};
    emu_array nhwc = {NULL, emu_cudnn_type(type), {n, c, h, w}, {image, 1, w * c, c}};
    return set_array(call, format == CUDNN_TENSOR_NCHW ? nchw : nhwc, array);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensorDesc) {
    return create((void **)tensorDesc, EMU_TENSOR, sizeof **tensorDesc);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) {
    return destroy(tensorDesc, EMU_TENSOR);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnTensorFormat_t format, cudnnDataType_t dataType,
                                         int n, int c, int h, int w) {
    CHECK_LIVE(__func__, tensorDesc, EMU_TENSOR);
    return set_packed(__func__, format, dataType, n, c, h, w, &tensorDesc->array);
}

cudnnStatus_t cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t tensorDesc,
                                           cudnnDataType_t dataType, int n, int c, int h, int w,
                                           int nStride, int cStride, int hStride, int wStride) {
    CHECK_LIVE(__func__, tensorDesc, EMU_TENSOR);
    emu_array wanted = {
        NULL, emu_cudnn_type(dataType), {n, c, h, w}, {nStride, cStride, hStride, wStride}};
    return set_array(__func__, wanted, &tensorDesc->array);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnDataType_t dataType, int nbDims, const int dimA[],
                                         const int strideA[]) {
    EMU_EXPECT(nbDims == 4, CUDNN_STATUS_NOT_SUPPORTED, "%s: only 4 axes are emulated", __func__);
    return cudnnSetTensor4dDescriptorEx(tensorDesc, dataType, dimA[0], dimA[1], dimA[2], dimA[3],
                                        strideA[0], strideA[1], strideA[2], strideA[3]);
}

cudnnStatus_t emu_read_tensor(const char *call, cudnnTensorDescriptor_t tensor, const void *data,
                              emu_array *array) {
    CHECK_LIVE(call, tensor, EMU_TENSOR);
    EMU_CUDNN_REQUIRE(tensor->array.type != EMU_UNSUPPORTED, "%s: a tensor descriptor was not set",
                      call);
    *array = tensor->array;
    array->data = data;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filterDesc) {
    return create((void **)filterDesc, EMU_FILTER, sizeof **filterDesc);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filterDesc) {
    return destroy(filterDesc, EMU_FILTER);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int k, int c, int h, int w) {
    CHECK_LIVE(__func__, filterDesc, EMU_FILTER);
    EMU_TRY(set_packed(__func__, format, dataType, k, c, h, w, &filterDesc->array));
    filterDesc->format = format;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *convDesc) {
    EMU_TRY(create((void **)convDesc, EMU_CONVOLUTION, sizeof **convDesc));
    (*convDesc)->groups = 1;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convDesc) {
    return destroy(convDesc, EMU_CONVOLUTION);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convDesc, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
    CHECK_LIVE(__func__, convDesc, EMU_CONVOLUTION);
    EMU_CUDNN_REQUIRE(
        pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0 && dilation_h > 0 && dilation_w > 0,
        "%s: a padding is negative, or a stride or dilation is not positive", __func__);
    EMU_CUDNN_REQUIRE((unsigned)mode <= CUDNN_CROSS_CORRELATION &&
                          emu_cudnn_type(computeType) != EMU_UNSUPPORTED,
                      "%s: bad mode %d or compute type %d", __func__, mode, computeType);
    *convDesc = (struct cudnnConvolutionStruct){.padding = {pad_h, pad_w},
                                                .stride = {u, v},
                                                .dilation = {dilation_h, dilation_w},
                                                .groups = convDesc->groups,
                                                .flips_filter = mode == CUDNN_CONVOLUTION,
                                                .compute = emu_cudnn_type(computeType),
                                                .math = convDesc->math};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
    CHECK_LIVE(__func__, convDesc, EMU_CONVOLUTION);
    EMU_CUDNN_REQUIRE(groupCount > 0, "%s: %d groups", __func__, groupCount);
    convDesc->groups = groupCount;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
    CHECK_LIVE(__func__, convDesc, EMU_CONVOLUTION);
    EMU_CUDNN_REQUIRE((unsigned)mathType <= CUDNN_FMA_MATH, "%s: bad math type %d", __func__,
                      mathType);
    convDesc->math = mathType;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emu_output_shape(const char *call, cudnnConvolutionDescriptor_t convolution,
                               cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter,
                               int64_t shape[4]) {
    emu_array x;
    EMU_TRY(emu_read_tensor(call, input, NULL, &x));
    CHECK_LIVE(call, convolution, EMU_CONVOLUTION);
    CHECK_LIVE(call, filter, EMU_FILTER);
    const emu_array *w = &filter->array;
    EMU_CUDNN_REQUIRE(convolution->compute != EMU_UNSUPPORTED && w->type != EMU_UNSUPPORTED,
                      "%s: the convolution's or the filter's descriptor was not set", call);
    EMU_CUDNN_REQUIRE(
        x.size[EMU_C] == w->size[EMU_C] * convolution->groups &&
            w->size[EMU_N] % convolution->groups == 0,
        "%s: %ld filters of %ld channels in %d groups do not suit an input of %ld channels", call,
        w->size[EMU_N], w->size[EMU_C], convolution->groups, x.size[EMU_C]);
    shape[EMU_N] = x.size[EMU_N];
    shape[EMU_C] = w->size[EMU_N];
    for (int i = 0; i < 2; i++) {
        int64_t window = (w->size[EMU_H + i] - 1) * convolution->dilation[i] + 1;
        int64_t padded = x.size[EMU_H + i] + 2 * (int64_t)convolution->padding[i];
        EMU_CUDNN_REQUIRE(window <= padded, "%s: the filter is larger than the padded input", call);
        shape[EMU_H + i] = 1 + (padded - window) / convolution->stride[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(cudnnConvolutionDescriptor_t convDesc,
                                                    cudnnTensorDescriptor_t inputTensorDesc,
                                                    cudnnFilterDescriptor_t filterDesc, int *n,
                                                    int *c, int *h, int *w) {
    EMU_CUDNN_REQUIRE(n && c && h && w, "%s: a result has nowhere to go", __func__);
    int64_t shape[4];
    EMU_TRY(emu_output_shape(__func__, convDesc, inputTensorDesc, filterDesc, shape));
    *n = (int)shape[EMU_N];
    *c = (int)shape[EMU_C];
    *h = (int)shape[EMU_H];
    *w = (int)shape[EMU_W];
    return CUDNN_STATUS_SUCCESS;
}
