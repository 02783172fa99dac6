#include "tests/support/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct block {
    struct block *previous;
    max_align_t bytes[];
} block;

static block *newest_block;
static size_t block_count;

void *scratch_zeros(size_t count, size_t size) {
    block *fresh = calloc(1, sizeof(block) + count * size);
    if (!fresh) abort();
    fresh->previous = newest_block;
    newest_block = fresh;
    block_count++;
    return fresh->bytes;
}

size_t scratch_mark(void) {
    return block_count;
}

void scratch_release(size_t mark) {
    for (; block_count > mark; block_count--) {
        block *previous = newest_block->previous;
        free(newest_block);
        newest_block = previous;
    }
}

int64_t shape_count(tg_shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= shape.dims[axis];
    return count;
}

array array_zeros(tg_shape shape) {
    int64_t count = shape_count(shape);
    return (array){shape, count, scratch_zeros((size_t)count, sizeof(double)), 0};
}

array array_full(tg_shape shape, double value) {
    array result = array_zeros(shape);
    for (int64_t i = 0; i < result.count; i++) result.data[i] = value;
    return result;
}

array array_copy(array source) {
    array result = array_zeros(source.shape);
    memcpy(result.data, source.data, (size_t)source.count * sizeof(double));
    result.terms = source.terms;
    return result;
}

tg_shape first_index(tg_shape shape) {
    return (tg_shape){.rank = shape.rank};
}

void next_index(tg_shape *index, tg_shape shape) {
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (++index->dims[axis] < shape.dims[axis]) return;
        index->dims[axis] = 0;
    }
}

double *array_at(array source, const tg_shape *index) {
    const int64_t *position = index->dims + index->rank - source.shape.rank;
    int64_t offset = 0;
    for (int axis = 0; axis < source.shape.rank; axis++)
        if (source.shape.dims[axis] != 1)
            offset = offset * source.shape.dims[axis] + position[axis];
    return source.data + offset;
}

/* A 16-bit float: a sign, a biased exponent and a fraction. */
typedef struct {
    int fraction_bits;
    int bias;
} narrow_format;

static narrow_format format_of(tg_dtype dtype) {
    return dtype == TG_BF16 ? (narrow_format){7, 127} : (narrow_format){10, 15};
}

static uint16_t encode_narrow(narrow_format format, double value) {
    int sign = signbit(value) ? 0x8000 : 0;
    double infinity = ldexp(2 * format.bias + 1, format.fraction_bits);
    if (isnan(value)) return 0x7FFF;
    if (isinf(value)) return (uint16_t)(sign | (int)infinity);
    int exponent = ilogb(fmax(fabs(value), ldexp(1, 1 - format.bias)));
    /* The leading bit of the significand, and any carry out of it, add to the exponent field. */
    double significand = nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
    double bits = ldexp(exponent + format.bias - 1, format.fraction_bits) + significand;
    return (uint16_t)(sign | (int)fmin(bits, infinity));
}

static double decode_narrow(narrow_format format, uint16_t bits) {
    int exponent = (bits & 0x7FFF) >> format.fraction_bits;
    double fraction = ldexp(bits & ((1 << format.fraction_bits) - 1), -format.fraction_bits);
    double magnitude =
        exponent ? ldexp(1 + fraction, exponent - format.bias) : ldexp(fraction, 1 - format.bias);
    if (exponent == 2 * format.bias + 1) magnitude = fraction == 0 ? INFINITY : NAN;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static int64_t saturate(double value) {
    if (isnan(value)) return 0;
    if (value >= 0x1p63) return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static void encode(tg_dtype dtype, double value, void *elements, int64_t i) {
    switch (dtype) {
    case TG_F32: ((float *)elements)[i] = (float)value; break;
    case TG_F64: ((double *)elements)[i] = value; break;
    case TG_BF16:
    case TG_F16: ((uint16_t *)elements)[i] = encode_narrow(format_of(dtype), value); break;
    case TG_I32: ((uint32_t *)elements)[i] = (uint32_t)saturate(value); break;
    case TG_I64: ((int64_t *)elements)[i] = saturate(value); break;
    case TG_U8: ((uint8_t *)elements)[i] = (uint8_t)saturate(value); break;
    case TG_BOOL: ((uint8_t *)elements)[i] = value != 0; break;
    }
}

static double decode(tg_dtype dtype, const void *elements, int64_t i) {
    switch (dtype) {
    case TG_F32: return ((const float *)elements)[i];
    case TG_F64: return ((const double *)elements)[i];
    case TG_BF16:
    case TG_F16: return decode_narrow(format_of(dtype), ((const uint16_t *)elements)[i]);
    case TG_I32: return ((const int32_t *)elements)[i];
    case TG_I64: return (double)((const int64_t *)elements)[i];
    case TG_U8:
    case TG_BOOL: return ((const uint8_t *)elements)[i];
    }
    return NAN;
}

double round_to(tg_dtype dtype, double value) {
    union {
        float f32;
        double f64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        int64_t i64;
    } element = {0};
    encode(dtype, value, &element, 0);
    return decode(dtype, &element, 0);
}

array array_rounded(array source, tg_dtype dtype) {
    array result = array_copy(source);
    for (int64_t i = 0; i < result.count; i++) result.data[i] = round_to(dtype, result.data[i]);
    return result;
}

double unit_roundoff(tg_dtype dtype) {
    switch (dtype) {
    case TG_F32: return 0x1p-24;
    case TG_F64: return 0x1p-53;
    case TG_BF16: return 0x1p-8;
    case TG_F16: return 0x1p-11;
    default: return 0;
    }
}

bool is_close(double actual, double expected, double tolerance) {
    if (isnan(expected)) return isnan(actual);
    if (isinf(expected)) return actual == expected;
    return fabs(actual - expected) <= tolerance;
}

tg_tensor *tensor_from(array source, tg_dtype dtype) {
    size_t mark = scratch_mark();
    void *elements = scratch_zeros((size_t)source.count, tg_dtype_size(dtype));
    for (int64_t i = 0; i < source.count; i++) encode(dtype, source.data[i], elements, i);
    tg_tensor *tensor = tg_from_array(elements, (size_t)source.count, source.shape, dtype);
    scratch_release(mark);
    return tensor;
}

array array_from(tg_tensor *tensor) {
    tg_dtype dtype = tg_dtype_of(tensor);
    array result = array_full(tg_shape_of(tensor), NAN);
    size_t mark = scratch_mark();
    void *elements = scratch_zeros((size_t)result.count, tg_dtype_size(dtype));
    if (tg_read(tensor, elements, (size_t)result.count, dtype) == TG_OK)
        for (int64_t i = 0; i < result.count; i++) result.data[i] = decode(dtype, elements, i);
    scratch_release(mark);
    return result;
}
