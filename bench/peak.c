/* peak THREADS prints the GFLOP/s of that many threads that do nothing but f32 multiply-adds, with
 * the instruction set that the kernels use. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

/* Enough independent sums to hide the latency of two units, and few enough to stay in registers. */
enum { SUMS = 12, ROUNDS = 20 * 1000 * 1000, TRIES = 5 };

static volatile float sink;

#define DEFINE_LOOP(name, lanes, attributes)                                                       \
    attributes static double name(void) {                                                          \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));                \
        vector sums[SUMS], half = (vector){0} + 0.5F, one = (vector){0} + 1 + 0 * sink;            \
        for (int s = 0; s < SUMS; s++) sums[s] = one * (float)s;                                   \
        for (int round = 0; round < ROUNDS; round++) {                                             \
            _Pragma("GCC unroll 12") for (int s = 0; s < SUMS; s++) sums[s] =                      \
                sums[s] * half + one;                                                              \
        }                                                                                          \
        for (int s = 1; s < SUMS; s++) sums[0] += sums[s];                                         \
        for (int lane = 0; lane < (lanes); lane++) sink = sums[0][lane];                           \
        return 2.0 * (lanes)*SUMS * ROUNDS;                                                        \
    }

DEFINE_LOOP(baseline_loop, 4, )
#ifdef __x86_64__
DEFINE_LOOP(avx2_loop, 8, __attribute__((target("avx2,fma"))))
DEFINE_LOOP(avx512_loop, 16, __attribute__((target("avx512f"))))
#endif

int main(int argc, char **argv) {
    int threads = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    if (threads < 1 || tg_init(&options) != TG_OK) {
        fprintf(stderr, "%s\n", threads < 1 ? "usage: peak THREADS" : tg_error_message());
        return EXIT_FAILURE;
    }
    double (*loop)(void) = baseline_loop;
#ifdef __x86_64__
    if (strcmp(tg_info(TG_INFO_INSTRUCTION_SET), "avx2") == 0) loop = avx2_loop;
    if (strcmp(tg_info(TG_INFO_INSTRUCTION_SET), "avx512") == 0) loop = avx512_loop;
#endif
    tg_shutdown();

    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        double flops = 0, start = omp_get_wtime();
#pragma omp parallel num_threads(threads) reduction(+ : flops)
        flops += loop();
        double rate = flops / (omp_get_wtime() - start);
        if (rate > best) best = rate;
    }
    printf("%.1f\n", best / 1e9);
    return EXIT_SUCCESS;
}
