/* The real cuDNN has an engine for our attention graphs. It can plan and compile for a card that is
 * only described to it, so this needs none: the calls below stand between our code and the library,
 * put that description in the place of the handle, and launch nothing.
 * Usage: test_gpu_engines [--all] */
#include "ops/attention/paths.h"
#include "runtime/api/record.h"
#include "tests/support/checks.h"

#include <cudnn.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STAND_IN __attribute__((visibility("default"))) cudnnStatus_t
#define REAL(name) ((__typeof__(&(name)))dlsym(library, #name))

typedef struct {
    const char *name;
    int capability, multiprocessors, shared_kib, threads, cache_mib;
} card;

static const card cards[] = {{"A100", 80, 108, 163, 2048, 40},
                             {"H100", 90, 132, 227, 2048, 50},
                             {"L40S", 89, 142, 99, 1536, 96},
                             {"B200", 100, 148, 227, 2048, 126}};

static void *library;
static cudnnBackendDescriptor_t described_card;
static bool is_thorough, is_served;

static void describe(const card *c) {
    char text[1024];
    int length = snprintf(
        text, sizeof text,
        "{\"deviceName\": \"%s\", \"deviceVer\": %d, \"multiProcessorCount\": %d,"
        "\"maxSharedMemoryPerBlockOptin\": %d, \"maxThreadsPerSM\": %d, \"l2CacheSize\": %d,"
        "\"driverVer\": %d, \"totalGlobalMem\": 40000000000, \"warpSize\": 32, \"maxCtasPerSM\": "
        "24,"
        "\"maxSharedMemoryPerBlock\": 49152, \"reservedSharedMemoryPerBlock\": 1024,"
        "\"oversizedSharedMemoryPerBlock\": 0, \"maxRegistersPerSM\": 65536, \"regsPerBlock\": "
        "65536,"
        "\"maxThreadsPerBlock\": 1024, \"maxBlockSize\": [1024, 1024, 64],"
        "\"maxGridSize\": [2147483647, 65535, 65535], \"smClockRateKHz\": 1500000,"
        "\"memClockRateKHz\": 1500000, \"supportCoopLaunch\": 1, \"isTccDriver\": 0,"
        "\"pciDeviceId\": 0, \"cudaDeviceId\": 0}",
        c->name, c->capability * 10, c->multiprocessors, c->shared_kib << 10, c->threads,
        c->cache_mib << 20, CUDART_VERSION);
    assert_false(
        REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &described_card));
    assert_false(REAL(cudnnBackendSetAttribute)(described_card,
                                                CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                CUDNN_TYPE_CHAR, length + 1, text));
    assert_false(REAL(cudnnBackendFinalize)(described_card));
}

STAND_IN cudnnCreate(cudnnHandle_t *handle) {
    *handle = NULL;
    return CUDNN_STATUS_SUCCESS;
}

STAND_IN cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    (void)handle, (void)streamId;
    return CUDNN_STATUS_SUCCESS;
}

STAND_IN cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                             cudnnBackendDescriptor_t variantPack) {
    (void)handle, (void)executionPlan, (void)variantPack;
    return CUDNN_STATUS_SUCCESS;
}

/* We offer the backward graph only to recent releases of cuDNN. Claiming to be one lets us check
 * that graph against whichever release is installed. */
__attribute__((visibility("default"))) size_t cudnnGetVersion(void) {
    return 99999;
}

/* Finalizing a plan ends with loading its compiled kernel, which the toolkit's stub of a driver
 * refuses. A plan that got so far counts as made. */
STAND_IN cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(descriptor);
    return status == CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER ? CUDNN_STATUS_SUCCESS : status;
}

STAND_IN cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendAttributeName_t attributeName,
                                  cudnnBackendAttributeType_t attributeType,
                                  int64_t requestedElementCount, int64_t *elementCount,
                                  void *arrayOfElements) {
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) return CUDNN_STATUS_SUCCESS;
    return REAL(cudnnBackendGetAttribute)(descriptor, attributeName, attributeType,
                                          requestedElementCount, elementCount, arrayOfElements);
}

static cudnnStatus_t name_the_card(cudnnBackendDescriptor_t to, cudnnBackendAttributeName_t as) {
    return REAL(cudnnBackendSetAttribute)(to, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                          &described_card);
}

STAND_IN cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendAttributeName_t attributeName,
                                  cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                  const void *arrayOfElements) {
    if (attributeName == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)
        return name_the_card(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    cudnnStatus_t status = REAL(cudnnBackendSetAttribute)(descriptor, attributeName, attributeType,
                                                          elementCount, arrayOfElements);
    if (status || attributeName != CUDNN_ATTR_ENGINEHEUR_MODE) return status;
    return name_the_card(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
}

extern const tg_op tg_op_attention, tg_op_attention_gradient;

/* A CPU worker hands cuDNN the call, laid out as the planner lays it out. */
static bool offer_to_cudnn(const tg_call *call) {
    tg_attention_problem problem;
    tg_describe_attention(call, &problem);
    tg_attention_outcome outcome = tg_cudnn_attention(call, &problem);
    is_served = outcome == TG_ATTENTION_LAUNCHED;
    return outcome != TG_ATTENTION_FAILED;
}

typedef struct {
    int64_t batches, groups, members, queries, keys, key_width, value_width;
    bool is_causal;
} sizes;

/* The heads of one position lie side by side, as a projection leaves them. */
static tg_tensor *heads(const sizes *s, int64_t members, int64_t rows, int64_t width) {
    tg_tensor *x = tg_zeros(TG_SHAPE(s->batches, rows, s->groups, members, width), TG_BF16);
    assert_ok(tg_realize(x));
    return tg_permute(x, TG_AXES(0, 2, 3, 1, 4));
}

static bool has_engine(const sizes *s, bool is_gradient) {
    static tg_op ops[2];
    tg_op *op = &ops[is_gradient];
    *op = is_gradient ? tg_op_attention_gradient : tg_op_attention;
    for (int isa = 0; isa < TG_ISA_COUNT; isa++) op->cpu[isa] = offer_to_cudnn;
    tg_arg args[TG_ATTENTION_ARGS] = {
        [TG_ATTENTION_SCALE] = {.number = 0.125}, [TG_ATTENTION_VALID_KEYS] = {.integer = s->keys}};
    tg_tensor *y = heads(s, s->members, s->queries, s->value_width);
    tg_tensor *logsumexp =
        tg_zeros(TG_SHAPE(s->batches, s->groups, s->members, s->queries, 1), TG_F32);
    tg_request request = {.op = op,
                          .attrs = &(tg_attention_attrs){.is_causal = s->is_causal},
                          .arg_count = TG_ATTENTION_ARGS,
                          .args = args,
                          .input_count = is_gradient ? TG_ATTENTION_GRADIENT_INPUTS : 3,
                          .inputs = {heads(s, s->members, s->queries, s->key_width),
                                     heads(s, 1, s->keys, s->key_width),
                                     heads(s, 1, s->keys, s->value_width), y, logsumexp, y},
                          .output_count = is_gradient ? 3 : 2};
    for (int o = 0; o < request.output_count; o++)
        request.outputs[o] = *tg_type_of(request.inputs[is_gradient ? o : TG_ATTENTION_Y + o]);
    is_served = false;
    array_from(tg_record(&request, NULL));
    assert_ok(tg_error());
    return is_served;
}

static void has_engines(void **state) {
    const card *c = *state;
    const sizes cases[] = {{2, 3, 3, 200, 200, 64, 64, true},
                           {4, 12, 1, 1024, 1024, 64, 64, true},
                           {1, 8, 4, 4096, 4096, 128, 128, true},
                           {1, 1, 1, 37, 70, 8, 24, false},
                           {3, 1, 2, 70, 37, 40, 40, false}};
    describe(c);
    for (size_t i = 0; i < (is_thorough ? COUNT(cases) : 1); i++) {
        restart_with((configuration){.cpus = 1});
        assert_true(has_engine(&cases[i], false));
        assert_true(has_engine(&cases[i], true));
    }
    stop_library();
    assert_false(REAL(cudnnBackendDestroyDescriptor)(described_card));
}

int main(int argc, char **argv) {
    is_thorough = argc > 1 && strcmp(argv[1], "--all") == 0;
    library = dlopen("libcudnn.so.9", RTLD_NOW);
    if (!library || !dlopen(DRIVER_STUB, RTLD_NOW)) {
        puts(dlerror());
        return EXIT_SKIPPED;
    }
    struct CMUnitTest tests[COUNT(cards)];
    for (size_t c = 0; c < COUNT(cards); c++)
        tests[c] = (struct CMUnitTest){cards[c].name, has_engines, begin_test, end_test,
                                       (void *)&cards[c]};
    return run_group(&(test_group){.name = "engines",
                                   .tests = tests,
                                   .count = is_thorough ? COUNT(cards) : 2,
                                   .runs_once = true});
}
