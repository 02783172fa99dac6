// The reference cuBLAS and cuBLASLt, against products worked by hand.
#include "tests/tools/emulator/support.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <math.h>
#include <stdbool.h>

static const float zero = 0, one = 1, two = 2;

static cublasHandle_t new_handle(void) {
    cublasHandle_t handle;
    assert_ok(cublasCreate(&handle));
    assert_ok(cublasSetStream(handle, new_stream()));
    return handle;
}

static cublasStatus_t gemm(cublasHandle_t handle, int m, int n, int k, const void *a, int lda,
                           const void *b, void *c, cublasComputeType_t compute) {
    return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a, CUDA_R_32F, lda, b,
                        CUDA_R_32F, k, &zero, c, CUDA_R_32F, m, compute, CUBLAS_GEMM_DEFAULT);
}

static void gemm_is_column_major_and_deferred(void **state) {
    (void)state;
    cublasHandle_t handle = new_handle();
    // [1 2 3; 4 5 6] * [7 8; 9 10; 11 12], with a gap after each column of A.
    float *a = FLOATS(1, 4, 99, 2, 5, 99, 3, 6), *b = FLOATS(7, 9, 11, 8, 10, 12);
    float *c = FLOATS(0, 0, 0, 0), early;
    assert_ok(gemm(handle, 2, 2, 3, a, 3, b, c, CUBLAS_COMPUTE_32F));
    assert_ok(cudaMemcpy(&early, c, sizeof early, cudaMemcpyDeviceToHost));
    assert_true(early == 0);
    assert_floats(c, 58, 139, 64, 154);

    // Two dot products of five terms, sharing B: 2 * 55 + 58 and 2 * 130 + 139.
    a = FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
    assert_ok(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_T, 1, 1, 5, &two, a,
                                         CUDA_R_32F, 5, 5, a, CUDA_R_32F, 1, 0, &one, c, CUDA_R_32F,
                                         1, 1, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    assert_floats(c, 168, 399);
    assert_ok(cublasDestroy(handle));
}

static void tf32_rounds_only_when_asked(void **state) {
    (void)state;
    cublasHandle_t handle = new_handle();
    float *a = FLOATS(1 + 0x1p-12f, 1 + 0x3p-12f), *b = FLOATS(1), *c = device_memory(8);
    assert_ok(gemm(handle, 2, 1, 1, a, 2, b, c, CUBLAS_COMPUTE_32F_FAST_TF32));
    assert_floats(c, 1, 1 + 0x1p-10f);
    assert_ok(gemm(handle, 2, 1, 1, a, 2, b, c, CUBLAS_COMPUTE_32F));
    assert_floats(c, 1 + 0x1p-12f, 1 + 0x3p-12f);
    assert_ok(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
    assert_ok(gemm(handle, 2, 1, 1, a, 2, b, c, CUBLAS_COMPUTE_32F));
    assert_floats(c, 1, 1 + 0x1p-10f);
}

static void gemm_refuses_bad_arguments(void **state) {
    (void)state;
    cublasHandle_t handle = new_handle();
    float *a = device_memory(16), *c = device_memory(16), host[4] = {0};
    assert_caught(gemm(handle, 2, 2, 2, a, 1, a, c, CUBLAS_COMPUTE_32F),
                  CUBLAS_STATUS_INVALID_VALUE, "bad leading dimension 1 for A");
    assert_caught(gemm(handle, 2, 2, 2, a, 2, a, c, CUBLAS_COMPUTE_64F),
                  CUBLAS_STATUS_NOT_SUPPORTED, "data types");
    assert_ok(gemm(handle, 2, 2, 2, a, 3, a, c, CUBLAS_COMPUTE_32F));
    assert_caught(cudaDeviceSynchronize(), cudaErrorIllegalAddress, "past the end");

    assert_ok(cudaSetDevice(1));
    assert_caught(gemm(handle, 2, 2, 2, a, 2, a, c, CUBLAS_COMPUTE_32F),
                  CUBLAS_STATUS_EXECUTION_FAILED, "another device");
    assert_ok(gemm(new_handle(), 2, 2, 2, host, 2, a, c, CUBLAS_COMPUTE_32F));
    assert_caught(cudaDeviceSynchronize(), cudaErrorIllegalAddress, "a host pointer");
    assert_string_equal(cublasGetStatusName(CUBLAS_STATUS_NOT_SUPPORTED),
                        "CUBLAS_STATUS_NOT_SUPPORTED");
}

// A product of 2 by 2 matrices through cuBLASLt.
typedef struct {
    cublasLtHandle_t handle;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t inputs, output;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    void *workspace;
    bool doubles;
} product;

#define SET(Kind, descriptor, attribute, type, value)                                              \
    assert_ok(cublasLt##Kind##SetAttribute(descriptor, attribute, &(type){value}, sizeof(type)))

static product new_product(cudaDataType in, cudaDataType out) {
    product p = {.doubles = in == CUDA_R_64F};
    assert_ok(cublasLtCreate(&p.handle));
    assert_ok(cublasLtMatmulDescInit(&p.operation,
                                     p.doubles ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                     p.doubles ? CUDA_R_64F : CUDA_R_32F));
    assert_ok(cublasLtMatrixLayoutInit(&p.inputs, in, 2, 2, 2));
    assert_ok(cublasLtMatrixLayoutInit(&p.output, out, 2, 2, 2));
    assert_ok(cublasLtMatmulPreferenceInit(&p.preference));
    return p;
}

static cublasStatus_t multiply(product *p, const void *a, const void *b, void *d) {
    int found;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(p->handle, &p->operation, &p->inputs, &p->inputs, &p->output,
                                       &p->output, &p->preference, 1, &p->choice, &found);
    if (status != CUBLAS_STATUS_SUCCESS) return status;
    assert_int_equal(found, 1);
    const double wide_one = 1, wide_zero = 0;
    return cublasLtMatmul(p->handle, &p->operation, p->doubles ? (const void *)&wide_one : &one, a,
                          &p->inputs, b, &p->inputs, &wide_zero, d, &p->output, d, &p->output,
                          &p->choice.algo, p->workspace, p->workspace ? p->choice.workspaceSize : 0,
                          new_stream());
}

static void epilogues_follow_the_product(void **state) {
    (void)state;
    product p = new_product(CUDA_R_32F, CUDA_R_32F);
    float *a = FLOATS(1, -1, 0, -2), *identity = FLOATS(1, 0, 0, 1), *d = device_memory(16);
    SET(MatmulDesc, &p.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *, FLOATS(0, 1));
    // With tanh, GELU is 0.841192 at 1. The exact function is 0.841345 there.
    const struct {
        cublasLtEpilogue_t epilogue;
        float expected[4];
    } cases[] = {
        {CUBLASLT_EPILOGUE_DEFAULT, {1, -1, 0, -2}},
        {CUBLASLT_EPILOGUE_BIAS, {1, 0, 0, -1}},
        {CUBLASLT_EPILOGUE_RELU, {1, 0, 0, 0}},
        {CUBLASLT_EPILOGUE_GELU, {0.841192f, -0.158808f, 0, -0.045402f}},
        {CUBLASLT_EPILOGUE_GELU_BIAS, {0.841192f, 0, 0, -0.158808f}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        float seen[4];
        SET(MatmulDesc, &p.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, cases[i].epilogue);
        assert_ok(multiply(&p, a, identity, d));
        download(seen, d, sizeof seen);
        for (int j = 0; j < 4; j++) assert_true(fabsf(seen[j] - cases[i].expected[j]) < 1e-6f);
    }
    SET(MatmulDesc, &p.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *, FLOATS(3, 1.5f));
    SET(MatmulDesc, &p.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
        CUBLASLT_EPILOGUE_RELU_BIAS);
    assert_ok(multiply(&p, a, identity, d));
    assert_floats(d, 4, 0.5f, 3, 0);
}

static void layouts_give_order_and_batches(void **state) {
    (void)state;
    product p = new_product(CUDA_R_32F, CUDA_R_32F);
    float *a = FLOATS(1, 2, 3, 4, 0, 1, 1, 0), *b = FLOATS(5, 6, 7, 8, 5, 6, 7, 8);
    float *d = device_memory(32);
    SET(MatrixLayout, &p.inputs, CUBLASLT_MATRIX_LAYOUT_ORDER, int32_t, CUBLASLT_ORDER_ROW);
    SET(MatrixLayout, &p.inputs, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, 2);
    SET(MatrixLayout, &p.inputs, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, 4);
    assert_caught(multiply(&p, a, b, d), CUBLAS_STATUS_INVALID_VALUE, "batch counts");
    SET(MatrixLayout, &p.output, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, 2);
    assert_caught(multiply(&p, a, b, d), CUBLAS_STATUS_INVALID_VALUE, "overlap");

    // The two results are interleaved, a column of each in turn.
    SET(MatrixLayout, &p.output, CUBLASLT_MATRIX_LAYOUT_LD, int64_t, 4);
    SET(MatrixLayout, &p.output, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, 2);
    assert_ok(multiply(&p, a, b, d));
    assert_floats(d, 19, 43, 7, 5, 22, 50, 8, 6);
    SET(MatmulDesc, &p.operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t, CUBLAS_OP_T);
    assert_ok(multiply(&p, a, b, d));
    assert_floats(d, 17, 39, 6, 5, 23, 53, 8, 7);
}

static void each_type_rounds_its_result_once(void **state) {
    (void)state;
    // [x 0; 0 2] squared. In bf16 x is 17, and 289 ties to 288; in f16 x is 47, and 2209 to 2208.
    const struct {
        cudaDataType type;
        uint16_t in[4], out[4];
        float exact;
    } cases[] = {{CUDA_R_16BF, {0x4188, 0, 0, 0x4000}, {0x4390, 0, 0, 0x4080}, 289},
                 {CUDA_R_16F, {0x51e0, 0, 0, 0x4000}, {0x6850, 0, 0, 0x4400}, 2209}};
    void *d = device_memory(32);
    for (size_t i = 0; i < COUNT(cases); i++) {
        void *a = upload(cases[i].in, sizeof cases[i].in);
        product narrow = new_product(cases[i].type, cases[i].type);
        assert_ok(multiply(&narrow, a, a, d));
        assert_device_holds(d, cases[i].out, sizeof cases[i].out);
        product wide = new_product(cases[i].type, CUDA_R_32F);
        assert_ok(multiply(&wide, a, a, d));
        assert_floats(d, cases[i].exact, 0, 0, 4);
    }
    const double in[] = {1 + 0x1p-26, 0, 0, 2}, out[] = {1 + 0x1p-25 + 0x1p-52, 0, 0, 4};
    product doubles = new_product(CUDA_R_64F, CUDA_R_64F);
    assert_ok(multiply(&doubles, upload(in, sizeof in), upload(in, sizeof in), d));
    assert_device_holds(d, out, sizeof out);
}

static void cublaslt_holds_the_caller_to_its_word(void **state) {
    (void)state;
    product p = new_product(CUDA_R_32F, CUDA_R_32F);
    float *a = device_memory(32), *d = device_memory(16);
    assert_caught(multiply(&p, a + 1, a, d), CUBLAS_STATUS_NOT_SUPPORTED, "A is misaligned");
    SET(MatmulPreference, &p.preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, 4);
    assert_ok(multiply(&p, a + 1, a, d));

    assert_caught(cublasLtMatmulPreferenceSetAttribute(
                      &p.preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &one, 4),
                  CUBLAS_STATUS_INVALID_VALUE, "takes 8 bytes");
    SET(MatmulPreference, &p.preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
        1 << 20);
    assert_caught(multiply(&p, a, a, d), CUBLAS_STATUS_INVALID_VALUE, "needs a workspace");
    p.workspace = device_memory(1 << 20);
    assert_ok(multiply(&p, a, a, d));
    assert_ok(cudaDeviceSynchronize());

    SET(MatrixLayout, &p.output, CUBLASLT_MATRIX_LAYOUT_ORDER, int32_t, CUBLASLT_ORDER_ROW);
    SET(MatmulDesc, &p.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_RELU);
    assert_caught(multiply(&p, a, a, d), CUBLAS_STATUS_NOT_SUPPORTED, "column order");
    SET(MatrixLayout, &p.inputs, CUBLASLT_MATRIX_LAYOUT_LD, int64_t, 1);
    assert_caught(multiply(&p, a, a, d), CUBLAS_STATUS_INVALID_VALUE, "bad leading dimension");
    p = new_product(CUDA_R_32F, CUDA_R_16BF);
    assert_caught(multiply(&p, a, a, d), CUBLAS_STATUS_NOT_SUPPORTED, "data types");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        emulator_test(gemm_is_column_major_and_deferred),
        emulator_test(tf32_rounds_only_when_asked),
        emulator_test(gemm_refuses_bad_arguments),
        emulator_test(epilogues_follow_the_product),
        emulator_test(layouts_give_order_and_batches),
        emulator_test(each_type_rounds_its_result_once),
        emulator_test(cublaslt_holds_the_caller_to_its_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
