// What cuDNN's opaque objects hold.
#ifndef TILEGRAD_EMULATOR_CUDNN_DESCRIPTORS_H
#define TILEGRAD_EMULATOR_CUDNN_DESCRIPTORS_H

#include "libraries/arrays.h"

#include <cudnn.h>

#define EMU_CUDNN_REQUIRE(condition, ...) EMU_EXPECT(condition, CUDNN_STATUS_BAD_PARAM, __VA_ARGS__)

// The axes of a tensor. A filter's are the same, with output channels in the place of images.
enum { EMU_N, EMU_C, EMU_H, EMU_W };

struct cudnnContext {
    int device;
    cudaStream_t stream;
};

// A type of EMU_UNSUPPORTED marks a descriptor that has not been set.
struct cudnnTensorStruct {
    emu_array array;
};

struct cudnnFilterStruct {
    emu_array array;
    cudnnTensorFormat_t format;
};

struct cudnnConvolutionStruct {
    int padding[2], stride[2], dilation[2], groups;
    bool flips_filter;
    emu_type compute;
    cudnnMathType_t math;
};

emu_type emu_cudnn_type(cudnnDataType_t type);
cudnnStatus_t emu_check_cudnn_handle(const char *call, cudnnHandle_t handle);
cudnnStatus_t emu_read_tensor(const char *call, cudnnTensorDescriptor_t tensor, const void *data,
                              emu_array *array);

// Checks that the three suit each other, and gives the shape of the output.
cudnnStatus_t emu_output_shape(const char *call, cudnnConvolutionDescriptor_t convolution,
                               cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter,
                               int64_t shape[4]);

typedef struct {
    double alpha, beta;
} emu_scales;

// They are doubles for a result of doubles, and floats otherwise.
cudnnStatus_t emu_read_scales(const char *call, const void *alpha, const void *beta,
                              emu_type result, emu_scales *scales);

// Copies the arguments into the handle's stream.
cudnnStatus_t emu_enqueue_cudnn(const char *call, cudnnHandle_t handle, emu_work *work,
                                const void *arguments, size_t bytes);

#endif
