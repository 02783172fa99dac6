#include "libraries/arrays.h"

#include "kernels/touches.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, SHORT_NAN = 0x7fff };

size_t emu_type_bytes(emu_type type) {
    return type == EMU_F64 ? 8 : type == EMU_F32 ? 4 : 2;
}

size_t emu_element_count(const emu_array *array) {
    return (size_t)(array->size[0] * array->size[1] * array->size[2] * array->size[3]);
}

double emu_distinct_bytes(const emu_array *array) {
    double bytes = (double)emu_type_bytes(array->type);
    for (int axis = 0; axis < 4; axis++)
        if (array->stride[axis] != 0) bytes *= (double)array->size[axis];
    return bytes;
}

typedef union {
    float value;
    uint32_t bits;
} single;

static double from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? ldexp(fraction, -24)
                                       : ldexp(1024 + fraction, exponent - 25);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static uint16_t to_half(double value) {
    if (isnan(value)) return SHORT_NAN;
    double magnitude = fabs(value);
    int bits = HALF_INFINITY;
    if (magnitude < 0x1p16) {
        int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
        // The leading one, and any carry out of the fraction, add to the exponent's field.
        bits = ((exponent + 14) << 10) + (int)nearbyint(ldexp(magnitude, 10 - exponent));
    }
    return (uint16_t)(signbit(value) ? bits | HALF_SIGN : bits);
}

static uint16_t to_bfloat(double value) {
    if (isnan(value)) return SHORT_NAN;
    uint32_t bits = (single){.value = (float)value}.bits;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// Ten bits of fraction, with ties away from zero, as PTX's cvt.rna.tf32.f32 gives.
static double to_tf32(double value) {
    if (isnan(value)) return value;
    return (single){.bits = ((single){.value = (float)value}.bits + 0x1000) & ~0x1fffu}.value;
}

double emu_load(const void *address, emu_type type) {
    switch (type) {
    case EMU_F64: return *(const double *)address;
    case EMU_F32: return *(const float *)address;
    case EMU_BF16: return (single){.bits = (uint32_t)((const uint16_t *)address)[0] << 16}.value;
    default: return from_half(*(const uint16_t *)address);
    }
}

static void store(void *address, emu_type type, double value) {
    switch (type) {
    case EMU_F64: *(double *)address = value; break;
    case EMU_F32: *(float *)address = (float)value; break;
    case EMU_BF16: *(uint16_t *)address = to_bfloat(value); break;
    default: *(uint16_t *)address = to_half(value); break;
    }
}

double emu_round(double value, emu_type type) {
    union {
        double f64;
        float f32;
        uint16_t half;
    } room;
    store(&room, type, value);
    return emu_load(&room, type);
}

static bool open_bytes(const void *start, size_t bytes, int device, const char *call,
                       const char *operand) {
    char why[EMU_MESSAGE_BYTES];
    if (bytes == 0 || emu_reach(device, start, bytes, why).start) return true;
    emu_spoil(device, cudaErrorIllegalAddress, "%s: %s, %zu bytes at %p: %s", call, operand, bytes,
              start, why);
    return false;
}

bool emu_open_array(const emu_array *array, int device, const char *call, const char *operand) {
    if (emu_element_count(array) == 0) return true;
    if (emu_is_measuring) emu_note_bytes(emu_distinct_bytes(array));
    int64_t element = (int64_t)emu_type_bytes(array->type), below = 0, above = element;
    if ((uintptr_t)array->data % (size_t)element != 0) {
        emu_spoil(device, cudaErrorMisalignedAddress, "%s: %s is misaligned, at %p", call, operand,
                  array->data);
        return false;
    }
    for (int axis = 0; axis < 4; axis++) {
        int64_t reach = (array->size[axis] - 1) * array->stride[axis] * element;
        *(reach < 0 ? &below : &above) += llabs(reach);
    }
    return open_bytes((const char *)array->data - below, (size_t)(below + above), device, call,
                      operand);
}

bool emu_use_workspace(void *workspace, size_t bytes, int device, const char *call) {
    if (!open_bytes(workspace, bytes, device, call, "the workspace")) return false;
    if (bytes > 0) memset(workspace, EMU_GARBAGE, bytes);
    return true;
}

static char *row_start(const emu_array *array, int64_t row) {
    const int64_t *size = array->size, *stride = array->stride;
    int64_t offset = row % size[2] * stride[2] + row / size[2] % size[1] * stride[1] +
                     row / size[2] / size[1] * stride[0];
    return (char *)array->data + offset * (int64_t)emu_type_bytes(array->type);
}

double *emu_gather(const emu_array *array, bool as_tf32) {
    size_t count = emu_element_count(array);
    double *values = emu_allocate(count * sizeof *values), *next = values;
    int64_t step = array->stride[3] * (int64_t)emu_type_bytes(array->type);
    for (int64_t row = 0; next < values + count; row++) {
        const char *start = row_start(array, row);
        for (int64_t i = 0; i < array->size[3]; i++) {
            double value = emu_load(start + i * step, array->type);
            *next++ = as_tf32 ? to_tf32(value) : value;
        }
    }
    return values;
}

void emu_scatter(const emu_array *array, const double *values) {
    const double *end = values + emu_element_count(array);
    int64_t step = array->stride[3] * (int64_t)emu_type_bytes(array->type);
    for (int64_t row = 0; values < end; row++) {
        char *start = row_start(array, row);
        for (int64_t i = 0; i < array->size[3]; i++)
            store(start + i * step, array->type, *values++);
    }
}

void emu_blend(double *values, double alpha, double beta, const emu_array *prior) {
    double *before = beta != 0 ? emu_gather(prior, false) : NULL;
    size_t count = emu_element_count(prior);
    for (size_t i = 0; i < count; i++)
        values[i] = before ? alpha * values[i] + beta * before[i] : alpha * values[i];
    free(before);
}

__attribute__((target_clones("avx2", "default"))) static void
add_four_rows(int64_t n, const double *a, int64_t step, const double *restrict b,
              double *restrict c) {
    double a0 = a[0], a1 = a[step], a2 = a[2 * step], a3 = a[3 * step];
    for (int64_t j = 0; j < n; j++)
        c[j] += a0 * b[j] + a1 * b[n + j] + a2 * b[2 * n + j] + a3 * b[3 * n + j];
}

void emu_multiply_add(int64_t m, int64_t n, int64_t k, const double *a, int64_t a_row_stride,
                      int64_t a_column_stride, const double *b, double *c) {
    for (int64_t i = 0; i < m; i++, c += n) {
        const double *row = a + i * a_row_stride;
        int64_t p = 0;
        for (; p + 4 <= k; p += 4)
            add_four_rows(n, row + p * a_column_stride, a_column_stride, b + p * n, c);
        for (; p < k; p++)
            for (int64_t j = 0; j < n; j++) c[j] += row[p * a_column_stride] * b[p * n + j];
    }
}
