/* What the command's output cannot show: the order of the samples, and the runtime's counts. */

#include "tests/support/files.h"
#include "train/training.h"

enum { COUNT = 50, BATCH = 16 };

/* Sample i is the number i, and so is its label. */
static tg_dataset numbered(void) {
    static int32_t numbers[COUNT];
    for (int i = 0; i < COUNT; i++) numbers[i] = i;
    tg_array array = {.shape = TG_SHAPE(COUNT), .dtype = TG_I32, .count = COUNT, .data = numbers};
    return (tg_dataset){.samples = array, .labels = array, .count = COUNT, .sample = TG_SHAPE(1)};
}

static int read_batch(tg_batches *batches, int64_t number, int32_t *labels) {
    tg_batch batch = tg_batch_at(batches, number);
    float samples[BATCH];
    assert_int_equal(tg_read(batch.labels, labels, (size_t)batch.count, TG_I32), TG_OK);
    assert_int_equal(tg_read(batch.samples, samples, (size_t)batch.count, TG_F32), TG_OK);
    for (int i = 0; i < batch.count; i++) assert_int_equal(samples[i], labels[i]);
    return (int)batch.count;
}

static void read_epoch(tg_batches *batches, int64_t epoch, int32_t *labels) {
    int count = 0;
    for (int i = 0; i < 4; i++) count += read_batch(batches, 4 * epoch + i, labels + count);
    assert_int_equal(count, COUNT);
}

static void each_epoch_has_every_sample_once_in_a_new_order(void **state) {
    (void)state;
    tg_dataset data = numbered();
    tg_batches batches = {.dataset = &data, .size = BATCH, .order = TG_ORDER_SHUFFLED};
    tg_batches resumed = batches;
    int32_t epochs[2][COUNT], again[COUNT];
    for (int epoch = 0; epoch < 2; epoch++) {
        read_epoch(&batches, epoch, epochs[epoch]);
        uint64_t seen = 0;
        for (int i = 0; i < COUNT; i++) seen |= UINT64_C(1) << epochs[epoch][i];
        assert_int_equal(seen, (UINT64_C(1) << COUNT) - 1);
    }
    assert_memory_not_equal(epochs[0], epochs[1], sizeof again);
    read_epoch(&resumed, 1, again);
    assert_memory_equal(again, epochs[1], sizeof again);
}

static void unshuffled_batches_follow_the_file(void **state) {
    (void)state;
    tg_dataset data = numbered();
    tg_batches stored = {.dataset = &data, .size = BATCH, .order = TG_ORDER_AS_STORED};
    tg_batches endless = {.dataset = &data, .size = BATCH, .order = TG_ORDER_ENDLESS};
    int32_t labels[COUNT];
    read_epoch(&stored, 1, labels);
    assert_memory_equal(labels, data.labels.data, sizeof labels);
    for (int number = 0; number < 8; number++) {
        assert_int_equal(read_batch(&endless, number, labels), BATCH);
        for (int i = 0; i < BATCH; i++) assert_int_equal(labels[i], (number * BATCH + i) % COUNT);
    }
}

typedef struct {
    int64_t handles, bytes, plans;
} counts;

static void ignore_start(void *context, const tg_training *training) {
    (void)context, (void)training;
}

static void note_counts(void *context, const tg_step_metrics *step) {
    if (step->step != 10 && step->step != 1000) return;
    ((counts *)context)[step->step == 1000] =
        (counts){tg_count(TG_COUNT_LIVE_HANDLES), tg_count(TG_COUNT_LIVE_BYTES),
                 tg_count(TG_COUNT_PLANS_BUILT)};
}

static void nothing_grows_from_step_10_to_step_1000(void **state) {
    (void)state;
    const char *models[] = {"mlp", "cnn"};
    for (size_t i = 0; i < TG_LENGTH(models); i++) {
        tg_training_options options = tg_training_defaults();
        options.model = options.out = models[i];
        options.data.sources[0] = "synthetic";
        options.batch = i == 0 ? 128 : 3;
        options.optimizer.clip = (double)i;
        options.schedule.kind = TG_SCHEDULE_COSINE;
        options.schedule.steps = 1001;
        counts after[2] = {0};
        tg_training training;
        assert_int_equal(tg_training_open(&options, &training), TG_OK);
        assert_int_equal(
            tg_train(&training, &(tg_observer){after, ignore_start, note_counts, NULL, NULL}),
            TG_OK);
        tg_training_free(&training);
        assert_true(after[0].handles > 0 && after[0].bytes > 0);
        assert_int_equal(after[1].handles, after[0].handles);
        assert_int_equal(after[1].bytes, after[0].bytes);
        assert_int_equal(after[1].plans, after[0].plans);
    }
}

static void note_plans(void *context, const tg_step_metrics *step) {
    (void)step;
    *(int64_t *)context = tg_count(TG_COUNT_PLANS_BUILT);
}

static void note_plans_at_start(void *context, const tg_training *training) {
    (void)training;
    note_plans((int64_t *)context + 1, NULL);
}

/* So the verdict on memory is about the very plans that run, and costs no planning of its own. */
static void the_check_of_memory_makes_all_the_steps_plans(void **state) {
    (void)state;
    tg_training_options options = tg_training_defaults();
    options.model = options.out = "gpt-mini";
    options.data.sources[0] = "synthetic";
    options.changes.dropout = 0.1;
    options.batch = options.seq = 2;
    options.schedule.steps = 4;
    int64_t plans[2] = {0};
    tg_training training;
    assert_int_equal(tg_training_open(&options, &training), TG_OK);
    assert_int_equal(
        tg_train(&training, &(tg_observer){plans, note_plans_at_start, note_plans, NULL, NULL}),
        TG_OK);
    tg_training_free(&training);
    assert_true(plans[0] > 0);
    assert_int_equal(plans[0], plans[1]);
}

/* Cores have no known peak, so the linker puts this one in the place of tg_peak_flops. */
static const double assumed_peak = 2e12;
double __wrap_tg_peak_flops(tg_dtype dtype);  // NOLINT(bugprone-reserved-identifier)
double __wrap_tg_peak_flops(tg_dtype dtype) { // NOLINT(bugprone-reserved-identifier)
    return dtype == TG_F32 ? assumed_peak : 0;
}

static void the_mfu_in_the_metrics_is_that_of_the_palm_paper(void **state) {
    (void)state;
    enum { LAYERS = 2, WIDTH = 32, VOCABULARY = 256, SEQ = 8, SAMPLES = 3, STEPS = 3 };
    write_text("small.json", "{\"model_type\": \"gpt2\", \"n_layer\": 2, \"n_head\": 2, "
                             "\"n_embd\": 32, \"n_positions\": 16, \"vocab_size\": 256}");
    tg_training_options options = tg_training_defaults();
    options.model = "small.json";
    options.out = "small";
    options.data.sources[0] = "synthetic";
    options.batch = SAMPLES;
    options.seq = SEQ;
    options.schedule.steps = STEPS;
    int64_t plans;
    tg_training training;
    assert_int_equal(tg_training_open(&options, &training), TG_OK);
    assert_int_equal(
        tg_train(&training, &(tg_observer){&plans, ignore_start, note_plans, NULL, NULL}), TG_OK);
    tg_training_free(&training);

    /* A layer has 12 squares of the width in its matrices, and 13 vectors in biases and norms. */
    double multiplied = LAYERS * (12 * WIDTH * WIDTH + 13 * WIDTH) + (2 + VOCABULARY) * WIDTH;
    double flops = SAMPLES * SEQ * (6 * multiplied + 12 * LAYERS * WIDTH * SEQ);
    FILE *metrics = fopen("small/metrics.jsonl", "r");
    for (int step = 1; step <= STEPS; step++) {
        json_t *line = json_loadf(metrics, JSON_DISABLE_EOF_CHECK, NULL);
        double ms, mfu;
        assert_int_equal(json_unpack(line, "{sF sF}", "step_ms", &ms, "mfu", &mfu), 0);
        /* The file rounds the time to 0.0001 ms, and the MFU to five digits. */
        assert_close(flops / (mfu * assumed_peak) * 1e3 / ms, 1, 1e-4 + 1e-4 / ms);
        json_decref(line);
    }
    fclose(metrics);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(each_epoch_has_every_sample_once_in_a_new_order),
        SCOPED_TEST(unshuffled_batches_follow_the_file),
        SCOPED_TEST(nothing_grows_from_step_10_to_step_1000),
        SCOPED_TEST(the_check_of_memory_makes_all_the_steps_plans),
        SCOPED_TEST(the_mfu_in_the_metrics_is_that_of_the_palm_paper),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
