#include "tests/scheduler/planner/random_cases.h"

#include <stdio.h>

enum { MLP, CNN, GPT2, GPT2_IN_BF16, KINDS_OF_MODEL };

static const struct {
    const char *name;
    int ranks, gpus, cores;
    bool has_slow_gpu;
} machines[] = {{"1 core", 1, 0, 1, false},
                {"2 cores", 1, 0, 2, false},
                {"6 cores", 1, 0, 6, false},
                {"1 GPU", 1, 1, 0, false},
                {"2 GPUs and 2 cores", 1, 2, 2, false},
                {"4 GPUs", 1, 4, 0, false},
                {"3 unlike GPUs and a core", 1, 3, 1, true},
                {"2 ranks of 2 cores", 2, 0, 2, false},
                {"2 ranks of 2 GPUs and a core", 2, 2, 1, false}};

_Static_assert(KINDS_OF_CASE == KINDS_OF_MODEL * TG_COUNT_OF(machines), "one seed for each pair");

/* Some sizes are odd, so that tiles are unequal. */
static int64_t roll_size(dice *die, int64_t least) {
    return least * (1 + roll(die, 4)) + (roll(die, 4) == 0);
}

static double halve(void *context, double x) {
    (void)context;
    return x / 2;
}

/* This op has no kernel for a GPU, so a core must run it. */
static tg_tensor *halve_on_cpu(tg_tensor *x) {
    return tg_map_elements(x, halve, NULL);
}

static void append(tg_module *sequence, int *count, tg_module *layer) {
    char name[16];
    snprintf(name, sizeof name, "%d", (*count)++);
    tg_module_add_child(sequence, name, layer);
}

static void make_classifier(dice *die, bool convolves, bool has_cores, training_step *step) {
    tg_module *layers = tg_sequential_begin();
    int count = 0;
    int64_t batch = roll_size(die, convolves ? 4 : 32);
    int64_t width = convolves ? 1 + roll(die, 3) : roll_size(die, 8);
    int64_t side = 8; /* of the images, which each convolution trims */
    step->samples = convolves ? TG_SHAPE(batch, width, side, side) : TG_SHAPE(batch, width);
    if (has_cores && roll(die, 2)) append(layers, &count, tg_function_layer(halve_on_cpu));
    for (int depth = 1 + roll(die, convolves ? 2 : 5); depth > 0; depth--) {
        int64_t next = roll_size(die, convolves ? 2 : 12);
        append(layers, &count,
               convolves ? tg_conv2d_layer(width, next, TG_SHAPE(3), NULL, NULL)
                         : tg_linear_layer(width, next, NULL));
        width = next;
        if (roll(die, 4) == 0) append(layers, &count, tg_batch_norm_layer(width, NULL, NULL));
        append(layers, &count, tg_function_layer(roll(die, 2) ? tg_relu : tg_gelu_tanh));
        if (roll(die, 4) == 0) append(layers, &count, tg_dropout_layer(0.1));
        side -= 2;
    }
    if (convolves) append(layers, &count, tg_flatten_layer(1));
    append(layers, &count, tg_linear_layer(convolves ? width * side * side : width, 10, NULL));
    step->model = calloc(1, sizeof *step->model);
    assert_non_null(step->model);
    *step->model = (tg_model){.module = tg_module_end(layers), .dtype = TG_F32};
}

static void make_transformer(dice *die, tg_dtype dtype, training_step *step) {
    int width = 16 << roll(die, 2);
    int layers = 1 + roll(die, 2);
    int vocabulary = (int)roll_size(die, 16);
    json_t *config =
        json_pack("{ss si si si si si}", "model_type", "gpt2", "n_embd", width, "n_layer", layers,
                  "n_head", 2, "vocab_size", vocabulary, "n_positions", 16);
    tg_model_options options = tg_model_defaults();
    options.dtype = dtype;
    options.dropout = roll(die, 3) == 0 ? 0.1 : 0;
    char *text = json_dumps(config, 0);
    step->model = tg_model_from_config(text, NULL, &options);
    free(text);
    json_decref(config);
    int64_t batch = roll_size(die, 2);
    step->samples = TG_SHAPE(batch, 8 << roll(die, 2));
}

void make_random_case(int seed, random_case *made) {
    static const char *const model_names[] = {"an MLP", "a CNN", "a GPT-2", "a GPT-2 in bf16"};
    int model = seed % KINDS_OF_MODEL;
    int m = seed % TG_COUNT_OF(machines);
    *made = (random_case){
        .machine = made_up_machine(machines[m].ranks, machines[m].gpus, machines[m].cores),
        .die = {(uint64_t)seed}};
    snprintf(made->text, sizeof made->text, "seed %d, %s on %s", seed, model_names[model],
             machines[m].name);
    if (machines[m].has_slow_gpu) {
        tg_device *slow = &made->machine.devices[1];
        slow->product_rate /= 3;
        slow->bf16_product_rate /= 3;
        slow->memory_rate /= 2;
    }

    dice *die = &made->die;
    tg_scope scope = tg_scope_begin();
    if (model == MLP || model == CNN)
        make_classifier(die, model == CNN, machines[m].cores > 0, &made->step);
    else
        make_transformer(die, model == GPT2 ? TG_F32 : TG_BF16, &made->step);
    if (tg_scope_end(scope) != TG_OK) fail_msg("%s: %s", made->text, tg_error_message());
    made->step.optimizer = tg_optimizer_defaults(roll(die, 2) ? TG_ADAMW : TG_SGD, 1e-3);
    made->step.optimizer.clip = roll(die, 2);
}
