/* The vector loops of SGD and Adam, which cpu.c includes once for each `real`. `old` points to the
 * gradient and then the state, and `new` to the new state, each as `count` contiguous elements. */

static void TYPED(sgd)(const tg_call *call, double scale, const void *const *old, void *const *new,
                       int64_t count) {
    real k[TG_SGD_ARGS];
    for (int a = 0; a < TG_SGD_ARGS; a++) k[a] = (real)call->args[a].number;
    const real *gradient = old[0], *parameter = old[1], *velocity = old[2];
    real *new_parameter = new[0], *new_velocity = new[1];
    if (call->output_count == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            real g = gradient[i] * (real)scale, p = parameter[i], none = 0;
            TG_SGD_STEP(k, g, p, none);
            new_parameter[i] = p;
        }
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        real g = gradient[i] * (real)scale, p = parameter[i], v = velocity[i];
        TG_SGD_STEP(k, g, p, v);
        new_parameter[i] = p;
        new_velocity[i] = v;
    }
}

static void TYPED(adam)(const tg_call *call, double scale, const void *const *old, void *const *new,
                        int64_t count) {
    real k[TG_ADAM_ARGS];
    for (int a = 0; a < TG_ADAM_ARGS; a++) k[a] = (real)call->args[a].number;
    if (TG_TAKES_FACTORS(k)) {
        const real *factors = call->inputs[TG_UPDATE_SCALE].data;
        k[TG_ADAM_STEP_SIZE] = factors[TG_FACTOR_STEP_SIZE];
        k[TG_ADAM_CORRECTION2] = factors[TG_FACTOR_CORRECTION2];
    }
    const real *gradient = old[0], *parameter = old[1], *first = old[2], *second = old[3];
    real *new_parameter = new[0], *new_first = new[1], *new_second = new[2];
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        real g = gradient[i] * (real)scale, p = parameter[i], m = first[i], v = second[i];
        TG_ADAM_STEP(k, g, p, m, v);
        new_parameter[i] = p;
        new_first[i] = m;
        new_second[i] = v;
    }
}
