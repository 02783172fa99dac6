/* Copying tensors from and to DLPack's structs; see <tilegrad/dlpack.h>. */
#include <dlpack/dlpack.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/dlpack.h>

#include "io/array.h"
#include "io/support.h"

/* The code for bool came with DLPack 0.8, which is newer than the header that we ask for. */
enum { CODE_BOOL = 6, ALIGNMENT = 256 };

static const struct {
    uint8_t code;
    tg_stored_kind kind;
} kinds[] = {{kDLInt, TG_STORED_SIGNED},
             {kDLUInt, TG_STORED_UNSIGNED},
             {kDLFloat, TG_STORED_FLOAT},
             {kDLBfloat, TG_STORED_BFLOAT},
             {CODE_BOOL, TG_STORED_BOOL}};

static tg_status describe_elements(DLDataType type, tg_stored_array *stored) {
    stored->element_size = type.bits / 8;
    for (size_t i = 0; i < TG_LENGTH(kinds); i++)
        if (kinds[i].code == type.code) stored->kind = kinds[i].kind;
    tg_dtype dtype;
    if (type.lanes == 1 && type.bits % 8 == 0 && type.bits <= 64 &&
        tg_stored_dtype(stored->kind, stored->element_size, &dtype))
        return TG_OK;
    return tg_raise(TG_ERROR_TYPE, "no tensor type holds elements of code %d, %d bits and %d lanes",
                    type.code, type.bits, type.lanes);
}

static tg_status describe(const DLTensor *source, tg_stored_array *stored) {
    DLDeviceType device = source->device.device_type;
    if (device != kDLCPU && device != kDLCUDAHost)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "the array is on a device of type %d; move it to the CPU first",
                        (int)device);
    if (source->ndim < 0 || source->ndim > TG_MAX_RANK)
        return tg_raise(TG_ERROR_SHAPE, "the array has rank %d, and the most is %d", source->ndim,
                        TG_MAX_RANK);
    if (source->ndim > 0 && !source->shape) return tg_raise(TG_ERROR_ARGUMENT, "the shape is NULL");
    stored->shape.rank = source->ndim;
    for (int axis = 0; axis < source->ndim; axis++) stored->shape.dims[axis] = source->shape[axis];
    if (!source->data && tg_element_count(stored->shape) != 0)
        return tg_raise(TG_ERROR_ARGUMENT, "the data of the %s array is NULL",
                        tg_format_shape(stored->shape).text);
    stored->strides = source->strides;
    return describe_elements(source->dtype, stored);
}

static tg_tensor *copy_in(const DLTensor *source) {
    tg_stored_array stored = {0};
    tg_bytes bytes = {0};
    if (describe(source, &stored) != TG_OK || tg_stored_size(&stored, &bytes.size) != TG_OK)
        return NULL;
    if (source->data) bytes.data = (const unsigned char *)source->data + source->byte_offset;
    tg_array array;
    if (tg_array_decode(&stored, bytes, &array) != TG_OK) return NULL;
    tg_tensor *tensor = tg_retain(tg_array_to_tensor(&array));
    tg_array_free(&array);
    return tensor;
}

tg_tensor *tg_from_dlpack(DLManagedTensor *source) {
    if (!source) {
        tg_raise(TG_ERROR_ARGUMENT, "from_dlpack: the source is NULL");
        return tg_error_tensor();
    }
    tg_scope scope = tg_scope_begin();
    tg_tensor *tensor = copy_in(&source->dl_tensor);
    tg_status status = tg_scope_pass_in(scope, "from_dlpack");
    /* The deleter is called only after our scope has ended, since it may be any code, and may
     * itself call this library. */
    if (source->deleter) source->deleter(source);
    tg_tensor *result =
        status == TG_OK ? tg_scope_return(tg_scope_begin(), tensor) : tg_error_tensor();
    tg_release(tensor);
    return result;
}

typedef struct {
    DLManagedTensor managed;
    int64_t shape[TG_MAX_RANK];
    int64_t strides[TG_MAX_RANK];
    _Alignas(ALIGNMENT) unsigned char data[];
} exported;

static void free_exported(DLManagedTensor *managed) {
    free(managed);
}

static DLDataType type_for(tg_dtype dtype) {
    size_t i = 0;
    while (kinds[i].kind != tg_stored_kind_of(dtype)) i++;
    return (DLDataType){kinds[i].code, (uint8_t)(8 * tg_dtype_size(dtype)), 1};
}

DLManagedTensor *tg_to_dlpack(tg_tensor *tensor) {
    if (tg_realize(tensor) != TG_OK) return NULL;
    tg_dtype dtype = tg_dtype_of(tensor);
    size_t count = (size_t)tg_numel(tensor);
    exported *copy = NULL;
    if (posix_memalign((void **)&copy, ALIGNMENT, sizeof *copy + count * tg_dtype_size(dtype))) {
        tg_raise(TG_ERROR_MEMORY, "to_dlpack: no memory for a copy of the %s tensor",
                 tg_format_shape(tg_shape_of(tensor)).text);
        return NULL;
    }
    if (tg_read(tensor, copy->data, count, dtype) != TG_OK) {
        free(copy);
        return NULL;
    }
    int64_t stride = 1;
    for (int axis = tg_rank(tensor) - 1; axis >= 0; axis--) {
        copy->shape[axis] = tg_dim(tensor, axis);
        copy->strides[axis] = stride;
        stride *= copy->shape[axis] > 0 ? copy->shape[axis] : 1;
    }
    copy->managed = (DLManagedTensor){.dl_tensor = {.data = copy->data,
                                                    .device = {kDLCPU, 0},
                                                    .ndim = tg_rank(tensor),
                                                    .dtype = type_for(dtype),
                                                    .shape = copy->shape,
                                                    .strides = copy->strides},
                                      .deleter = free_exported};
    return &copy->managed;
}
