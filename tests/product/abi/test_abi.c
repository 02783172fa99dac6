/* What a program that was built with release 1.0 has compiled into it. These numbers never change:
 * a later release adds to the ends of the lists. */
#include <string.h>

#include "tests/support/files.h"

static void assert_list(const char *name, const size_t *actual, size_t count,
                        const size_t *expected, size_t expected_count) {
    assert_int_equal(count, expected_count);
    for (size_t i = 0; i < count; i++)
        if (actual[i] != expected[i])
            fail_msg("entry %zu of %s is %zu, and was %zu", i, name, actual[i], expected[i]);
}

#define LIST(...) (const size_t[]){__VA_ARGS__}, TG_LENGTH(((const size_t[]){__VA_ARGS__}))
#define AT(field) offsetof(layout, field)
#define END_OF(field) (AT(field) + sizeof((layout *)NULL)->field)

/* The fields' offsets, and then the end of the last. That must be the size too, since a field that
 * a later release put into padding at the end would be read from an old program's garbage. */
#define ASSERT_LAYOUT(type, offsets, ...)                                                          \
    do {                                                                                           \
        typedef type layout;                                                                       \
        const size_t released[] = {__VA_ARGS__};                                                   \
        assert_list(#type, offsets, released, TG_LENGTH(released));                                \
        assert_int_equal(sizeof(type), released[TG_LENGTH(released) - 1]);                         \
    } while (0)

static void fixed_structs_keep_their_layout(void **state) {
    (void)state;
    ASSERT_LAYOUT(tg_scope, LIST(AT(id), END_OF(id)), 0, 8);
    ASSERT_LAYOUT(tg_shape, LIST(AT(rank), AT(dims), END_OF(dims)), 0, 8, 72);
    ASSERT_LAYOUT(tg_shape_text, LIST(AT(text), END_OF(text)), 0, 184);
    ASSERT_LAYOUT(tg_piece, LIST(AT(origin), AT(shape), END_OF(shape)), 0, 72, 144);
    ASSERT_LAYOUT(tg_document,
                  LIST(AT(kind), AT(ids), AT(trained), AT(count), AT(text), AT(text_size),
                       AT(dropped), END_OF(dropped)),
                  0, 8, 16, 24, 32, 40, 48, 56);
    ASSERT_LAYOUT(tg_generator_state, LIST(AT(seed), AT(calls), END_OF(calls)), 0, 8, 16);
    ASSERT_LAYOUT(tg_rank_wait, LIST(AT(cause), AT(rank), AT(host), AT(seconds), END_OF(seconds)),
                  0, 4, 8, 16, 24);
}

static void the_options_of_ops_keep_their_layout(void **state) {
    (void)state;
    ASSERT_LAYOUT(tg_batch_norm_options, LIST(AT(training), AT(momentum), AT(eps), END_OF(eps)), 8,
                  16, 24, 32);
    ASSERT_LAYOUT(tg_conv2d_options,
                  LIST(AT(stride), AT(padding), AT(dilation), AT(groups), END_OF(groups)), 8, 16,
                  24, 32, 40);
    ASSERT_LAYOUT(tg_pool2d_options, LIST(AT(window), AT(stride), AT(padding), END_OF(padding)), 8,
                  16, 24, 32);
    ASSERT_LAYOUT(
        tg_cross_entropy_options,
        LIST(AT(ignored_label), AT(reduction), AT(smoothing), AT(soft_cap), END_OF(soft_cap)), 8,
        16, 24, 32, 40);
    ASSERT_LAYOUT(tg_rotary_options, LIST(AT(start), AT(scale), AT(positions), END_OF(positions)),
                  8, 16, 24, 32);
    ASSERT_LAYOUT(tg_loss_options, LIST(AT(reduction), AT(unused), END_OF(unused)), 8, 12, 16);
    ASSERT_LAYOUT(tg_sgd_options,
                  LIST(AT(lr), AT(momentum), AT(nesterov), AT(weight_decay), END_OF(weight_decay)),
                  8, 16, 24, 32, 40);
    ASSERT_LAYOUT(tg_adam_options,
                  LIST(AT(lr), AT(beta1), AT(beta2), AT(eps), AT(decoupled_decay), AT(weight_decay),
                       END_OF(weight_decay)),
                  8, 16, 24, 32, 40, 48, 56);
    ASSERT_LAYOUT(tg_attention_options,
                  LIST(AT(causal), AT(scale), AT(mask), AT(valid_keys), AT(dropout), AT(generator),
                       AT(window), AT(soft_cap), AT(first_keys), END_OF(first_keys)),
                  8, 16, 24, 32, 40, 48, 56, 64, 72, 80);
    ASSERT_LAYOUT(tg_custom_op,
                  LIST(AT(name), AT(axes), AT(on_cpu), AT(on_cuda), AT(gradient), AT(input_dtypes),
                       AT(result_dtypes), AT(new_extents), AT(cost), AT(numbers), AT(data),
                       AT(updates), AT(work), AT(unused), AT(passes), AT(cpu_efficiency),
                       AT(gpu_efficiency), AT(cpu_seconds), AT(gpu_seconds), END_OF(gpu_seconds)),
                  8, 16, 24, 32, 40, 48, 80, 96, 168, 176, 240, 248, 280, 284, 288, 296, 304, 312,
                  320, 328);
}

static void other_options_keep_their_layout(void **state) {
    (void)state;
    ASSERT_LAYOUT(tg_init_options,
                  LIST(AT(cpus), AT(gpus), AT(scheduler), AT(split), AT(fusion), AT(tf32),
                       AT(free_placement), AT(alone), AT(micro_batch), AT(memory), AT(gpu_memory),
                       AT(planned_moves), AT(placement), END_OF(placement)),
                  8, 12, 16, 24, 28, 29, 30, 31, 32, 40, 48, 56, 64, 72);
    ASSERT_LAYOUT(tg_print_options, LIST(AT(digits), AT(threshold), AT(edge), END_OF(edge)), 8, 16,
                  24, 32);
    ASSERT_LAYOUT(tg_layer_options,
                  LIST(AT(dtype), AT(bias), AT(weight_initializer), AT(weight_scale),
                       AT(bias_initializer), AT(bias_scale), AT(own_seed), AT(seed), END_OF(seed)),
                  8, 12, 16, 24, 32, 40, 48, 56, 64);
    ASSERT_LAYOUT(tg_attention_layer_options,
                  LIST(AT(causal), AT(groups), AT(dropout), END_OF(dropout)), 8, 16, 24, 32);
    ASSERT_LAYOUT(tg_optimizer_options,
                  LIST(AT(kind), AT(lr), AT(weight_decay), AT(decay_spares_vectors), AT(clip),
                       AT(momentum), AT(nesterov), AT(beta1), AT(beta2), AT(eps), AT(halts),
                       END_OF(halts)),
                  8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96);
    ASSERT_LAYOUT(tg_schedule,
                  LIST(AT(kind), AT(lr), AT(steps), AT(warmup), AT(min_lr), AT(decay_share),
                       END_OF(decay_share)),
                  8, 16, 24, 32, 40, 48, 56);
    ASSERT_LAYOUT(tg_checkpoint_options,
                  LIST(AT(module), AT(optimizer), AT(tensors), AT(generators), AT(generator_count),
                       AT(locks), AT(keep), AT(skips_frozen), END_OF(skips_frozen)),
                  8, 16, 24, 32, 40, 48, 56, 64, 72);
}

static void options_of_models_keep_their_layout(void **state) {
    (void)state;
    ASSERT_LAYOUT(tg_lora_options,
                  LIST(AT(rank), AT(alpha), AT(dropout), AT(targets), END_OF(targets)), 8, 16, 24,
                  32, 40);
    ASSERT_LAYOUT(tg_model_options,
                  LIST(AT(dtype), AT(dropout), AT(tokenizer), AT(grows_embedding),
                       AT(skips_tokenizer), AT(skips_weights), AT(frozen), AT(lora), AT(base),
                       AT(sink), END_OF(sink)),
                  8, 16, 24, 32, 33, 34, 40, 48, 56, 64, 72);
    ASSERT_LAYOUT(tg_model_loss_options,
                  LIST(AT(reduction), AT(logits), AT(first_keys), END_OF(first_keys)), 8, 16, 24,
                  32);
    ASSERT_LAYOUT(tg_model_save_options,
                  LIST(AT(dtype), AT(shard_size), AT(source), AT(context), END_OF(context)), 8, 16,
                  24, 32, 40);
    ASSERT_LAYOUT(tg_renderer_options, LIST(AT(train_on), AT(field), END_OF(field)), 8, 16, 24);
    ASSERT_LAYOUT(tg_sampling,
                  LIST(AT(tokens), AT(temperature), AT(top_k), AT(top_p), AT(min_p),
                       AT(repetition_penalty), AT(stops_at_end), AT(seed), AT(usual_tokens),
                       END_OF(usual_tokens)),
                  8, 16, 24, 32, 40, 48, 56, 64, 72, 80);
}

static void assert_counts_from_zero(const size_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) assert_int_equal(values[i], i);
}

static void constants_keep_their_numbers(void **state) {
    (void)state;
    assert_counts_from_zero(LIST(TG_RECORD_TEXT, TG_RECORD_MESSAGES, TG_RECORD_PROMPT_COMPLETION,
                                 TG_RECORD_ALPACA, TG_RECORD_SHAREGPT));
    assert_counts_from_zero(LIST(TG_TRAIN_ON_ASSISTANT, TG_TRAIN_ON_ALL));
    assert_counts_from_zero(LIST(TG_OK, TG_ERROR_ARGUMENT, TG_ERROR_SHAPE, TG_ERROR_TYPE,
                                 TG_ERROR_DATA, TG_ERROR_TAPE_MISMATCH, TG_ERROR_EXPIRED,
                                 TG_ERROR_MEMORY, TG_ERROR_IO, TG_ERROR_FORMAT, TG_ERROR_DEVICE,
                                 TG_ERROR_STATE));
    assert_counts_from_zero(LIST(TG_F32, TG_F64, TG_BF16, TG_F16, TG_I32, TG_I64, TG_U8, TG_BOOL));
    assert_counts_from_zero(LIST(TG_INFO_VERSION, TG_INFO_BUILD, TG_INFO_SCHEDULERS,
                                 TG_INFO_SCHEDULER, TG_INFO_CPU, TG_INFO_INSTRUCTION_SET,
                                 TG_INFO_GPUS, TG_INFO_CORES, TG_INFO_PLANNING, TG_INFO_FAST_PATHS,
                                 TG_INFO_FAILED_PATHS, TG_INFO_GPU_LIBRARIES));
    assert_counts_from_zero(LIST(TG_COUNT_CPU_WORKERS, TG_COUNT_GPU_WORKERS, TG_COUNT_LIVE_HANDLES,
                                 TG_COUNT_LIVE_BYTES, TG_COUNT_PLANS_BUILT,
                                 TG_COUNT_TASKS_SUBMITTED, TG_COUNT_HOST_MEMORY,
                                 TG_COUNT_GPU_MEMORY, TG_COUNT_BYTES_SENT, TG_COUNT_MICRO_BATCHES));
    assert_counts_from_zero(
        LIST(TG_PLAN_TASKS, TG_PLAN_KERNELS, TG_PLAN_BUFFERS, TG_PLAN_PEAK_BYTES));
    assert_counts_from_zero(LIST(TG_REDUCE_MEAN, TG_REDUCE_SUM, TG_REDUCE_NONE));
    assert_counts_from_zero(LIST(TG_INIT_DEFAULT, TG_INIT_ZEROS, TG_INIT_ONES, TG_INIT_UNIFORM,
                                 TG_INIT_NORMAL, TG_INIT_XAVIER_UNIFORM, TG_INIT_XAVIER_NORMAL,
                                 TG_INIT_KAIMING_UNIFORM, TG_INIT_KAIMING_NORMAL));
    assert_counts_from_zero(
        LIST(TG_ROLE_NONE, TG_ROLE_FROZEN, TG_ROLE_PARAMETER, TG_ROLE_OPTIMIZER_STATE));
    assert_counts_from_zero(LIST(TG_SGD, TG_ADAM, TG_ADAMW));
    assert_counts_from_zero(
        LIST(TG_SCHEDULE_CONSTANT, TG_SCHEDULE_LINEAR, TG_SCHEDULE_COSINE, TG_SCHEDULE_WSD));
    assert_counts_from_zero(
        LIST(TG_WORK_VECTOR, TG_WORK_F32_PRODUCT, TG_WORK_BF16_PRODUCT, TG_WORK_F64_PRODUCT));
    assert_int_equal(TG_NO_INPUT, SIZE_MAX);
    assert_int_equal(TG_AUTO, -1);
    assert_int_equal(TG_ALL_KEYS, -1);
    assert_int_equal(TG_IGNORED_LABEL, -100);
}

/* As if a release had lacked `decay_share`, whose default is 0.2. */
static void a_field_that_the_program_lacks_takes_its_default(void **state) {
    (void)state;
    tg_schedule older = tg_schedule_defaults(TG_SCHEDULE_WSD, 1, 10);
    older.size = offsetof(tg_schedule, decay_share);
    memset(&older.decay_share, 0xFF, sizeof older.decay_share);
    assert_close(tg_schedule_lr(&older, 9), 1, 1e-12);
    assert_close(tg_schedule_lr(&older, 10), 0.5, 1e-12);

    tg_schedule taken = tg_schedule_defaults(TG_SCHEDULE_CONSTANT, 0, 0);
    assert_int_equal(tg_take_options("mine", &taken, &older), TG_OK);
    assert_int_equal(taken.size, sizeof taken);
    assert_int_equal(taken.steps, 10);
}

static void the_options_of_a_later_release_are_refused(void **state) {
    (void)state;
    struct {
        tg_conv2d_options known;
        int64_t added;
    } newer = {tg_conv2d_defaults(), 1};
    newer.known.size = sizeof newer;
    tg_tensor *x = tg_ones(TG_SHAPE(1, 1, 1, 1), TG_F32);
    tg_conv2d(x, x, NULL, &newer.known);
    assert_raised(TG_ERROR_ARGUMENT, "no newer than the library");
    assert_null(tg_conv2d_layer(1, 1, TG_SHAPE(1), &newer.known, NULL));
    assert_raised(TG_ERROR_ARGUMENT, "no newer than the library");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_structs_keep_their_layout),
        cmocka_unit_test(the_options_of_ops_keep_their_layout),
        cmocka_unit_test(other_options_keep_their_layout),
        cmocka_unit_test(options_of_models_keep_their_layout),
        cmocka_unit_test(constants_keep_their_numbers),
        SCOPED_TEST(a_field_that_the_program_lacks_takes_its_default),
        SCOPED_TEST(the_options_of_a_later_release_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
