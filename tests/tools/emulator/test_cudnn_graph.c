// The stand-in for cuDNN's backend API, against values worked by hand and planted mistakes.
#include "tests/tools/emulator/support.h"

#include <cudnn.h>
#include <math.h>

typedef cudnnBackendDescriptor_t descriptor;

enum { VIRTUAL = 100, VARYING = 0, STEADY = 1, WORKSPACE_BYTES = 1 << 16 };
enum { BF16_ONE = 0x3f80, BF16_TWO = 0x4000, BF16_EIGHT = 0x4100, BF16_SIXTEEN = 0x4180 };

#define SIZES(...) ((const int64_t[]){__VA_ARGS__})
#define SET(on, name, type, count, values)                                                         \
    assert_ok(cudnnBackendSetAttribute(on, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values))
#define LINK(on, name, other) SET(on, name, BACKEND_DESCRIPTOR, 1, &(descriptor){other})
#define NEW(kind) create(CUDNN_BACKEND_##kind##_DESCRIPTOR)

static const cudnnDataType_t f32 = CUDNN_DATA_FLOAT, bf16 = CUDNN_DATA_BFLOAT16;
static cudnnHandle_t handle;

static descriptor create(cudnnBackendDescriptorType_t type) {
    descriptor made;
    assert_ok(cudnnBackendCreateDescriptor(type, &made));
    return made;
}

static descriptor final(descriptor made) {
    assert_ok(cudnnBackendFinalize(made));
    return made;
}

static descriptor strided(int64_t id, cudnnDataType_t type, const int64_t *sizes,
                          const int64_t *strides) {
    descriptor made = NEW(TENSOR);
    SET(made, TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET(made, TENSOR_DATA_TYPE, DATA_TYPE, 1, &type);
    SET(made, TENSOR_DIMENSIONS, INT64, 4, sizes);
    SET(made, TENSOR_STRIDES, INT64, 4, strides);
    SET(made, TENSOR_BYTE_ALIGNMENT, INT64, 1, SIZES(16));
    SET(made, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &(_Bool){id >= VIRTUAL});
    return final(made);
}

static descriptor matrices(int64_t id, cudnnDataType_t type, int64_t count, int64_t rows,
                           int64_t columns) {
    return strided(id, type, SIZES(1, count, rows, columns),
                   SIZES(count * rows * columns, rows * columns, columns, 1));
}

// Operations are returned before they are finalized. An index runs along the rows.
static descriptor pointwise(cudnnPointwiseMode_t mode, descriptor y, descriptor x, descriptor b,
                            descriptor t) {
    descriptor settings = NEW(POINTWISE), made = NEW(OPERATION_POINTWISE);
    SET(settings, POINTWISE_MODE, POINTWISE_MODE, 1, &mode);
    SET(settings, POINTWISE_MATH_PREC, DATA_TYPE, 1, &f32);
    SET(settings, POINTWISE_AXIS, INT64, 1, SIZES(2));
    LINK(made, OPERATION_POINTWISE_PW_DESCRIPTOR, final(settings));
    LINK(made, OPERATION_POINTWISE_XDESC, x);
    LINK(made, OPERATION_POINTWISE_YDESC, y);
    if (b) LINK(made, OPERATION_POINTWISE_BDESC, b);
    if (t) LINK(made, OPERATION_POINTWISE_TDESC, t);
    return made;
}

static descriptor reduction(cudnnReduceTensorOp_t mode, descriptor y, descriptor x) {
    descriptor settings = NEW(REDUCTION), made = NEW(OPERATION_REDUCTION);
    SET(settings, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, &mode);
    SET(settings, REDUCTION_COMP_TYPE, DATA_TYPE, 1, &f32);
    LINK(made, OPERATION_REDUCTION_DESC, final(settings));
    LINK(made, OPERATION_REDUCTION_XDESC, x);
    LINK(made, OPERATION_REDUCTION_YDESC, y);
    return made;
}

static descriptor product(descriptor c, descriptor a, descriptor b) {
    descriptor settings = NEW(MATMUL), made = NEW(OPERATION_MATMUL);
    SET(settings, MATMUL_COMP_TYPE, DATA_TYPE, 1, &f32);
    LINK(made, OPERATION_MATMUL_DESC, final(settings));
    LINK(made, OPERATION_MATMUL_ADESC, a);
    LINK(made, OPERATION_MATMUL_BDESC, b);
    LINK(made, OPERATION_MATMUL_CDESC, c);
    return made;
}

static descriptor graph_of(descriptor *operations, int count) {
    assert_ok(cudnnCreate(&handle));
    for (int o = 0; o < count; o++) final(operations[o]);
    descriptor made = NEW(OPERATIONGRAPH);
    SET(made, OPERATIONGRAPH_HANDLE, HANDLE, 1, &handle);
    SET(made, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count, operations);
    return made;
}
#define GRAPH(...) graph_of((descriptor[]){__VA_ARGS__}, COUNT(((descriptor[]){__VA_ARGS__})))

// NULL if the graph has no such engine.
static descriptor plan_for(descriptor graph, int engine) {
    descriptor heuristics = NEW(ENGINEHEUR), choices[] = {NEW(ENGINECFG), NEW(ENGINECFG)};
    LINK(heuristics, ENGINEHEUR_OPERATION_GRAPH, final(graph));
    SET(heuristics, ENGINEHEUR_MODE, HEUR_MODE, 1, &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A});
    int64_t count;
    assert_ok(cudnnBackendGetAttribute(final(heuristics), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 2, &count, choices));
    if (engine >= count) return NULL;
    descriptor plan = NEW(EXECUTION_PLAN);
    SET(plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &handle);
    LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG, choices[engine]);
    return final(plan);
}

// The pointers are those of tensors 0, 1 and so on.
static cudnnStatus_t execute(descriptor plan, void **pointers, int count) {
    descriptor pack = NEW(VARIANT_PACK);
    SET(pack, VARIANT_PACK_UNIQUE_IDS, INT64, count, SIZES(0, 1, 2, 3));
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, pointers);
    SET(pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &(void *){device_memory(WORKSPACE_BYTES)});
    return cudnnBackendExecute(handle, plan, final(pack));
}
#define EXECUTE(plan, ...) execute(plan, (void *[]){__VA_ARGS__}, COUNT(((void *[]){__VA_ARGS__})))

static void operations_run_in_the_order_of_their_tensors(void **state) {
    (void)state;
    descriptor x = matrices(0, f32, 1, 2, 3), limits = matrices(1, f32, 1, 1, 3);
    descriptor rows = matrices(VIRTUAL, CUDNN_DATA_INT32, 1, 2, 3);
    descriptor passes = matrices(VIRTUAL + 1, CUDNN_DATA_BOOLEAN, 1, 2, 3);
    descriptor peaks = matrices(VIRTUAL + 2, f32, 1, 2, 1), y = matrices(2, f32, 1, 2, 3);
    descriptor plan = plan_for(GRAPH(pointwise(CUDNN_POINTWISE_BINARY_SELECT, y, x, peaks, passes),
                                     pointwise(CUDNN_POINTWISE_CMP_GE, passes, rows, limits, NULL),
                                     pointwise(CUDNN_POINTWISE_GEN_INDEX, rows, x, NULL, NULL),
                                     reduction(CUDNN_REDUCE_TENSOR_MAX, peaks, x)),
                               STEADY);
    float *out = device_memory(24);
    assert_ok(EXECUTE(plan, FLOATS(1, 2, 3, -4, -5, -6), FLOATS(0, 1, 2), out));
    assert_floats(out, 1, 3, 3, -4, -5, -4);
}

static void a_reshape_is_a_view_and_neighbours_are_summed(void **state) {
    (void)state;
    descriptor turned = strided(VIRTUAL, f32, SIZES(1, 4, 2, 1), SIZES(8, 1, 4, 1));
    descriptor reshape = NEW(OPERATION_RESHAPE);
    LINK(reshape, OPERATION_RESHAPE_XDESC, matrices(0, f32, 1, 2, 4));
    LINK(reshape, OPERATION_RESHAPE_YDESC, turned);
    descriptor sum = reduction(CUDNN_REDUCE_TENSOR_ADD, matrices(1, f32, 2, 2, 1), turned);
    float *out = device_memory(16);
    assert_ok(
        EXECUTE(plan_for(GRAPH(reshape, sum), STEADY), FLOATS(1, 2, 3, 4, 50, 60, 70, 80), out));
    assert_floats(out, 3, 110, 7, 150);
}

static void neighbouring_heads_share_a_factor(void **state) {
    (void)state;
    uint16_t a[4 * 8], b[2 * 64], expected[4 * 8];
    for (int i = 0; i < 4 * 8; i++)
        a[i] = BF16_ONE, expected[i] = i < 16 ? BF16_EIGHT : BF16_SIXTEEN;
    for (int i = 0; i < 2 * 64; i++) b[i] = i < 64 ? BF16_ONE : BF16_TWO;
    descriptor graph = GRAPH(product(matrices(2, bf16, 4, 1, 8), matrices(0, bf16, 4, 1, 8),
                                     matrices(1, bf16, 2, 8, 8)));
    void *out = device_memory(sizeof expected);
    assert_ok(EXECUTE(plan_for(graph, STEADY), upload(a, sizeof a), upload(b, sizeof b), out));
    assert_device_holds(out, expected, sizeof expected);
}

static descriptor exponential(void) {
    return pointwise(CUDNN_POINTWISE_EXP, matrices(1, f32, 1, 1, 1), matrices(0, f32, 1, 1, 1),
                     NULL, NULL);
}

static void the_first_ranked_engine_varies(void **state) {
    (void)state;
    descriptor plan = plan_for(GRAPH(exponential()), VARYING);
    float *out = device_memory(4), results[2];
    for (int run = 0; run < 2; run++) {
        assert_ok(EXECUTE(plan, FLOATS(0), out));
        download(&results[run], out, 4);
    }
    assert_true(results[0] != results[1] && fabsf(results[0] * results[1] - 1) < 0.01F);
}

static void a_product_that_does_not_suit_has_no_engine(void **state) {
    (void)state;
    descriptor square = matrices(1, bf16, 1, 8, 8), result = matrices(VIRTUAL, f32, 1, 8, 8);
    descriptor ragged = strided(0, bf16, SIZES(1, 1, 8, 8), SIZES(96, 96, 12, 1));
    assert_null(plan_for(GRAPH(product(result, ragged, square)), VARYING));
    assert_null(plan_for(GRAPH(product(result, matrices(0, f32, 1, 8, 8), square)), VARYING));
}

static void bad_descriptions_are_refused(void **state) {
    (void)state;
    descriptor x = matrices(0, f32, 1, 2, 3), unwritten = matrices(VIRTUAL, f32, 1, 2, 3);
    assert_caught(cudnnBackendFinalize(NEW(TENSOR)), CUDNN_STATUS_BAD_PARAM, "was not set");
    assert_caught(
        cudnnBackendSetAttribute(x, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, SIZES(1)),
        CUDNN_STATUS_NOT_INITIALIZED, "already final");
    assert_caught(cudnnBackendSetAttribute(NEW(TENSOR), CUDNN_ATTR_TENSOR_UNIQUE_ID,
                                           CUDNN_TYPE_INT32, 1, SIZES(1)),
                  CUDNN_STATUS_BAD_PARAM, "CUDNN_ATTR_TENSOR_UNIQUE_ID takes");
    assert_caught(cudnnBackendFinalize(product(unwritten, x, x)),
                  CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH, "2x3 and 2x3");
    assert_caught(cudnnBackendFinalize(pointwise(CUDNN_POINTWISE_ADD, unwritten, x, NULL, NULL)),
                  CUDNN_STATUS_BAD_PARAM, "takes 2 inputs");
    assert_caught(
        cudnnBackendFinalize(GRAPH(pointwise(CUDNN_POINTWISE_EXP, x, unwritten, NULL, NULL))),
        CUDNN_STATUS_BAD_PARAM, "nothing writes");
}

static void bad_launches_are_caught(void **state) {
    (void)state;
    descriptor graph = GRAPH(exponential()), plan = plan_for(graph, STEADY);
    _Alignas(16) float on_host = 0;
    float *x = FLOATS(0, 0);
    assert_caught(EXECUTE(plan, x), CUDNN_STATUS_BAD_PARAM, "lacks tensor 1");
    assert_caught(EXECUTE(plan, x, x + 1), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, "misaligned");
    descriptor orphan = plan_for(graph = GRAPH(exponential()), STEADY);
    assert_ok(cudnnBackendDestroyDescriptor(graph));
    assert_caught(EXECUTE(orphan, x, x), CUDNN_STATUS_BAD_PARAM, "not live");
    assert_ok(EXECUTE(plan, &on_host, x));
    assert_caught(cudaDeviceSynchronize(), cudaErrorIllegalAddress, "an input");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        emulator_test(operations_run_in_the_order_of_their_tensors),
        emulator_test(a_reshape_is_a_view_and_neighbours_are_summed),
        emulator_test(neighbouring_heads_share_a_factor),
        emulator_test(the_first_ranked_engine_varies),
        emulator_test(a_product_that_does_not_suit_has_no_engine),
        emulator_test(bad_descriptions_are_refused),
        emulator_test(bad_launches_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
