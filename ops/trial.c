#include "ops/trial.h"

#include "runtime/base/numeric.h"
#include "runtime/exec/kernel_services.h"
#include "runtime/platform/gpu/gpu.h"

#include <starpu.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A view's numbers, and its bytes on the card. The host's copies follow the struct. */
typedef struct buffer {
    struct buffer *next;
    tg_view view;
    int64_t dims[TG_MAX_RANK], strides[TG_MAX_RANK], origin[TG_MAX_RANK];
    size_t bytes;
    char *old, *plain, *fast;
} buffer;

struct tg_trial {
    tg_fast_path path;
    tg_proof proof;
    const tg_call *blank; /* of the worker that the trial runs on */
    buffer *buffers;
    uint32_t random;
    tg_verdict *verdict;
};

static bool goes_on(const tg_trial *trial) {
    return trial->verdict->outcome == TG_TRIAL_PASSED && !tg_call_has_failed(trial->blank);
}

__attribute__((format(printf, 2, 3))) static void fail(tg_trial *trial, const char *format, ...) {
    trial->verdict->outcome = TG_TRIAL_FAILED;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trial->verdict->reason, sizeof trial->verdict->reason, format, arguments);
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
static double next_value(tg_trial *trial, tg_dtype dtype) {
    trial->random = trial->random * 1664525U + 1013904223U;
    double fraction = (trial->random >> 8) * 0x1p-24;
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

tg_view tg_trial_view(tg_trial *trial, tg_dtype dtype, tg_shape shape) {
    static const int64_t zeros[TG_MAX_RANK];
    buffer *made = new_buffer(dtype, shape);
    if (!made) {
        fail(trial, "the host had no memory for its trial");
        return (tg_view){NULL, dtype, shape.rank, zeros, zeros, zeros, zeros};
    }
    made->next = trial->buffers;
    trial->buffers = made;
    if (!goes_on(trial)) return made->view;
    made->view.data =
        (void *)starpu_malloc_on_node_flags(starpu_worker_get_local_memory_node(), made->bytes, 0);
    if (!made->view.data) {
        fail(trial, "the card had no memory for its trial");
        return made->view;
    }
    for (int64_t i = 0; i < tg_view_count(&made->view); i++)
        tg_store_double(made->old, dtype, i, next_value(trial, dtype));
    upload(made, made->old);
    return made->view;
}

static void make_call(const tg_trial *trial, const tg_op *op, tg_call call, uint32_t allowed) {
    call.refused_paths = ~allowed;
    if (goes_on(trial)) tg_call_like(trial->blank, op, call);
}

void tg_trial_run(tg_trial *trial, const tg_op *op, tg_call call) {
    make_call(trial, op, call, 0);
}

static buffer *buffer_of(const tg_trial *trial, const tg_view *view) {
    buffer *found = trial->buffers;
    while (found->view.data != view->data) found = found->next;
    return found;
}

static void compare(tg_trial *trial, const buffer *results, double tolerance) {
    tg_dtype dtype = results->view.dtype;
    int64_t count = tg_view_count(&results->view);
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(tg_load_double(results->plain, dtype, i));
        if (isfinite(size)) largest = fmax(largest, size);
    }
    for (int64_t i = 0; i < count && goes_on(trial); i++) {
        double plain = tg_load_double(results->plain, dtype, i);
        double fast = tg_load_double(results->fast, dtype, i);
        if (fast != plain && !(fabs(fast - plain) <= tolerance * largest) &&
            !(isnan(fast) && isnan(plain)))
            fail(trial, "on this card it gave %g where the plain path gave %g", fast, plain);
    }
}

void tg_trial_compare(tg_trial *trial, const tg_op *op, tg_call call, double tolerance) {
    if (!goes_on(trial)) return;
    buffer *results[TG_MAX_OUTPUTS];
    for (int o = 0; o < call.output_count; o++) {
        results[o] = buffer_of(trial, &call.outputs[o]);
        download(results[o], results[o]->old);
    }
    int64_t taken = tg_times_taken(trial->path);
    make_call(trial, op, call, 1U << trial->path);
    if (tg_times_taken(trial->path) == taken) return;
    for (int o = 0; o < call.output_count && goes_on(trial); o++) {
        download(results[o], results[o]->fast);
        upload(results[o], results[o]->old);
    }
    make_call(trial, op, call, 0);
    for (int o = 0; o < call.output_count && goes_on(trial); o++) {
        download(results[o], results[o]->plain);
        compare(trial, results[o], tolerance);
    }
}

static void run_on_worker(const tg_call *blank, void *context) {
    tg_trial *trial = context;
    trial->blank = blank;
    trial->proof(trial);
    tg_gpu_finish_stream();
    for (buffer *old = trial->buffers, *next = NULL; old; old = next) {
        next = old->next;
        if (old->view.data)
            starpu_free_on_node_flags(starpu_worker_get_local_memory_node(),
                                      (uintptr_t)old->view.data, old->bytes, 0);
        free(old);
    }
}

tg_verdict tg_try_path(int device, tg_fast_path path, tg_proof proof) {
    tg_verdict verdict = {.outcome = TG_TRIAL_PASSED};
    tg_trial trial = {.path = path, .proof = proof, .verdict = &verdict};
    tg_outcome outcome = {0};
    int64_t taken = tg_times_taken(path);
    tg_run_on_gpu(device, run_on_worker, &trial, &outcome);
    if (outcome.breakdown.status != TG_OK) fail(&trial, "%s", outcome.breakdown.message);
    if (verdict.outcome == TG_TRIAL_PASSED && tg_times_taken(path) == taken)
        verdict.outcome = TG_TRIAL_DECLINED;
    return verdict;
}
