#include "libraries/cublaslt_descriptors.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    emu_tag tag;
    int attribute;
    size_t offset, bytes;
} field;

#define FIELD(tag, type, attribute, member)                                                        \
    { tag, attribute, offsetof(type, member), sizeof((type){0}.member) }
#define LAYOUT(name, member)                                                                       \
    FIELD(EMU_LAYOUT_TAG, emu_layout, CUBLASLT_MATRIX_LAYOUT_##name, member)
#define OPERATION(name, member)                                                                    \
    FIELD(EMU_OPERATION_TAG, emu_operation, CUBLASLT_MATMUL_DESC_##name, member)
#define PREFERENCE(name, member)                                                                   \
    FIELD(EMU_PREFERENCE_TAG, emu_preference, CUBLASLT_MATMUL_PREF_##name, member)

static const field fields[] = {
    LAYOUT(TYPE, type),
    LAYOUT(ORDER, order),
    LAYOUT(ROWS, rows),
    LAYOUT(COLS, columns),
    LAYOUT(LD, leading_dimension),
    LAYOUT(BATCH_COUNT, batch_count),
    LAYOUT(STRIDED_BATCH_OFFSET, batch_stride),
    OPERATION(COMPUTE_TYPE, compute),
    OPERATION(SCALE_TYPE, scale),
    OPERATION(POINTER_MODE, pointer_mode),
    OPERATION(TRANSA, transpose_a),
    OPERATION(TRANSB, transpose_b),
    OPERATION(EPILOGUE, epilogue),
    OPERATION(BIAS_POINTER, bias),
    OPERATION(BIAS_BATCH_STRIDE, bias_batch_stride),
    OPERATION(BIAS_DATA_TYPE, bias_type),
    OPERATION(EPILOGUE_AUX_POINTER, auxiliary),
    OPERATION(EPILOGUE_AUX_LD, auxiliary_leading_dimension),
    PREFERENCE(MAX_WORKSPACE_BYTES, workspace_bytes),
    PREFERENCE(REDUCTION_SCHEME_MASK, reduction_schemes),
    PREFERENCE(MIN_ALIGNMENT_A_BYTES, alignment[0]),
    PREFERENCE(MIN_ALIGNMENT_B_BYTES, alignment[1]),
    PREFERENCE(MIN_ALIGNMENT_C_BYTES, alignment[2]),
    PREFERENCE(MIN_ALIGNMENT_D_BYTES, alignment[3]),
};

static cublasStatus_t check_tag(const void *descriptor, emu_tag tag) {
    static const char *const names[] = {"matrix layout", "matmul descriptor", "preference",
                                        "algorithm"};
    EMU_EXPECT(descriptor && memcmp(descriptor, &tag, sizeof tag) == 0, CUBLAS_STATUS_INVALID_VALUE,
               "cuBLASLt: %p is not an initialized %s", descriptor, names[tag - EMU_LAYOUT_TAG]);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t emu_read_descriptor(const void *descriptor, emu_tag tag, void *contents,
                                   size_t bytes) {
    EMU_TRY(check_tag(descriptor, tag));
    memcpy(contents, descriptor, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void *descriptor, emu_tag tag, int attribute, const void *value,
                          size_t bytes) {
    EMU_TRY(check_tag(descriptor, tag));
    const field *found = fields, *end = fields + EMU_COUNT(fields);
    while (found < end && (found->tag != tag || found->attribute != attribute)) found++;
    EMU_EXPECT(found < end, CUBLAS_STATUS_NOT_SUPPORTED, "cuBLASLt: attribute %d is not emulated",
               attribute);
    EMU_EXPECT(value && bytes == found->bytes, CUBLAS_STATUS_INVALID_VALUE,
               "cuBLASLt: attribute %d takes %zu bytes, and was given %zu at %p", attribute,
               found->bytes, bytes, value);
    memcpy((char *)descriptor + found->offset, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t initialize(void *descriptor, size_t room, const void *contents,
                                 size_t bytes) {
    EMU_EXPECT(descriptor && room >= bytes, CUBLAS_STATUS_ALLOC_FAILED,
               "cuBLASLt: there is no room for a descriptor");
    memcpy(descriptor, contents, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t create(void **descriptor, size_t bytes) {
    EMU_EXPECT(descriptor, CUBLAS_STATUS_INVALID_VALUE,
               "cuBLASLt: a descriptor needs somewhere to go");
    *descriptor = emu_allocate(bytes);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy(void *descriptor, emu_tag tag) {
    if (!descriptor) return CUBLAS_STATUS_SUCCESS;
    EMU_TRY(check_tag(descriptor, tag));
    explicit_bzero(descriptor, sizeof tag);
    free(descriptor);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld) {
    emu_layout layout = {.tag = EMU_LAYOUT_TAG,
                         .type = type,
                         .order = CUBLASLT_ORDER_COL,
                         .batch_count = 1,
                         .rows = (int64_t)rows,
                         .columns = (int64_t)cols,
                         .leading_dimension = ld};
    return initialize(matLayout, size, &layout, sizeof layout);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    EMU_TRY(create((void **)matLayout, sizeof **matLayout));
    return cublasLtMatrixLayoutInit(*matLayout, type, rows, cols, ld);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
    return destroy(matLayout, EMU_LAYOUT_TAG);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
    return set(matLayout, EMU_LAYOUT_TAG, attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType) {
    emu_operation operation = {.tag = EMU_OPERATION_TAG,
                               .compute = computeType,
                               .scale = scaleType,
                               .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
                               .bias_type = -1};
    return initialize(matmulDesc, size, &operation, sizeof operation);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
    EMU_TRY(create((void **)matmulDesc, sizeof **matmulDesc));
    return cublasLtMatmulDescInit(*matmulDesc, computeType, scaleType);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
    return destroy(matmulDesc, EMU_OPERATION_TAG);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    return set(matmulDesc, EMU_OPERATION_TAG, attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size) {
    emu_preference preference = {.tag = EMU_PREFERENCE_TAG,
                                 .alignment = {256, 256, 256, 256},
                                 .reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK};
    return initialize(pref, size, &preference, sizeof preference);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
    EMU_TRY(create((void **)pref, sizeof **pref));
    return cublasLtMatmulPreferenceInit(*pref);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
    return destroy(pref, EMU_PREFERENCE_TAG);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    return set(pref, EMU_PREFERENCE_TAG, attr, buf, sizeInBytes);
}
