// Strided arrays in device memory, and the arithmetic that the reference libraries share. They
// gather into doubles, compute there, and round once when they scatter.
#ifndef TILEGRAD_EMULATOR_ARRAYS_H
#define TILEGRAD_EMULATOR_ARRAYS_H

#include "runtime/stream.h"

typedef enum { EMU_UNSUPPORTED, EMU_F16, EMU_BF16, EMU_F32, EMU_F64 } emu_type;

typedef struct {
    const void *data;
    emu_type type;
    int64_t size[4];
    int64_t stride[4]; // In elements; 0 repeats one.
} emu_array;

size_t emu_type_bytes(emu_type type);
size_t emu_element_count(const emu_array *array);
double emu_distinct_bytes(const emu_array *array);
double emu_load(const void *address, emu_type type);
double emu_round(double value, emu_type type);

// Makes an array accessible to a library call that is running. If the device may not use it, leaves
// the device with a sticky error, as a card would.
bool emu_open_array(const emu_array *array, int device, const char *call, const char *operand);

// Opens a workspace likewise, and leaves garbage in it.
bool emu_use_workspace(void *workspace, size_t bytes, int device, const char *call);

// The elements, packed with the last axis fastest. The caller frees them.
double *emu_gather(const emu_array *array, bool as_tf32);
void emu_scatter(const emu_array *array, const double *values);

// values = alpha * values + beta * prior. With a beta of 0, the prior array is not read.
void emu_blend(double *values, double alpha, double beta, const emu_array *prior);

// c[m][n] += a[m][k] * b[k][n], where b and c are packed and a has the given strides.
void emu_multiply_add(int64_t m, int64_t n, int64_t k, const double *a, int64_t a_row_stride,
                      int64_t a_column_stride, const double *b, double *c);

#endif
