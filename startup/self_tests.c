/* Runs the self-test of each fast path at start-up, and keeps the set of paths that are refused: by
 * the user, by a failed self-test, or by another rank. */
#include "startup/self_tests.h"

#include "ops/attention/self_test.h"
#include "ops/elementwise/self_test.h"
#include "ops/matmul/epilogue.h"
#include "ops/self_test.h"
#include "runtime/exec/ranks/group.h"
#include "runtime/platform/outcome.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ranks.h>

#define VARIABLE "TILEGRAD_NO_FAST_PATHS"

static const struct {
    const char *name;
    tg_self_test_body body;
    uint32_t needs; /* bits of earlier paths; if one is refused, so is this one, untested */
} paths[TG_FAST_PATH_COUNT] = {
    [TG_COMPILED_CHAINS] = {"compiled-chains", tg_self_test_compiled_chains},
    [TG_PRODUCT_EPILOGUES] = {"product-epilogues", tg_self_test_product_epilogues},
    [TG_TENSOR_CORE_ATTENTION] = {"tensor-core-attention", tg_self_test_flash_attention},
    [TG_CUDNN_ATTENTION] = {"cudnn-attention", tg_self_test_cudnn_attention},
    [TG_CUDNN_ATTENTION_GRADIENT] = {"cudnn-attention-gradient",
                                     tg_self_test_cudnn_attention_gradient,
                                     1U << TG_CUDNN_ATTENTION},
};

/* The results so far, and the cards that they are for. They outlive tg_shutdown, so that a second
 * tg_init need not compile and test again. */
static struct {
    char cards[sizeof((tg_description *)NULL)->gpu_report];
    uint32_t tried;
    tg_self_test_result results[TG_FAST_PATH_COUNT];
} known;

static uint32_t refused;
static char in_use[256];
static char failures[TG_FAST_PATH_COUNT * (sizeof(tg_self_test_result) + 64)];

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

void tg_forget_self_tests(void) {
    known.tried = 0;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && strncmp(text, word, length) == 0;
}

static tg_status refuse_by_request(void) {
    const char *list = getenv(VARIABLE);
    while (list && *(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        uint32_t named = 0;
        char names[256] = "all";
        for (int p = 0; p < TG_FAST_PATH_COUNT; p++) {
            if (is_word(list, length, paths[p].name) || is_word(list, length, "all"))
                named |= 1U << p;
            APPEND(names, ", %s", paths[p].name);
        }
        if (!named)
            return tg_raise(TG_ERROR_ARGUMENT, VARIABLE " has \"%.*s\"; it takes any of %s",
                            (int)length, list, names);
        refused |= named;
        list += length;
    }
    return TG_OK;
}

static bool is_own_gpu(const tg_device *device) {
    return device->kind == TG_DEVICE_CUDA && (!tg_peers || device->rank == tg_this_rank());
}

static tg_self_test_result test_on_each_model(tg_fast_path path) {
    const tg_machine *machine = tg_this_machine();
    tg_self_test_result result = {.outcome = paths[path].body ? TG_SELF_TEST_PASSED
                                                              : TG_SELF_TEST_DECLINED};
    for (int d = 0; d < machine->device_count && result.outcome == TG_SELF_TEST_PASSED; d++) {
        const tg_device *device = &machine->devices[d];
        bool is_new = is_own_gpu(device);
        for (const tg_device *earlier = machine->devices; earlier < device; earlier++)
            is_new &= !is_own_gpu(earlier) || !tg_are_alike(earlier, device);
        if (is_new) result = tg_self_test_on_gpu(d, path, paths[path].body);
    }
    return result;
}

/* After a crash CUDA is of no more use to the process, so the plain path cannot take over. */
static tg_status test_path(tg_fast_path path) {
    if (!(known.tried >> path & 1)) known.results[path] = test_on_each_model(path);
    const tg_failure *crash = tg_lasting_failure();
    if (crash)
        return tg_raise(crash->status,
                        "%s, in the self-test of %s; " VARIABLE "=%s leaves that out",
                        crash->message, paths[path].name, paths[path].name);
    known.tried |= 1U << path;
    const tg_self_test_result *result = &known.results[path];
    if (result->outcome != TG_SELF_TEST_PASSED) refused |= 1U << path;
    if (result->outcome == TG_SELF_TEST_FAILED)
        APPEND(failures, "%sthe fast path %s is not used: %s", *failures ? "\n" : "",
               paths[path].name, result->reason);
    return TG_OK;
}

static bool has_gpus(void) {
    return tg_this_machine()->devices[0].kind == TG_DEVICE_CUDA;
}

tg_status tg_self_test_fast_paths(void) {
    refused = 0;
    *failures = '\0';
    tg_status status = refuse_by_request();
    if (TG_IS_SIMULATED || !has_gpus()) return status;
    if (strcmp(known.cards, tg_gpu_report()) != 0) tg_forget_self_tests();
    snprintf(known.cards, sizeof known.cards, "%s", tg_gpu_report());
    for (int p = 0; p < TG_FAST_PATH_COUNT && status == TG_OK; p++) {
        if (refused & paths[p].needs) refused |= 1U << p;
        if (!(refused >> p & 1)) status = test_path(p);
    }
    return status;
}

tg_status tg_agree_on_fast_paths(void) {
    *in_use = '\0';
    if (!has_gpus()) return TG_OK;
    int64_t is_refused[TG_FAST_PATH_COUNT];
    for (int p = 0; p < TG_FAST_PATH_COUNT; p++) is_refused[p] = refused >> p & 1;
    tg_status status = tg_agree_on_max(is_refused, TG_FAST_PATH_COUNT);
    for (int p = 0; p < TG_FAST_PATH_COUNT; p++) {
        refused |= (uint32_t)is_refused[p] << p;
        if (!is_refused[p]) APPEND(in_use, "%s%s", *in_use ? " " : "", paths[p].name);
    }
    tg_set_refused_paths(refused);
    return status;
}

const char *tg_fast_paths_text(void) {
    return in_use;
}

const char *tg_failed_paths_text(void) {
    return failures;
}
