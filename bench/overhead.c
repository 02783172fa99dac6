/* What a task costs. It prints microseconds per task: of an empty StarPU task on reused handles,
 * under the same policy, and of a training step on tiny tensors with fusion off, recording
 * included.
 */
#include "bench/median.h"

#include <starpu.h>
#include <stdio.h>
#include <tilegrad/tilegrad.h>

enum { HANDLES = 64, LAYERS = 8, WIDTH = 4, TASKS = 50000, ROUNDS = 7 };

static void do_nothing(void **buffers, void *argument) {
    (void)buffers, (void)argument;
}

/* Each empty task reads two buffers and writes a third, as a typical op does. */
static double time_empty_tasks(void) {
    static struct starpu_codelet empty = {
        .cpu_funcs = {do_nothing}, .nbuffers = 3, .modes = {STARPU_R, STARPU_R, STARPU_W}};
    static float cells[HANDLES];
    starpu_data_handle_t handles[HANDLES];
    for (int h = 0; h < HANDLES; h++)
        starpu_variable_data_register(&handles[h], STARPU_MAIN_RAM, (uintptr_t)&cells[h],
                                      sizeof(float));
    double start = starpu_timing_now();
    for (int t = 0; t < TASKS; t++) {
        struct starpu_task *task = starpu_task_create();
        task->cl = &empty;
        for (int b = 0; b < 3; b++) task->handles[b] = handles[(t + b) % HANDLES];
        if (starpu_task_submit(task) != 0) abort();
    }
    starpu_task_wait_for_all();
    double time = starpu_timing_now() - start;
    for (int h = 0; h < HANDLES; h++) starpu_data_unregister(handles[h]);
    return time / TASKS;
}

static double time_steps(tg_module *model, tg_optimizer *optimizer, tg_tape *tape, tg_tensor *x) {
    int64_t before = tg_count(TG_COUNT_TASKS_SUBMITTED), tasks = 0;
    double start = starpu_timing_now();
    while (tasks < TASKS && tg_error() == TG_OK) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(tape);
        tg_optimizer_step(optimizer, tg_backward(tape, tg_mean(tg_forward(model, x))));
        tg_scope_return(scope, NULL);
        tasks = tg_count(TG_COUNT_TASKS_SUBMITTED) - before;
    }
    tg_wait_all();
    return (starpu_timing_now() - start) / (double)tasks;
}

int main(void) {
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    options.fusion = false;
    tg_init(&options);
    tg_module *layers[2 * LAYERS];
    for (int l = 0; l < 2 * LAYERS; l++)
        layers[l] = l % 2 ? tg_function_layer(tg_tanh) : tg_linear_layer(WIDTH, WIDTH, NULL);
    tg_module *model = tg_sequential(layers, 2 * (size_t)LAYERS);
    tg_optimizer *optimizer = tg_adamw(model, 1e-6);
    tg_tape *tape = tg_tape_new();
    tg_tensor *x = tg_normal(NULL, TG_SHAPE(WIDTH, WIDTH), 0, 1, TG_F32);
    tg_realize(x);

    double empty[ROUNDS], ours[ROUNDS];
    for (int round = 0; round < ROUNDS && tg_error() == TG_OK; round++) {
        empty[round] = time_empty_tasks();
        ours[round] = time_steps(model, optimizer, tape, x);
    }
    bool succeeded = tg_error() == TG_OK;
    if (succeeded)
        printf("%.2f %.2f\n", median(empty, ROUNDS), median(ours, ROUNDS));
    else
        fprintf(stderr, "%s\n", tg_error_message());
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
    tg_shutdown();
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
