#include "tests/product/allocation/programs.h"

#include <tilegrad/dlpack.h>
#include <tilegrad/tilegrad.h>

static void show(const char *text) {
    if (tg_error() == TG_OK) puts(text);
}

static tg_tensor *counting(tg_shape shape) {
    tg_tensor *ones = tg_ones(shape, TG_F32);
    return tg_reshape(tg_arange(0, (double)tg_numel(ones), 1, TG_F32), shape);
}

/* The workers make their caches and workspaces for the first kernels that need them. */
void start_and_stop(void) {
    tg_init_options options = tg_init_defaults();
    options.cpus = 1;
    options.gpus = 0;
    if (tg_init(&options) != TG_OK) return;
    tg_tensor *images = counting(TG_SHAPE(2, 3, 5, 5));
    tg_tensor *maps = tg_conv2d(images, counting(TG_SHAPE(4, 3, 2, 2)), NULL, NULL);
    show(tg_format(tg_sum(tg_matmul(maps, maps)), NULL));
    show(tg_info(TG_INFO_PLANNING));
}

static void double_on_cpu(const tg_tile *tile) {
    const float *x = tg_tile_input(tile, 0);
    float *y = tg_tile_result(tile, 0);
    for (int64_t i = 0; i < tg_tile_extent(tile, '*'); i++) y[i] = 2 * x[i];
}

static tg_tensor *double_gradient(const tg_applied *applied, size_t input) {
    (void)input;
    return tg_mul_scalar(tg_applied_upstream(applied, 0), 2);
}

void differentiate_and_print(void) {
    tg_tape *tape = tg_tape_new();
    tg_tensor *x = tg_tape_watch(tape, counting(TG_SHAPE(2, 4)));
    tg_custom_op op = tg_custom_op_defaults("double", "*->*", double_on_cpu);
    op.gradient = double_gradient;
    tg_tensor *halves[] = {tg_slice(x, 1, 2, 4, 1), tg_slice(tg_apply(&op, &x, 1), 1, 0, 2, 1)};
    tg_tensor *loss = tg_sum(tg_mul(tg_stack(halves, 2, 0), tg_slice(x, 1, 0, 4, 2)));
    tg_tensor *slopes = tg_gradient(tg_backward(tape, loss), x);
    tg_tensor *curvature = tg_gradient(tg_backward(tape, tg_sum(slopes)), x);
    show(tg_format_tree(loss));
    show(tg_format_dot(&loss, 1));
    show(tg_format(curvature, NULL));
    tg_tape_free(tape);
}

void prepare_and_execute(void) {
    tg_tensor *total = tg_zeros(TG_SHAPE(5), TG_F32), *step = counting(TG_SHAPE(5));
    tg_plan_begin();
    tg_assign_add(total, tg_square(step));
    tg_tensor *largest = tg_max(total);
    tg_prepared_plan *plan = tg_plan_end(&largest, 1);
    for (int round = 0; round < 2; round++) tg_plan_execute(plan);
    show(tg_format_plan(plan));
    show(tg_format(largest, NULL));
    tg_plan_free(plan);
}

/* One task has more buffers than fit in StarPU's task struct, and the scopes nest so deeply that
 * their list must grow. Both take an allocation. */
void join_many_tensors(void) {
    enum { COUNT = 20 };
    tg_scope outermost = tg_scope_begin();
    tg_tensor *parts[COUNT];
    for (int i = 0; i < COUNT; i++) {
        tg_scope_begin();
        parts[i] = tg_from_array(&(float){(float)i}, 1, TG_SHAPE(1), TG_F32);
    }
    show(tg_format(tg_sum(tg_concat(parts, COUNT, 0)), NULL));
    tg_scope_return(outermost, NULL);
}

void exchange_tensors(void) {
    tg_save_npy("array.npy", counting(TG_SHAPE(2, 3)));
    struct DLManagedTensor *lent = tg_to_dlpack(tg_load_npy("array.npy"));
    show(tg_format(tg_from_dlpack(lent), NULL));
}

void save_and_load_a_module(void) {
    tg_seed(1);
    tg_module *saved = tg_linear_layer(3, 2, NULL), *loaded = tg_linear_layer(3, 2, NULL);
    tg_module_save(saved, "layer.safetensors");
    tg_module_load(loaded, "layer.safetensors");
    show(tg_format(tg_forward(loaded, counting(TG_SHAPE(1, 3))), NULL));
    tg_module_free(saved);
    tg_module_free(loaded);
}
