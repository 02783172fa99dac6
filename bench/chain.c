/* chain KIND OPS records a chain of ops, differentiates it, plans it and runs it. It prints the
 * processor time of each stage and the peak memory, which should all grow as OPS does.
 *
 *   fusible   every op is element-wise
 *   products  each layer is a product with one shared matrix, a residual sum and tanh
 *   weights   each layer has a weight of its own
 *   views     transposes and reshapes between the ops */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <tilegrad/tilegrad.h>
#include <time.h>

enum { SIDE = 8, OPS_PER_LAYER = 4 };

typedef struct {
    tg_tape *tape;
    tg_tensor *shared;
} chain;

static tg_tensor *fusible_layer(const chain *self, tg_tensor *x) {
    return tg_sin(tg_add(tg_mul(tg_tanh(x), self->shared), x));
}

static tg_tensor *product_layer(const chain *self, tg_tensor *x) {
    return tg_tanh(tg_add(tg_neg(tg_matmul(x, self->shared)), x));
}

static tg_tensor *weight_layer(const chain *self, tg_tensor *x) {
    tg_tensor *weight = tg_tape_watch(self->tape, tg_full(TG_SHAPE(SIDE, SIDE), 0.01, TG_F32));
    return tg_tanh(tg_add(tg_matmul(x, weight), x));
}

static tg_tensor *view_layer(const chain *self, tg_tensor *x) {
    tg_tensor *flat = tg_reshape(tg_transpose(x, 0, 1), TG_SHAPE(-1));
    return tg_add(tg_reshape(flat, TG_SHAPE(SIDE, SIDE)), self->shared);
}

static const struct {
    const char *name;
    tg_tensor *(*layer)(const chain *self, tg_tensor *x);
} kinds[] = {{"fusible", fusible_layer},
             {"products", product_layer},
             {"weights", weight_layer},
             {"views", view_layer}};

/* Milliseconds of this thread's time since the last call. */
static double lap(void) {
    static double before;
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    double now = (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6, elapsed = now - before;
    before = now;
    return elapsed;
}

static struct rusage usage(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return used;
}

static double milliseconds_of(struct rusage used) {
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e3 +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e3;
}

static void measure(size_t kind, long ops) {
    struct rusage before = usage();
    lap();
    chain self = {.tape = tg_tape_new()};
    self.shared = tg_tape_watch(self.tape, tg_full(TG_SHAPE(SIDE, SIDE), 0.01, TG_F32));
    tg_tensor *x = tg_ones(TG_SHAPE(SIDE, SIDE), TG_F32);
    for (long done = 0; done < ops; done += OPS_PER_LAYER) x = kinds[kind].layer(&self, x);
    double recording = lap();

    tg_gradients *gradients = tg_backward(self.tape, tg_sum(x));
    tg_tensor *total = tg_scalar(0, TG_F32);
    for (size_t w = 0; w < tg_tape_watched_count(self.tape); w++)
        total = tg_add(total, tg_sum(tg_gradient(gradients, tg_tape_watched(self.tape, w))));
    double differentiating = lap();

    if (!isfinite(tg_item(total))) tg_raise(TG_ERROR_DATA, "the gradient is not finite");
    double realizing = lap();
    tg_tape_free(self.tape);
    struct rusage after = usage();
    printf("%-8s %7ld ops: record %5.0f, backward %5.0f, realize %5.0f, all threads %5.0f ms; "
           "peak +%ld MiB\n",
           kinds[kind].name, ops, recording, differentiating, realizing,
           milliseconds_of(after) - milliseconds_of(before),
           (after.ru_maxrss - before.ru_maxrss) / 1024);
}

int main(int argc, char **argv) {
    size_t count = sizeof kinds / sizeof kinds[0], kind = 0;
    while (argc == 3 && kind < count && strcmp(argv[1], kinds[kind].name) != 0) kind++;
    long ops = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (kind == count || ops < 1) {
        fputs("usage: chain fusible|products|weights|views OPS\n", stderr);
        return 2;
    }
    tg_scope scope = tg_scope_begin();
    if (tg_init(NULL) == TG_OK) measure(kind, ops);
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
