/* What `train` does in tilegrad-count, whose linker puts this in the place of the real command: it
 * takes a few steps, saves nothing, and prints what the GPUs were asked to do. */
#include "cli/commands.h"
#include "runtime/platform/this_machine.h"
#include "simulation/simgrid/redirect.h"
#include "tools/counter/ledger.h"

#include <starpu.h>

REDIRECT(tg_command_plan);
REDIRECT(tg_command_train);

/* The first step also makes the weights, and the next few allocate the memory of the plan that then
 * repeats, so they are not counted. Steps overlap as they do in training, except that all work is
 * waited for before the first counted step and after the last. */
enum { WARM_UP_STEPS = 4, COUNTED_STEPS = 2 };

/* The host's memory in simulation/machines/8xh100.json. The real host needs far less, since what
 * the emulated GPUs offload to it is zeros that take no pages. */
static const int64_t HOST_MEMORY = (int64_t)2048 << 30;

/* StarPU would keep to the real host's memory, unless it is told not to count what it pins. */
static void enlarge_host(void) {
    tg_set_host_memory(HOST_MEMORY);
    for (int d = 0; d < tg_this_machine()->device_count; d++)
        if (tg_this_machine()->devices[d].kind == TG_DEVICE_CPU)
            tg_set_device_memory(d, HOST_MEMORY);
    starpu_malloc_on_node_set_default_flags(STARPU_MAIN_RAM, STARPU_MALLOC_PINNED);
}

static bool has_step(int64_t step) {
    if (step == WARM_UP_STEPS + 1) {
        tg_wait_all();
        open_ledger();
    }
    return step <= WARM_UP_STEPS + COUNTED_STEPS;
}

/* One line for each figure and for each row of the table, so that a person can read it too. */
static void print_summary(json_t *summary) {
    const size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(12);
    const char *key, *separator = "{\n";
    json_t *value, *item;
    size_t index;
    json_object_foreach(summary, key, value) {
        printf("%s \"%s\": ", separator, key);
        separator = ",\n";
        if (json_array_size(value) == 0) json_dumpf(value, stdout, flags);
        json_array_foreach(value, index, item) {
            fputs(index == 0 ? "[\n  " : ",\n  ", stdout);
            json_dumpf(item, stdout, flags);
            if (index + 1 == json_array_size(value)) fputs("\n ]", stdout);
        }
    }
    puts("\n}");
}

/* A plan fails if its job does not fit, so it must see the same host as a count does. */
void INSTEAD_OF(tg_command_plan)(const tg_arguments *arguments) {
    if (arguments->options.runtime.memory == 0) enlarge_host();
    ORIGINAL(tg_command_plan)(arguments);
}

void INSTEAD_OF(tg_command_train)(const tg_arguments *arguments) {
    if (tg_count(TG_COUNT_GPU_WORKERS) == 0) {
        tg_raise(TG_ERROR_ARGUMENT, "there is no GPU to count on: %s", tg_gpu_report());
        return;
    }
    if (arguments->options.runtime.memory == 0) enlarge_host();
    tg_training training;
    if (tg_training_open_for_simulation(&arguments->options, &training) == TG_OK)
        tg_training_simulate(&training, has_step);
    tg_wait_all();
    if (tg_error() == TG_OK) {
        json_t *summary = summarize_ledger(COUNTED_STEPS);
        print_summary(summary);
        json_decref(summary);
    }
    tg_training_free(&training);
}
