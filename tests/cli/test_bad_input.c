/* Wrong flags, files and configs end the command with a message that names the cause. */
#include <math.h>

#include "io/file.h"
#include "tests/support/command.h"

static toy_data toy;

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    toy = make_toy_data();
    write_toy_npy("toy", &toy);
    return 0;
}

static void wrong_usage_exits_with_2(void **state) {
    (void)state;
    const struct {
        const char *arguments, *cause;
    } rows[] = {
        {"trian", "not a command"},
        {"train --bogus", "--bogus"},
        {"train cnn", "'cnn' follows no flag"},
        {"train --batch", "requires an argument"},
        {"train --batch 0", "--batch takes a whole number from 1"},
        {"train --steps 1e3", "not '1e3'"},
        {"train --seed -1", "--seed"},
        {"train --cpus 99999999999", "at most"},
        {"train --lr 0,001", "not '0,001'"},
        {"train --lr nan", "--lr"},
        {"train --beta2 1", "below 1"},
        {"train --out ''", "--out is empty"},
        {"train --optimizer lion", "sgd, adam or adamw"},
        {"train --dtype f64", "takes f32 or bf16"},
        {"train --steps 1 --epochs 1", "not both"},
        {"train --momentum 0.9", "--optimizer sgd"},
        {"train --optimizer sgd --beta1 0.5", "--momentum"},
        {"train --min-lr 1", "above --lr"},
        {"train --trace-steps 1:2", "needs --trace"},
        {"train --trace t --trace-steps 3:2", "A <= B"},
        {"train --data toy --steps 2 --trace t --trace-steps 3:4", "the run has 2"},
        {"train --data toy --epochs 9223372036854775807 --batch 1", "too many"},
        {"train --data toy --eval-every 1", "needs --val"},
        {"train --model resnet", "neither a preset"},
        {"train --sched nonesuch", "nonesuch"},
        {"eval --data toy", "--model is needed"},
        {"eval --model mlp --lr 1", "--lr"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++)
        expect_failure(2, rows[i].cause, rows[i].arguments);
    assert_false(tg_file_exists("runs"));
}

static void expect_refusal(const char *cause, const char *flags) {
    char arguments[256];
    snprintf(arguments, sizeof arguments, "train --steps 1 --out refused %s", flags);
    expect_failure(1, cause, arguments);
    assert_false(tg_file_exists("refused"));
}

static void missing_and_damaged_files_are_named(void **state) {
    (void)state;
    expect_refusal("absent: No such file", "--data absent");
    expect_refusal("holds no data", "--data .");
    expect_refusal("name the folder", "--data toy/x.npy");

    buffer images = toy_idx_images(&toy, TOY_COUNT);
    write_in("idx", "train-images-idx3-ubyte", images);
    expect_refusal("train-labels-idx1-ubyte is missing", "--data idx");
    write_in("idx", "train-labels-idx1-ubyte", (buffer){0});
    expect_refusal("train-labels-idx1-ubyte: the file is empty", "--data idx");
    write_in("idx", "train-labels-idx1-ubyte", toy_idx_labels(&toy, TOY_COUNT - 1));
    expect_refusal("has 50 samples, but idx/train-labels-idx1-ubyte has 49", "--data idx");
    write_in("idx", "train-labels-idx1-ubyte", images);
    expect_refusal("the labels have the shape [50, 6, 8]", "--data idx");
    images.size--;
    write_in("idx", "train-images-idx3-ubyte", images);
    expect_refusal("train-images-idx3-ubyte: the data is truncated", "--data idx");
    write_in("idx", "train-images-idx3-ubyte", toy_idx_images(&toy, 0));
    expect_refusal("no samples", "--data idx");
    write_in("idx", "other-train-images-idx3-ubyte", images);
    expect_refusal("holds both", "--data idx");
    write_toy_npy("clone", &toy);
    write_text("clone/x.npy", "version https://git-lfs.github.com/spec/v1\n");
    expect_refusal("x.npy: this is a Git LFS pointer", "--data clone");
}

static void write_labels_with(float label) {
    float labels[TOY_COUNT];
    for (int i = 0; i < TOY_COUNT; i++) labels[i] = i == 17 ? label : (float)toy.labels[i];
    write_toy_npy("labels", &toy);
    write_npy("labels", "y.npy", "<f4", "(50,)", labels, sizeof labels);
}

static void a_wrong_label_is_named_with_its_row(void **state) {
    (void)state;
    const float wrong[] = {-1, TG_IGNORED_LABEL, 1.5F, NAN, 255, 1e12F};
    for (size_t i = 0; i < TG_LENGTH(wrong); i++) {
        write_labels_with(wrong[i]);
        expect_refusal("in row 17", "--data labels");
    }
    write_labels_with(TOY_CLASSES);
    expect_refusal("label 3 in row 17 is out of range for a model of 3", "--data toy --val labels");
}

static void samples_must_suit_the_model(void **state) {
    (void)state;
    write_toy_npy("other", &toy);
    write_npy("other", "x.npy", "|u1", "(50, 8, 6)", toy.pixels, sizeof toy.pixels);
    expect_refusal("[1, 8, 6], but the model takes [1, 6, 8]", "--data toy --val other");
    write_npy("other", "x.npy", "|u1", "(50, 48)", toy.pixels, sizeof toy.pixels);
    expect_refusal("a cnn needs images", "--data other --model cnn");
    write_npy("other", "x.npy", "|u1", "(50, 2, 24)", toy.pixels, sizeof toy.pixels);
    expect_refusal("too small", "--data other --model cnn");

    static float values[TOY_COUNT][48];
    write_npy("other", "x.npy", "<i4", "(50, 48)", values, sizeof values);
    expect_refusal("save both in one type", "--data toy --val other");
    values[31][5] = NAN;
    write_npy("other", "x.npy", "<f4", "(50, 48)", values, sizeof values);
    expect_refusal("sample 31", "--data other");
}

#define SIZES "\"input_shape\": [48], \"num_classes\": 3"

static void a_wrong_config_or_model_is_named(void **state) {
    (void)state;
    const struct {
        const char *config, *cause;
    } rows[] = {
        {"{\"model_type\": \"mlp\",", "line 1"},
        {"{" SIZES "}", "names no \"model_type\""},
        {"{\"model_type\": \"bert\"}", "\"bert\" is not supported, only mlp, cnn, gpt2"},
        {"{\"model_type\": \"mlp\", \"num_classes\": 3}", "no \"input_shape\""},
        {"{\"model_type\": \"mlp\", " SIZES ", \"hiden_sizes\": [4]}",
         "no setting \"hiden_sizes\""},
        {"{\"model_type\": \"mlp\", " SIZES ", \"hidden_sizes\": [0]}", "\"hidden_sizes\" must"},
        {"{\"model_type\": \"mlp\", " SIZES ", \"tilegrad_config_version\": 2}",
         "tilegrad_config_version 2, and this release reads only up to 1"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        write_text("config.json", rows[i].config);
        expect_refusal(rows[i].cause, "--data toy --model config.json");
    }
    expect_success("train --data toy --steps 1 --out saved");
    write_text("saved/model/config.json",
               "{\"model_type\": \"mlp\", " SIZES ", \"hidden_sizes\": [4]}");
    expect_failure(1, "[128, 48], not [4, 48]", "eval --data toy --model saved");
    remove("saved/model/model.safetensors");
    expect_failure(1, "model.safetensors: No such file", "eval --data toy --model saved");
}

static void a_diverging_run_stops_and_saves_no_model(void **state) {
    (void)state;
    expect_failure(1, "is not finite", "train --data toy --optimizer sgd --lr 1e30 --out diverged");
    assert_true(last_metric("diverged", "step") < 5);
    assert_false(tg_file_exists("diverged/model"));
}

static void out_never_overwrites(void **state) {
    (void)state;
    write_in("thesis", "metrics.jsonl", (buffer){"mine", 4});
    expect_failure(1, "is not empty", "train --data toy --out thesis");
    expect_failure(1, "Not a directory", "train --data toy --out thesis/metrics.jsonl");
    assert_string_equal((char *)read_file("thesis/metrics.jsonl").data, "mine");
    assert_false(tg_file_exists("thesis/run.json"));

    expect_failure(1, "absent/trace", "train --data toy --out retried --trace absent/trace");
    expect_success("train --data toy --out retried --trace retried/trace");
}

static void a_run_of_a_later_release_is_left_alone(void **state) {
    (void)state;
    expect_success("train --data toy --steps 1 --out later");
    json_t *run = json_load_file("later/run.json", 0, NULL);
    const char *rows[][2] = {{"metrics_version", "run.json: it has metrics_version 2"},
                             {"format_version", "run.json: it has format_version 2"}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        assert_int_equal(json_integer_value(json_object_get(run, rows[i][0])), 1);
        json_object_set_new(run, rows[i][0], json_integer(2));
        json_dump_file(run, "later/run.json", 0);
        expect_failure(1, rows[i][1], "train --data toy --steps 2 --out later");
    }
    assert_true(last_metric("later", "step") == 1);
    json_decref(run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_usage_exits_with_2),
        cmocka_unit_test(missing_and_damaged_files_are_named),
        cmocka_unit_test(a_wrong_label_is_named_with_its_row),
        cmocka_unit_test(samples_must_suit_the_model),
        cmocka_unit_test(a_wrong_config_or_model_is_named),
        cmocka_unit_test(a_diverging_run_stops_and_saves_no_model),
        cmocka_unit_test(out_never_overwrites),
        cmocka_unit_test(a_run_of_a_later_release_is_left_alone),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
