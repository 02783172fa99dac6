/* Fits the rates to the reference ops' kernels, and then gives every op a factor on top of them. */
#include "simulation/probe/fit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *op_of(const tg_samples *samples, const tg_sample *kernel) {
    return samples->calls.items[kernel->first_call].op;
}

static bool is_reference(const tg_samples *samples, const char *op) {
    for (int r = 0; r < TG_REFERENCE_OPS; r++)
        if (strcmp(op, samples->reference_ops[r]) == 0) return true;
    return false;
}

/* The simulator's time for the kernel while all cores are busy, before its op's factor. */
static double modelled_time(const tg_samples *samples, const tg_sample *kernel,
                            const tg_processor *cpu) {
    double memory_rate = fmin(cpu->core_memory_rate, cpu->memory_rate / cpu->count);
    double time = 0;
    for (size_t c = kernel->first_call; c < kernel->end_call; c++) {
        const tg_effort *call = &samples->calls.items[c];
        time += tg_effort_time(cpu, call) + call->cold_bytes / memory_rate;
    }
    return time;
}

/* The weighted sum of squared errors, as ratios, over the kernels of the reference ops. Long
 * kernels count for more, but short ones still settle the fixed times. */
static double misfit(const tg_samples *samples, const tg_processor *cpu) {
    double sum = 0;
    for (size_t k = 0; k < samples->kernels.count; k++) {
        const tg_sample *kernel = &samples->kernels.items[k];
        if (kernel->time <= 0 || !is_reference(samples, op_of(samples, kernel))) continue;
        double error = log(modelled_time(samples, kernel, cpu) / kernel->time);
        sum += sqrt(kernel->time) * error * error;
    }
    return sum;
}

/* A coordinate descent: scales one number at a time, by ever smaller factors, and keeps each change
 * that lowers the misfit. */
static void fit_rates(const tg_samples *samples, tg_processor *cpu) {
    enum { SIZES_OF_STEP = 7, SWEEPS = 6 };
    double *numbers[] = {&cpu->product_rate, &cpu->bf16_product_rate, &cpu->vector_rate,
                         &cpu->cache_rate,   &cpu->kernel_time,       &cpu->product_time};
    double least = misfit(samples, cpu);
    for (int trial = 0; trial < SIZES_OF_STEP * SWEEPS * 2; trial++) {
        double factor = exp(ldexp(trial % 2 ? 0.5 : -0.5, -(trial / (2 * SWEEPS))));
        for (int n = 0; n < TG_COUNT_OF(numbers); n++) {
            double before = *numbers[n];
            *numbers[n] *= factor;
            double found = misfit(samples, cpu);
            if (found < least)
                least = found;
            else
                *numbers[n] = before;
        }
    }
}

/* Each op's factor is the measured time of all its kernels over their modelled time. */
static void fit_ops(const tg_samples *samples, tg_processor *cpu) {
    double measured[TG_MOST_BIASES] = {0};
    double modelled[TG_MOST_BIASES] = {0};
    for (size_t k = 0; k < samples->kernels.count; k++) {
        const tg_sample *kernel = &samples->kernels.items[k];
        const char *op = op_of(samples, kernel);
        int b = 0;
        while (b < cpu->bias_count && strcmp(cpu->biases[b].op, op) != 0) b++;
        if (b == TG_MOST_BIASES) continue;
        if (b == cpu->bias_count)
            snprintf(cpu->biases[cpu->bias_count++].op, sizeof cpu->biases[b].op, "%s", op);
        measured[b] += kernel->time;
        modelled[b] += modelled_time(samples, kernel, cpu);
        cpu->biases[b].factor = measured[b] / modelled[b];
    }
}

void tg_fit_core(const tg_samples *samples, tg_processor *cpu) {
    fit_rates(samples, cpu);
    fit_ops(samples, cpu);
}
