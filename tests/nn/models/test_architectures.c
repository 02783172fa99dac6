/* The command's losses, gradients and text against the reference. With two arguments it tests
 * another build of the command, on that many GPUs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/nn/models/reference.h"
#include "tests/support/command.h"

enum { SAMPLES = 5, SEQ = 13, NEW_TOKENS = 14 };

static uint16_t tokens[SAMPLES * SEQ + 4];
static reference models[DESIGNS];
static const char *gpus = "0";

static const struct {
    const char *flags;
    double tolerance;
    bool is_essential;
} ways[] = {{"", 2e-5, false},
            {"--split 3", 2e-5, true},
            {"--cpus 1 --split 2 --no-fusion", 2e-5, false},
            {"--micro-batch 2", 2e-5, false},
            {"--dtype bf16", 0.04, true},
            {"--dtype bf16 --split 3", 0.04, false}};

/* Emulated GPUs are slow, so there only GPT-2 and Llama are tried in every way. */
static bool is_tried(const reference *model, size_t way) {
    return strcmp(gpus, "0") == 0 || model - models <= TIED_LLAMA || ways[way].is_essential;
}

static int set_up(void **state) {
    if (start_in_scratch_folder(state) != 0) return -1;
    fill_tokens(tokens, TG_LENGTH(tokens));
    write_file("tokens.bin", tokens, sizeof tokens);
    for (int i = 0; i < DESIGNS; i++) {
        models[i] = reference_new(&designs[i]);
        tg_dict *tensors = reference_tensors(&models[i]);
        write_model(designs[i].name, &designs[i], tensors);
        tg_dict_free(tensors);
    }
    return 0;
}

static int tear_down(void **state) {
    for (int i = 0; i < DESIGNS; i++) reference_free(&models[i]);
    return stop_in_scratch_folder(state);
}

static void evaluation_gives_the_reference_loss(void **state) {
    (void)state;
    for (int i = 0; i < DESIGNS; i++) {
        expect_success("eval --model %s --data tokens.bin --seq %d --batch 3 --json --gpus %s",
                       designs[i].name, SEQ, gpus);
        double loss = reference_loss(&models[i], tokens, SAMPLES, SEQ);
        assert_close(printed_number("loss"), loss, 1e-5);
        assert_close(printed_number("perplexity") / exp(loss), 1, 1e-5);
        assert_close(printed_number("samples"), SAMPLES, 0);
        assert_close(printed_number("tokens"), SAMPLES * SEQ, 0);
    }
}

static bool is_padding_row(const reference *model, const weight *w, int index) {
    const design *d = model->design;
    return d->padding && strstr(w->name, "embed_tokens") && index / d->width == d->padding;
}

/* One random direction for each weight. */
static double direction(const reference *model, const weight *w, int index) {
    if (is_padding_row(model, w, index)) return 0;
    uint32_t mixed = (uint32_t)(index + 1) * 2654435761U;
    return (mixed ^ mixed >> 15) * 2246822519U >> 31 ? 1 : -1;
}

static double slope(reference *model, const weight *w) {
    const double step = 0x1p-20;
    double losses[3];
    for (int move = 0; move < 3; move++) {
        for (int i = 0; i < w->count; i++)
            w->values[i] += (move == 1 ? -2 : 1) * step * direction(model, w, i);
        if (move < 2) losses[move] = reference_loss(model, tokens, SAMPLES, SEQ);
    }
    return (losses[0] - losses[1]) / (2 * step);
}

/* A step of SGD at the rate 1 takes exactly the gradient from each weight. */
static void check_gradient(const reference *model, const weight *w, tg_tensor *updated,
                           double expected, double tolerance) {
    assert_true(tg_shape_equal(tg_shape_of(updated), w->shape));
    float *values = malloc(sizeof(float) * (size_t)w->count);
    assert_int_equal(tg_read(updated, values, (size_t)w->count, TG_F32), TG_OK);
    double along = 0, square = 0;
    for (int i = 0; i < w->count; i++) {
        double gradient = w->values[i] - values[i];
        if (is_padding_row(model, w, i)) assert_close(gradient, 0, 0);
        along += gradient * direction(model, w, i);
        square += gradient * gradient;
    }
    free(values);
    if (!(fabs(along - expected) <= 5 * tolerance * (sqrt(square) + 0.02)))
        fail_msg("%s: %s has the slope %g, not %g", model->design->name, w->name, along, expected);
}

static void a_step_follows_the_reference_gradient(void **state) {
    (void)state;
    for (reference *model = models; model < models + DESIGNS; model++) {
        double slopes[MAX_WEIGHTS] = {0}, loss = reference_loss(model, tokens, SAMPLES, SEQ);
        for (int w = 0; w < model->weight_count; w++) slopes[w] = slope(model, &model->weights[w]);
        for (size_t way = 0; way < TG_LENGTH(ways); way++) {
            if (!is_tried(model, way)) continue;
            char run[64], path[128];
            snprintf(run, sizeof run, "%s-%zu", model->design->name, way);
            expect_success("train --model %s --data tokens.bin --seq %d --batch %d --steps 1 "
                           "--optimizer sgd --lr 1 --clip 0 --dropout 0 --gpus %s %s --out %s",
                           model->design->name, SEQ, SAMPLES, gpus, ways[way].flags, run);
            assert_close(last_metric(run, "loss"), loss, ways[way].tolerance);
            snprintf(path, sizeof path, "%s/model/model.safetensors", run);
            tg_dict *saved = tg_load_safetensors(path);
            assert_int_equal(tg_dict_size(saved), model->weight_count);
            for (int w = 0; w < model->weight_count; w++)
                check_gradient(model, &model->weights[w],
                               tg_dict_find(saved, model->weights[w].name), slopes[w],
                               ways[way].tolerance);
            tg_dict_free(saved);
        }
    }
}

static void greedy_text_follows_the_reference(void **state) {
    (void)state;
    for (int run = 0; run < 2 * DESIGNS; run++) {
        reference *model = &models[run / 2];
        if (!is_tried(model, (size_t)run % 2)) continue;
        expect_success("generate --model %s --tokenizer bytes --prompt 'Hi, x' --tokens %d "
                       "--temperature 0 --json --gpus %s %s",
                       model->design->name, NEW_TOKENS, gpus, ways[run % 2].flags);
        json_t *result = json_loads((char *)command_output.data, JSON_ALLOW_NUL, NULL);
        const json_t *made = json_object_get(result, "tokens");
        assert_int_equal(json_array_size(made), NEW_TOKENS);
        uint16_t text[CONTEXT] = {'H', 'i', ',', ' ', 'x'};
        for (int count = 5; count < CONTEXT; count++) {
            double logits[CONTEXT][VOCABULARY];
            reference_logits(model, text, count, logits);
            for (int token = 0; token < VOCABULARY; token++)
                if (logits[count - 1][token] > logits[count - 1][text[count]])
                    text[count] = (uint16_t)token;
            assert_int_equal(json_integer_value(json_array_get(made, (size_t)count - 5)),
                             text[count]);
        }
        json_decref(result);
    }
}

/* The config's dropout is 0.1. */
static void dropout_depends_on_the_seed_alone(void **state) {
    (void)state;
    const char *flags[] = {"", "--split 3", "--micro-batch 2", "--seed 1", "--dropout 0"};
    double losses[TG_LENGTH(flags)];
    for (size_t i = 0; i < TG_LENGTH(flags); i++) {
        char run[32];
        snprintf(run, sizeof run, "dropout%zu", i);
        expect_success("train --model gpt2-plain --data tokens.bin --seq %d --batch %d --steps 3 "
                       "--optimizer sgd --lr 0.1 --no-shuffle --gpus %s %s --out %s",
                       SEQ, SAMPLES, gpus, flags[i], run);
        losses[i] = last_metric(run, "loss");
        assert_int_equal(fabs(losses[i] - losses[0]) < 1e-4, i < 3);
    }
}

int main(int argc, char **argv) {
    if (argc == 3) {
        command_path = argv[1];
        gpus = argv[2];
    }
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(evaluation_gives_the_reference_loss),
        SCOPED_TEST(a_step_follows_the_reference_gradient),
        SCOPED_TEST(greedy_text_follows_the_reference),
        SCOPED_TEST(dropout_depends_on_the_seed_alone),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
