/* A user's program for test_programs.py. Each step updates a million floats twice by the op "mine",
 * of a thousand operations for each. The arguments are pairs of a setting and its number. */
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

static char **words;

static double setting(const char *name, double fallback) {
    for (char **word = words; word[0] && word[1]; word += 2)
        if (strcmp(word[0], name) == 0) return strtod(word[1], NULL);
    return fallback;
}

static void never_called(const tg_tile *tile) {
    (void)tile;
    abort();
}

static tg_custom_op described_op(void) {
    const char *axes = setting("cuttable", 0) ? "mn->mn" : "MN->MN";
    tg_custom_op op = tg_custom_op_defaults("mine", axes, never_called);
    op.on_cuda = never_called;
    op.updates[0] = 0;
    op.cost = 1000;
    op.work = (tg_custom_work)setting("work", TG_WORK_F32_PRODUCT);
    op.passes = setting("passes", 1);
    op.cpu_efficiency = setting("cpu_efficiency", 1);
    op.gpu_efficiency = setting("gpu_efficiency", 1);
    op.cpu_seconds = setting("cpu_seconds", 0);
    op.gpu_seconds = setting("gpu_seconds", 0);
    return op;
}

int main(int argc, char **argv) {
    (void)argc;
    words = argv + 1;
    if (setting("idle", 0)) return 0;
    tg_init_options options = tg_init_defaults();
    if (setting("eager", 0)) options.scheduler = "eager";
    tg_init(&options);
    if (setting("traces", 0)) tg_trace_begin("own.json");
    tg_custom_op op = described_op();
    tg_tensor *given = tg_from_array((float[]){7}, 1, TG_SHAPE(1, 1), TG_F32);
    tg_tensor *x = tg_zeros(TG_SHAPE(625, 1600), TG_F32);
    for (int step = 1; step <= (int)setting("steps", 3); step++) {
        if (setting("marks", 1)) tg_trace_step(step);
        tg_apply_in_place(&op, &x, 1);
        tg_apply_in_place(&op, &x, 1);
        tg_realize(x);
    }
    if (setting("reads", 0)) {
        double before = tg_item(given);
        tg_apply_in_place(&op, &given, 1);
        printf("simulated %d, given %g, computed %g\n", tg_is_simulated(), before, tg_item(given));
    }
    if (setting("traces", 0)) tg_trace_end();
    int status = tg_error() == TG_OK ? (int)setting("status", 0) : 1;
    if (tg_error() != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
    if (setting("exits", 0)) exit(status);
    tg_shutdown();
    if (setting("restarts", 0)) tg_init(NULL);
    return status;
}
