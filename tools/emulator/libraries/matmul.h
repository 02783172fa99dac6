// The matrix product behind both cuBLAS and cuBLASLt.
#ifndef TILEGRAD_EMULATOR_MATMUL_H
#define TILEGRAD_EMULATOR_MATMUL_H

#include "libraries/arrays.h"

#include <cublas_v2.h>

// The axes of an emu_array that holds a batch of matrices.
enum { EMU_BATCH = 1, EMU_ROW = 2, EMU_COLUMN = 3 };

typedef enum { EMU_LINEAR, EMU_RELU, EMU_GELU, EMU_GELU_GRADIENT } emu_activation;

// A matrix as the caller stores it.
typedef struct {
    cudaDataType type;
    int64_t rows, columns, leading_dimension, batch_count, batch_stride;
    bool row_major;
} emu_matrix;

// D = activation(alpha * A * B + beta * C + bias), with A and B already transposed.
typedef struct {
    const char *call;
    emu_array a, b, c, d, bias;
    bool has_bias;
    // The activation's input, which a GELU writes and its gradient reads.
    emu_array auxiliary;
    bool has_auxiliary;
    bool sums_b; // Over its rows, into `bias`.
    emu_activation activation;
    cublasComputeType_t compute;
    // Read at the call if they are the host's, and when the product runs if they are the device's.
    const void *alpha, *beta;
    bool scalars_on_device;
    void *workspace;
    size_t workspace_bytes;
} emu_matmul;

emu_type emu_type_of(cudaDataType type);
emu_type emu_scale_type(cublasComputeType_t compute);

cublasStatus_t emu_describe_matrix(const char *call, const char *name, emu_matrix matrix,
                                   cublasOperation_t operation, const void *data, emu_array *array);

// Checks the shapes and the types, and no pointer.
cublasStatus_t emu_check_matmul(const emu_matmul *product);
cublasStatus_t emu_enqueue_matmul(const emu_matmul *product, cudaStream_t stream);

void emu_tell_of_matmul(const emu_matmul *product, cudaStream_t stream, bool reads_c);

// A handle of either library starts with the number of the device that it was created on.
cublasStatus_t emu_create_blas_handle(emu_handle_kind kind, size_t bytes, void **handle);
cublasStatus_t emu_check_blas_handle(const char *call, emu_handle_kind kind, const void *handle);

bool emu_is_misaligned(const emu_array *array);

#endif
