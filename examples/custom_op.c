/* An op of your own: the activation snake(x) = x + sin(a x)^2 / a. Its CUDA kernel, which is used
 * if WITH_CUDA is defined, is in custom_op.cu. */
#include <math.h>
#include <tilegrad/tilegrad.h>

void snake_on_cuda(const tg_tile *tile);

static void snake_on_cpu(const tg_tile *tile) {
    const float *x = tg_tile_input(tile, 0);
    float *y = tg_tile_result(tile, 0);
    float a = (float)tg_tile_number(tile, 0);
    int64_t count = tg_tile_extent(tile, '*');
    for (int64_t i = 0; i < count; i++) y[i] = x[i] + sinf(a * x[i]) * sinf(a * x[i]) / a;
}

/* The slope is 1 + sin(2 a x). */
static tg_tensor *snake_gradient(const tg_applied *applied, size_t input) {
    tg_tensor *x = tg_applied_input(applied, input);
    tg_tensor *wave = tg_sin(tg_mul_scalar(x, 2 * tg_applied_number(applied, 0)));
    return tg_mul(tg_applied_upstream(applied, 0), tg_add_scalar(wave, 1));
}

static tg_tensor *snake(tg_tensor *x, double a) {
    tg_custom_op op = tg_custom_op_defaults("snake", "*->*", snake_on_cpu);
    op.gradient = snake_gradient;
    op.numbers[0] = a;
#ifdef WITH_CUDA
    op.on_cuda = snake_on_cuda;
#endif
    return tg_apply(&op, &x, 1);
}

static void show(const char *name, tg_tensor *tensor) {
    tg_print_options options = tg_print_defaults();
    options.digits = 4;
    printf("%s: %s\n", name, tg_format(tensor, &options));
}

int main(void) {
    tg_scope scope = tg_scope_begin();
    tg_init(NULL);
    tg_tape *tape = tg_tape_new();
    tg_tensor *x = tg_tape_watch(tape, tg_arange(-1, 3, 1, TG_F32));
    tg_tensor *y = snake(x, 0.5);
    tg_tensor *slope = tg_gradient(tg_backward(tape, tg_sum(y)), x);
    tg_tensor *curvature = tg_gradient(tg_backward(tape, tg_sum(slope)), x);
    show("snake", y);
    show("slope", slope);
    show("curvature", curvature);
    tg_tape_free(tape);
    tg_status status = tg_scope_end(scope);
    if (status != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    tg_shutdown();
    return status != TG_OK;
}
