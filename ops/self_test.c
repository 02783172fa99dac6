/* Runs a fast path's self-test on a GPU worker: makes its operands, calls the op both ways, and
 * compares the results on the host. */
#include "ops/self_test.h"

#include "runtime/base/numeric.h"
#include "runtime/exec/kernel_services.h"
#include "runtime/platform/gpu/gpu.h"

#include <starpu.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* One operand on the card. Three copies on the host follow the struct: its contents before a call,
 * and the results of the plain and the fast path. */
typedef struct buffer {
    struct buffer *next;
    tg_view view;
    int64_t dims[TG_MAX_RANK], strides[TG_MAX_RANK], origin[TG_MAX_RANK];
    size_t bytes;
    char *old, *plain, *fast;
} buffer;

struct tg_self_test {
    tg_fast_path path;
    tg_self_test_body body;
    const tg_call *blank; /* an empty call with the stream and resources of the worker */
    buffer *buffers;
    uint32_t random;
    tg_self_test_result *result;
};

/* CUDA's number for the card of the calling worker. */
static int own_gpu(void) {
    return starpu_worker_get_devid(starpu_worker_get_id());
}

static bool goes_on(const tg_self_test *test) {
    return test->result->outcome == TG_SELF_TEST_PASSED && !tg_call_has_failed(test->blank);
}

__attribute__((format(printf, 2, 3))) static void fail(tg_self_test *test, const char *format,
                                                       ...) {
    test->result->outcome = TG_SELF_TEST_FAILED;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(test->result->reason, sizeof test->result->reason, format, arguments);
    va_end(arguments);
}

static void upload(const buffer *to, char *from) {
    tg_gpu_copy(from, STARPU_MAIN_RAM, to->view.data, starpu_worker_get_local_memory_node(),
                to->bytes, tg_gpu_stream());
    tg_gpu_finish_stream();
}

static void download(const buffer *from, char *to) {
    tg_gpu_copy(from->view.data, starpu_worker_get_local_memory_node(), to, STARPU_MAIN_RAM,
                from->bytes, tg_gpu_stream());
    tg_gpu_finish_stream();
}

/* A linear congruential generator is enough: the values need only be varied. */
static double next_value(tg_self_test *test, tg_dtype dtype) {
    test->random = test->random * 1664525U + 1013904223U;
    double fraction = (test->random >> 8) * 0x1p-24;
    return dtype == TG_BOOL ? fraction < 0.75 : 4 * fraction - 2;
}

static buffer *new_buffer(tg_dtype dtype, tg_shape shape) {
    size_t bytes = (size_t)tg_type_bytes(&(tg_type){shape, dtype});
    size_t room = (size_t)tg_round_up((int64_t)bytes, sizeof(double));
    buffer *made = calloc(1, sizeof *made + 3 * room);
    if (!made) return NULL;
    made->bytes = bytes;
    made->old = (char *)(made + 1);
    made->plain = made->old + room;
    made->fast = made->plain + room;
    for (int d = 0; d < shape.rank; d++) {
        made->dims[d] = shape.dims[d];
        made->strides[d] = tg_product(shape.dims + d + 1, shape.rank - d - 1);
    }
    made->view =
        (tg_view){NULL, dtype, shape.rank, made->dims, made->strides, made->origin, made->dims};
    return made;
}

tg_view tg_self_test_view(tg_self_test *test, tg_dtype dtype, tg_shape shape) {
    static const int64_t zeros[TG_MAX_RANK];
    buffer *made = new_buffer(dtype, shape);
    if (!made) {
        fail(test, "the host had no memory for its self-test");
        return (tg_view){NULL, dtype, shape.rank, zeros, zeros, zeros, zeros};
    }
    made->next = test->buffers;
    test->buffers = made;
    if (!goes_on(test)) return made->view;
    made->view.data = tg_gpu_allocate(own_gpu(), made->bytes);
    if (!made->view.data) {
        fail(test, "the card had no memory for its self-test");
        return made->view;
    }
    for (int64_t i = 0; i < tg_view_count(&made->view); i++)
        tg_store_double(made->old, dtype, i, next_value(test, dtype));
    upload(made, made->old);
    return made->view;
}

static void make_call(const tg_self_test *test, const tg_op *op, tg_call call, uint32_t allowed) {
    call.refused_paths = ~allowed;
    if (goes_on(test)) tg_call_like(test->blank, op, call);
}

void tg_self_test_call_plainly(tg_self_test *test, const tg_op *op, tg_call call) {
    make_call(test, op, call, 0);
}

static buffer *buffer_of(const tg_self_test *test, const tg_view *view) {
    buffer *found = test->buffers;
    while (found->view.data != view->data) found = found->next;
    return found;
}

void tg_self_test_fill(tg_self_test *test, const tg_view *view, double (*value_at)(int64_t index)) {
    if (!goes_on(test)) return;
    const buffer *filled = buffer_of(test, view);
    for (int64_t i = 0; i < tg_view_count(view); i++)
        tg_store_double(filled->old, view->dtype, i, value_at(i));
    upload(filled, filled->old);
}

static void compare(tg_self_test *test, const buffer *results, double tolerance) {
    tg_dtype dtype = results->view.dtype;
    int64_t count = tg_view_count(&results->view);
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(tg_load_double(results->plain, dtype, i));
        if (isfinite(size)) largest = fmax(largest, size);
    }
    for (int64_t i = 0; i < count && goes_on(test); i++) {
        double plain = tg_load_double(results->plain, dtype, i);
        double fast = tg_load_double(results->fast, dtype, i);
        if (fast != plain && !(fabs(fast - plain) <= tolerance * largest) &&
            !(isnan(fast) && isnan(plain)))
            fail(test, "on this card it gave %g where the plain path gave %g", fast, plain);
    }
}

void tg_self_test_compare(tg_self_test *test, const tg_op *op, tg_call call, double tolerance) {
    if (!goes_on(test)) return;
    buffer *results[TG_MAX_OUTPUTS];
    for (int o = 0; o < call.output_count; o++) {
        results[o] = buffer_of(test, &call.outputs[o]);
        download(results[o], results[o]->old);
    }
    int64_t taken = tg_times_taken(test->path);
    make_call(test, op, call, 1U << test->path);
    if (tg_times_taken(test->path) == taken) return;
    for (int o = 0; o < call.output_count && goes_on(test); o++) {
        download(results[o], results[o]->fast);
        upload(results[o], results[o]->old);
    }
    make_call(test, op, call, 0);
    for (int o = 0; o < call.output_count && goes_on(test); o++) {
        download(results[o], results[o]->plain);
        compare(test, results[o], tolerance);
    }
}

static void run_on_worker(const tg_call *blank, void *context) {
    tg_self_test *test = context;
    test->blank = blank;
    test->body(test);
    tg_gpu_finish_stream();
    for (buffer *old = test->buffers, *next = NULL; old; old = next) {
        next = old->next;
        if (old->view.data) tg_gpu_free(own_gpu(), old->view.data);
        free(old);
    }
}

tg_self_test_result tg_self_test_on_gpu(int device, tg_fast_path path, tg_self_test_body body) {
    tg_self_test_result result = {.outcome = TG_SELF_TEST_PASSED};
    tg_self_test test = {.path = path, .body = body, .result = &result};
    tg_outcome outcome = {0};
    int64_t taken = tg_times_taken(path);
    tg_run_on_gpu(device, run_on_worker, &test, &outcome);
    if (outcome.breakdown.status != TG_OK) fail(&test, "%s", outcome.breakdown.message);
    if (result.outcome == TG_SELF_TEST_PASSED && tg_times_taken(path) == taken)
        result.outcome = TG_SELF_TEST_DECLINED;
    return result;
}
