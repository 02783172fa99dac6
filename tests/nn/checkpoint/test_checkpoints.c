/* Checkpoints and snapshots through the C API. The tests that kill a process while it saves are in
 * tests/product/jobs/. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "nn/checkpoint/manifest.h"
#include "runtime/base/testing.h"
#include "tests/support/files.h"

enum { WIDTH = 24, BATCH = 16 };

typedef struct {
    tg_module *model;
    tg_optimizer *optimizer;
    tg_tape *tape;
    tg_generator *noise;
    tg_dict *extras;
    tg_checkpoints *checkpoints;
} training;

/* Draws from the shared generator and its own, and keeps a running sum beside the model. */
static void open_training(training *self, const char *folder, uint64_t seed) {
    tg_seed(seed);
    *self = (training){.tape = tg_tape_new(), .noise = tg_generator_new(~seed)};
    self->model = TG_SEQUENTIAL(tg_linear_layer(WIDTH, 40, NULL), tg_function_layer(tg_relu),
                                tg_linear_layer(40, WIDTH, NULL));
    self->optimizer = tg_adamw(self->model, 0.01);
    self->extras = tg_dict_new();
    tg_dict_add(self->extras, "total", tg_zeros(TG_SCALAR, TG_F64));
    tg_checkpoint_options options = tg_checkpoint_defaults(self->model, self->optimizer);
    options.tensors = self->extras;
    options.generators = &self->noise;
    options.generator_count = 1;
    self->checkpoints = tg_checkpoints_open(folder, &options);
}

static void close_training(training *self) {
    assert_int_equal(tg_checkpoints_close(self->checkpoints), TG_OK);
    tg_dict_free(self->extras);
    tg_generator_free(self->noise);
    tg_tape_free(self->tape);
    tg_optimizer_free(self->optimizer);
    tg_module_free(self->model);
}

static void train(training *self, int steps) {
    for (int step = 0; step < steps; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(self->tape);
        tg_tensor *x = tg_normal(NULL, TG_SHAPE(BATCH, WIDTH), 0, 1, TG_F32);
        tg_tensor *noisy = tg_add(x, tg_normal(self->noise, tg_shape_of(x), 0, 0.1, TG_F32));
        tg_tensor *loss = tg_mean(tg_square(tg_sub(tg_forward(self->model, noisy), x)));
        tg_gradients *gradients = tg_backward(self->tape, loss);
        tg_assign_add(tg_dict_find(self->extras, "total"), tg_detach(loss));
        tg_optimizer_step(self->optimizer, gradients);
        assert_int_equal(tg_scope_end(scope), TG_OK);
    }
}

static double total_loss(const training *self) {
    return tg_item(tg_dict_find(self->extras, "total"));
}

static void restart(const tg_init_options *options) {
    tg_shutdown();
    assert_int_equal(tg_init(options), TG_OK);
}

/* The steps after the save overwrite the weights while they are being written. */
static void training_goes_on_with_the_same_bits_and_plan(void **state) {
    (void)state;
    for (uint64_t tiling = 0; tiling < 6; tiling++) {
        tg_testing.tiling_seed = tiling;
        restart(NULL);
        char folder[] = {(char)('0' + tiling), '\0'};
        training first, second;
        open_training(&first, folder, 1);
        assert_int_equal(tg_checkpoints_load(first.checkpoints), TG_OK);
        assert_int_equal(tg_checkpoints_step(first.checkpoints), 0);
        train(&first, 3);
        assert_int_equal(tg_checkpoints_save(first.checkpoints, 3, "rate \"0.01\"\n"), TG_OK);
        train(&first, 5);
        double expected = total_loss(&first);
        close_training(&first);

        open_training(&second, folder, 2);

        assert_int_equal(tg_checkpoints_load(second.checkpoints), TG_OK);
        assert_int_equal(tg_checkpoints_step(second.checkpoints), 3);
        assert_string_equal(tg_checkpoints_note(second.checkpoints), "rate \"0.01\"\n");
        assert_true(tg_checkpoints_is_exact(second.checkpoints));
        int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
        train(&second, 5);
        assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
        assert_true(total_loss(&second) == expected);
        close_training(&second);
    }
    tg_testing.tiling_seed = 0;
    restart(NULL);
}

static void a_like_node_with_a_little_more_memory_plans_as_before(void **state) {
    (void)state;
    const struct {
        int64_t memory;
        bool is_like;
    } nodes[] = {{1010 << 20, true}, {1100 << 20, false}, {990 << 20, false}};
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    options.memory = 1000 << 20;
    restart(&options);
    char *planning = strdup(tg_info(TG_INFO_PLANNING));
    for (size_t i = 0; i < TG_LENGTH(nodes); i++) {
        options.memory = nodes[i].memory;
        restart(&options);
        assert_string_not_equal(tg_info(TG_INFO_PLANNING), planning);
        assert_int_equal(tg_plan_as_before(planning), nodes[i].is_like);
        assert_int_equal(strcmp(tg_info(TG_INFO_PLANNING), planning) == 0, nodes[i].is_like);
    }
    assert_false(tg_plan_as_before("") || tg_plan_as_before(NULL));
    free(planning);
    restart(NULL);
}

static tg_checkpoints *open_tensors(const char *folder, const tg_dict *tensors) {
    tg_checkpoint_options options = tg_checkpoint_defaults(NULL, NULL);
    options.tensors = tensors;
    return tg_checkpoints_open(folder, &options);
}

static void every_type_and_shape_comes_back(void **state) {
    (void)state;
    const tg_shape shapes[] = {TG_SHAPE(3), TG_SCALAR, TG_SHAPE(0, 2), TG_SHAPE(1, 3, 1)};
    tg_dict *tensors = tg_dict_new();
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++)
        for (size_t s = 0; s < TG_LENGTH(shapes); s++) {
            char name[32];
            snprintf(name, sizeof name, "é%d[%zu]", (int)dtype, s);
            tg_dict_add(tensors, name, tg_ones(shapes[s], dtype));
        }
    tg_checkpoints *checkpoints = open_tensors("types", tensors);
    tg_checkpoints_save(checkpoints, 1, NULL);
    for (size_t i = 0; i < tg_dict_size(tensors); i++) tg_fill(tg_dict_tensor(tensors, i), 0);
    assert_int_equal(tg_checkpoints_load(checkpoints), TG_OK);
    for (size_t i = 0; i < tg_dict_size(tensors); i++) {
        tg_tensor *tensor = tg_dict_tensor(tensors, i);
        assert_true(tg_item(tg_sum(tg_cast(tensor, TG_F32))) == (double)tg_numel(tensor));
    }
    tg_checkpoints_close(checkpoints);
    tg_dict_free(tensors);
}

static void misuse_is_refused_and_changes_nothing(void **state) {
    (void)state;
    tg_dict *saved = tg_dict_new(), *other = tg_dict_new();
    tg_dict_add(saved, "a", FLOATS(TG_SHAPE(2), 1, 2));
    tg_dict_add(saved, "b", FLOATS(TG_SHAPE(1), 3));
    tg_dict_add(other, "a", FLOATS(TG_SHAPE(2), 5, 6));
    tg_checkpoints *checkpoints = open_tensors("misuse", saved);
    assert_null(open_tensors("misuse", saved));
    assert_raised(TG_ERROR_IO, "in use");
    tg_checkpoints_save(checkpoints, 5, NULL);
    tg_checkpoints_save(checkpoints, 5, NULL);
    assert_raised(TG_ERROR_STATE, "has step 5 already");
    tg_checkpoints_save(checkpoints, 6, "\xff");
    assert_raised(TG_ERROR_ARGUMENT, "UTF-8");

    tg_tensor *loss =
        tg_cross_entropy(FLOATS(TG_SHAPE(1, 2), 0, 0), tg_full(TG_SHAPE(1), 7, TG_I32));
    tg_assign(tg_dict_find(saved, "b"), loss);
    tg_checkpoints_save(checkpoints, 6, NULL);
    tg_checkpoints_close(checkpoints);
    assert_raised(TG_ERROR_DATA, "step 6");
    assert_false(tg_file_exists("misuse/step-00000006"));

    checkpoints = open_tensors("misuse", other);
    tg_checkpoints_load(checkpoints);
    assert_raised(TG_ERROR_SHAPE, "no place for its tensor \"tensors.b\"");
    tg_dict_add(other, "b", FLOATS(TG_SHAPE(2), 7, 8));
    tg_checkpoints_load(checkpoints);
    assert_raised(TG_ERROR_SHAPE, "is f32 [1], not f32 [2]");
    ASSERT_VALUES(tg_dict_find(other, "a"), 0, 5, 6);
    tg_checkpoints_close(checkpoints);
    tg_checkpoints_save(NULL, 1, NULL);
    assert_raised(TG_ERROR_ARGUMENT, "NULL");
    tg_dict_free(saved);
    tg_dict_free(other);
}

/* Changes a file of step 1 as a faulty writer would have: with a manifest that agrees. */
static void miswrite(size_t file, const char *old, const char *new) {
    static const char checkpoint[] = "miswritten/step-00000001";
    char *path = tg_checkpoint_file(checkpoint, file);
    buffer bytes = read_file(path);
    char *found = memmem(bytes.data, bytes.size, old, strlen(old));
    assert_non_null(found);
    for (size_t i = 0; new[i]; i++) found[i] = new[i];
    write_file(path, bytes.data, bytes.size);
    tg_manifest manifest;
    assert_int_equal(tg_read_manifest(checkpoint, &manifest), TG_OK);
    manifest.sums[file] = (tg_file_sum){0};
    tg_add_to_sum(&manifest.sums[file], (tg_bytes){bytes.data, bytes.size});
    remove("miswritten/step-00000001/manifest.json");
    assert_int_equal(tg_write_manifest(checkpoint, &manifest), TG_OK);
    free(manifest.sums);
    free(path);
}

static void a_right_checksum_does_not_excuse_wrong_content(void **state) {
    (void)state;
    const struct {
        size_t file;
        const char *old, *new, *cause;
    } rows[] = {
        {TG_STATE_FILE, "\"1/1\"", "\"9/1\"", "layout of \"tensors.a\""},
        {TG_STATE_FILE, "\"seed\": \"10\"", "\"seed\": \"x0\"", "generator 0"},
        {TG_STATE_FILE, "\"seed\": \"10\"", "\"seed\": \"-1\"", "generator 0"},
        {TG_FIRST_PART, "[0:2]", "[1:3]", "no part holds \"tensors.a\""},
        {TG_FIRST_PART, "I64", "U64", "no part holds \"tensors.a\""},
    };
    tg_seed(10);
    tg_dict *tensors = tg_dict_new();
    tg_dict_add(tensors, "a", tg_from_array((int64_t[]){1, 2}, 2, TG_SHAPE(2), TG_I64));
    tg_checkpoints *checkpoints = open_tensors("miswritten", tensors);
    tg_checkpoints_save(checkpoints, 1, NULL);
    tg_checkpoints_wait(checkpoints);
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        miswrite(rows[i].file, rows[i].old, rows[i].new);
        tg_checkpoints_load(checkpoints);
        assert_raised(TG_ERROR_FORMAT, "damaged");
        assert_contains(tg_checkpoints_damage(checkpoints), rows[i].cause);
        miswrite(rows[i].file, rows[i].new, rows[i].old);
    }
    assert_int_equal(tg_checkpoints_load(checkpoints), TG_OK);
    tg_checkpoints_close(checkpoints);
    tg_dict_free(tensors);
}

typedef struct {
    tg_snapshot *snapshot;
    pthread_barrier_t turns;
    float first;
} slow_reader;

static tg_status read_slowly(void *context, const void *data, size_t bytes) {
    (void)bytes;
    slow_reader *self = context;
    pthread_barrier_wait(&self->turns);
    pthread_barrier_wait(&self->turns);
    self->first = *(const float *)data;
    return TG_OK;
}

static void *read_snapshot(void *context) {
    tg_snapshot_read(((slow_reader *)context)->snapshot, read_slowly, context);
    return NULL;
}

/* A tensor is updated while a slow thread reads its snapshot. If there is memory for a copy, the
 * update finishes while the reader is still stuck; otherwise it waits for the reader. Either way
 * the tensor is updated in place. */
static void a_snapshot_keeps_its_value_and_doubles_no_tile(void **state) {
    (void)state;
    enum { COUNT = 1 << 18 };
    for (int has_room = 0; has_room < 2; has_room++) {
        tg_init_options options = tg_init_defaults();
        options.gpus = 0;
        options.split = 1;
        options.memory = (has_room ? 1000 : 2) * COUNT * (int64_t)sizeof(float);
        restart(&options);
        tg_tensor *x = tg_retain(tg_ones(TG_SHAPE(COUNT), TG_F32));
        slow_reader reader = {.snapshot = tg_snapshot_take(&x, 1)};
        assert_int_equal(tg_snapshot_piece_count(reader.snapshot, 0), 1);
        pthread_barrier_init(&reader.turns, NULL, 2);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, read_snapshot, &reader), 0);
        pthread_barrier_wait(&reader.turns);

        tg_assign(x, tg_add_scalar(x, 1));
        tg_realize(x);
        assert_true(tg_count(TG_COUNT_LIVE_BYTES) < COUNT * (int64_t)sizeof(float) * 3 / 2);
        if (has_room) assert_true(tg_at(x, TG_AXES(0)) == 2);
        pthread_barrier_wait(&reader.turns);
        pthread_join(thread, NULL);
        assert_true(reader.first == 1 && tg_at(x, TG_AXES(0)) == 2);
        pthread_barrier_destroy(&reader.turns);
        tg_snapshot_free(reader.snapshot);
        tg_release(x);
    }
    restart(NULL);
}

static tg_status fill_with_origin(void *context, tg_piece piece, void *data) {
    (void)context;
    for (int64_t i = 0; i < piece.shape.dims[0] * piece.shape.dims[1]; i++)
        ((float *)data)[i] = (float)(10 * piece.origin.dims[0] + piece.origin.dims[1]);
    return TG_OK;
}

static void a_tensor_is_made_of_pieces(void **state) {
    (void)state;
    tg_tensor *x = tg_from_pieces(TG_SHAPE(2, 3), TG_F32, "2/1 2/2", fill_with_origin, NULL);
    ASSERT_VALUES(x, 0, 0, 0, 2, 10, 10, 12);
    const char *wrong[] = {NULL, "", "2/1", "3/1 1/1", "1/0 1/1", "1/1 1/1 1/1", "-1/1 1/1"};
    for (size_t i = 0; i < TG_LENGTH(wrong); i++) {
        tg_from_pieces(TG_SHAPE(2, 3), TG_F32, wrong[i], fill_with_origin, NULL);
        assert_raised(TG_ERROR_ARGUMENT, "layout");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_goes_on_with_the_same_bits_and_plan),
        cmocka_unit_test(a_like_node_with_a_little_more_memory_plans_as_before),
        cmocka_unit_test(a_snapshot_keeps_its_value_and_doubles_no_tile),
        SCOPED_TEST(every_type_and_shape_comes_back),
        SCOPED_TEST(misuse_is_refused_and_changes_nothing),
        SCOPED_TEST(a_right_checksum_does_not_excuse_wrong_content),
        SCOPED_TEST(a_tensor_is_made_of_pieces),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
