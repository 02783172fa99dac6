/* Modules: how they nest, name and share their parameters, initialize them, and pass on errors. */
#include <math.h>
#include <stdio.h>

#include "io/json.h"
#include "tests/support/files.h"

typedef struct {
    tg_tensor *weight, *bias;
    double training_gain;
} shift;

static tg_tensor *shift_forward(void *state, const tg_module_call *call) {
    const shift *self = state;
    tg_tensor *x = tg_call_input(call, 0), *optional = tg_call_input(call, 1);
    tg_tensor *y = optional ? tg_sub(x, optional) : tg_add(x, self->weight);
    return tg_call_is_training(call) ? tg_mul_scalar(y, self->training_gain) : y;
}

static tg_module *shift_new(bool with_bias, double training_gain) {
    tg_module *module = tg_module_begin(shift_forward, sizeof(shift));
    shift *self = tg_module_state(module);
    self->weight = tg_module_add_parameter(module, "weight", tg_ones(TG_SHAPE(2, 2), TG_F32));
    if (with_bias) self->bias = tg_module_add_parameter(module, "bias", tg_scalar(0, TG_F32));
    self->training_gain = training_gain;
    return tg_module_end(module);
}

/* Takes over the dict. */
static void assert_listing(tg_dict *tensors, const char *expected) {
    char listing[512] = "";
    for (size_t i = 0, used = 0; i < tg_dict_size(tensors); i++)
        used += (size_t)snprintf(listing + used, sizeof listing - used, "%s%s%s", i ? " " : "",
                                 tg_dict_name(tensors, i),
                                 tg_format_shape(tg_shape_of(tg_dict_tensor(tensors, i))).text);
    assert_string_equal(listing, expected);
    tg_dict_free(tensors);
}

static void an_input_may_be_absent(void **state) {
    (void)state;
    tg_module *model = TG_SEQUENTIAL(shift_new(false, 1));
    tg_tensor *ones = tg_ones(TG_SHAPE(2, 2), TG_F32);
    ASSERT_VALUES(tg_forward(model, ones), 0, 2, 2, 2, 2);
    ASSERT_VALUES(tg_forward_with(model, (tg_tensor *[]){ones, NULL}, 2), 0, 2, 2, 2, 2);
    ASSERT_VALUES(tg_forward_with(model, (tg_tensor *[]){ones, ones}, 2), 0, 0, 0, 0, 0);
    tg_module_free(model);
}

static void the_mode_reaches_inner_modules(void **state) {
    (void)state;
    tg_module *model = TG_SEQUENTIAL(TG_SEQUENTIAL(shift_new(false, 10)));
    ASSERT_VALUES(tg_forward(model, tg_scalar(1, TG_F32)), 0, 20, 20, 20, 20);
    tg_module_set_training(model, false);
    ASSERT_VALUES(tg_forward(model, tg_scalar(1, TG_F32)), 0, 2, 2, 2, 2);
    tg_module_free(model);
}

static void collects_each_parameter_once_under_its_dotted_name(void **state) {
    (void)state;
    tg_module *model = tg_module_begin(NULL, 0);
    tg_module *first = tg_module_add_child(model, "first", shift_new(true, 1));
    tg_module_add_child(model, "again", tg_module_retain(first));
    tg_module_share_parameter(model, "tied", tg_module_tensor(first, "weight"));
    tg_module_add_buffer(model, "count", tg_scalar(0, TG_I64));
    tg_module_add_child(model, "rest", TG_SEQUENTIAL(shift_new(false, 1)));
    assert_non_null(tg_module_end(model));

    assert_listing(tg_module_parameters(first, "myLayer"), "myLayer.weight[2, 2] myLayer.bias[]");
    assert_listing(tg_module_parameters(model, NULL),
                   "first.weight[2, 2] first.bias[] rest.0.weight[2, 2]");
    assert_listing(tg_module_tensors(model, ""),
                   "first.weight[2, 2] first.bias[] count[] rest.0.weight[2, 2]");
    assert_ptr_equal(tg_module_tensor(model, "tied"), tg_module_tensor(model, "again.weight"));
    assert_string_equal(tg_parameter_name(tg_module_tensor(model, "tied")), "weight");
    assert_null(tg_module_child(model, "first.weight"));
    assert_raised(TG_ERROR_ARGUMENT, "no child");
    tg_module_tensor(model, "first.weight.more");
    assert_raised(TG_ERROR_ARGUMENT, "no tensor");
    tg_module_free(model);
}

static void a_tensor_becomes_a_parameter_only_once(void **state) {
    (void)state;
    tg_module *owner = shift_new(false, 1), *module = tg_module_begin(NULL, 0);
    tg_tensor *weight = tg_retain(tg_module_tensor(owner, "weight"));
    tg_module_set_trainable(owner, false);
    tg_module_add_parameter(module, "copy", weight);
    assert_raised(TG_ERROR_ARGUMENT, "is the parameter \"weight\" already");
    tg_module_share_parameter(module, "plain", tg_scalar(0, TG_F32));
    assert_raised(TG_ERROR_ARGUMENT, "not a parameter");
    tg_module_add_parameter(module, "a.b", tg_scalar(0, TG_F32));
    assert_raised(TG_ERROR_ARGUMENT, "no dot");
    tg_module_add_child(module, "itself", module);
    assert_raised(TG_ERROR_STATE, "tg_module_end");
    assert_null(tg_module_end(module));
    assert_raised(TG_ERROR_ARGUMENT, "failed");

    tg_module_free(owner);
    assert_null(tg_parameter_name(weight));
    tg_release(weight);
}

static void a_failed_layer_fails_the_model_with_its_own_message(void **state) {
    (void)state;
    tg_conv2d_options grouped = tg_conv2d_defaults();
    grouped.groups = 2;
    tg_module *model = TG_SEQUENTIAL(tg_linear_layer(2, 2, NULL),
                                     tg_conv2d_layer(3, 4, TG_SHAPE(3), &grouped, NULL));
    assert_null(model);
    assert_int_equal(tg_check(tg_forward(model, tg_scalar(0, TG_F32))), TG_ERROR_SHAPE);
    assert_raised(TG_ERROR_SHAPE, "2 groups");
    assert_null(tg_linear_layer(2, 2, &(tg_layer_options){0}));
    assert_raised(TG_ERROR_ARGUMENT, "size");
}

static void nesting_has_a_limit(void **state) {
    (void)state;
    tg_module *model = tg_function_layer(tg_neg);
    for (int depth = 0; depth < TG_MAX_MODULE_DEPTH; depth++) model = tg_sequential(&model, 1);
    ASSERT_VALUES(tg_forward(model, tg_scalar(2, TG_F32)), 0, -2);
    assert_null(tg_sequential(&model, 1));
    assert_raised(TG_ERROR_ARGUMENT, "at most 256 deep");
}

static void layers_compute_their_formulas(void **state) {
    (void)state;
    tg_layer_options ones = tg_layer_defaults();
    ones.weight_initializer = TG_INIT_ONES;
    ones.bias = false;
    tg_module *model =
        TG_SEQUENTIAL(tg_conv2d_layer(1, 1, TG_SHAPE(1, 2), NULL, &ones), tg_max_pool2d_layer(NULL),
                      tg_flatten_layer(1), tg_linear_layer(1, 2, NULL), tg_bias_layer(2, NULL),
                      tg_function_layer(tg_relu));
    assert_listing(tg_module_parameters(model, NULL),
                   "0.weight[1, 1, 1, 2] 3.weight[2, 1] 3.bias[2] 4.bias[2]");
    tg_assign(tg_module_tensor(model, "3.weight"), FLOATS(TG_SHAPE(2, 1), 2, -1));
    tg_fill(tg_module_tensor(model, "3.bias"), 1);
    tg_assign_add(tg_module_tensor(model, "4.bias"), tg_scalar(0.5, TG_F32));
    ASSERT_VALUES(tg_forward(model, FLOATS(TG_SHAPE(1, 1, 2, 3), 1, 2, 3, 4, 5, 6)), 0, 23.5, 0);
    tg_module_free(model);
}

static void initializers_have_their_deviations(void **state) {
    (void)state;
    const double in = 50 * 9, out = 200 * 9;
    const struct {
        tg_initializer initializer;
        bool uniform;
        double deviation;
    } rows[] = {
        {TG_INIT_DEFAULT, true, 1 / sqrt(3 * in)},
        {TG_INIT_UNIFORM, true, 2 / sqrt(3)},
        {TG_INIT_NORMAL, false, 2},
        {TG_INIT_XAVIER_UNIFORM, true, 2 * sqrt(2 / (in + out))},
        {TG_INIT_XAVIER_NORMAL, false, 2 * sqrt(2 / (in + out))},
        {TG_INIT_KAIMING_UNIFORM, true, 2 * sqrt(2 / in)},
        {TG_INIT_KAIMING_NORMAL, false, 2 * sqrt(2 / in)},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_tensor *value =
            tg_initial_value(NULL, TG_SHAPE(200, 50, 3, 3), rows[i].initializer, 2, TG_F32);
        assert_close(sqrt(tg_item(tg_mean(tg_square(value)))) / rows[i].deviation, 1, 0.01);
        assert_int_equal(tg_item(tg_max(tg_abs(value))) < 1.74 * rows[i].deviation,
                         rows[i].uniform);
    }
    tg_initial_value(NULL, TG_SHAPE(5), TG_INIT_XAVIER_NORMAL, 1, TG_F32);
    assert_raised(TG_ERROR_SHAPE, "rank 2");
}

static void a_layer_with_its_own_seed_ignores_the_shared_generator(void **state) {
    (void)state;
    tg_layer_options options = tg_layer_defaults();
    options.own_seed = true;
    options.seed = 7;
    tg_seed(1);
    tg_module *a = tg_linear_layer(1, 1, &options);
    assert_int_equal(tg_generator_get_state(NULL).calls, 0);
    tg_seed(2);
    tg_module *b = tg_linear_layer(1, 1, &options);
    double weight = tg_item(tg_module_tensor(a, "weight"));
    assert_true(weight == tg_item(tg_module_tensor(b, "weight")));
    assert_true(weight != tg_item(tg_module_tensor(a, "bias")));
    tg_module_free(a);
    tg_module_free(b);
}

static void a_module_loads_what_another_saved(void **state) {
    (void)state;
    tg_module *saved = tg_linear_layer(2, 1, NULL), *loaded = tg_linear_layer(2, 1, NULL);
    tg_module *wider = tg_linear_layer(3, 1, NULL);
    assert_int_equal(tg_module_save(saved, "weights"), TG_OK);
    assert_int_equal(tg_module_load(loaded, "weights"), TG_OK);
    tg_tensor *x = FLOATS(TG_SHAPE(1, 2), 3, 5);
    assert_true(tg_item(tg_forward(saved, x)) == tg_item(tg_forward(loaded, x)));
    tg_module_load(wider, "weights");
    assert_raised(TG_ERROR_SHAPE,
                  "weights: the tensor \"weight\" has the shape [1, 2], not [1, 3]");
    tg_module_free(saved);
    tg_module_free(loaded);
    tg_module_free(wider);
}

static tg_model *for_digits(const char *preset) {
    json_t *config = json_loads(tg_preset_config(preset), 0, NULL);
    assert_true(tg_preset_needs_sizes(preset));
    json_object_update_new(config,
                           json_pack("{s[iii] si}", "input_shape", 1, 28, 28, "num_classes", 10));
    char *text = json_dumps(config, 0);
    tg_model *model = tg_model_from_config(text, NULL, NULL);
    free(text);
    json_decref(config);
    return model;
}

static void presets_have_their_shapes(void **state) {
    (void)state;
    tg_model *model = for_digits("mlp");
    assert_listing(tg_module_parameters(tg_model_module(model), NULL),
                   "fc1.weight[128, 784] fc1.bias[128] fc2.weight[10, 128] fc2.bias[10]");
    tg_model_free(model);
    model = for_digits("cnn");
    assert_listing(tg_module_parameters(tg_model_module(model), NULL),
                   "conv1.weight[32, 1, 3, 3] conv1.bias[32] conv2.weight[64, 32, 3, 3] "
                   "conv2.bias[64] fc1.weight[128, 3136] fc1.bias[128] fc2.weight[10, 128] "
                   "fc2.bias[10]");
    tg_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(an_input_may_be_absent),
        SCOPED_TEST(the_mode_reaches_inner_modules),
        SCOPED_TEST(collects_each_parameter_once_under_its_dotted_name),
        SCOPED_TEST(a_tensor_becomes_a_parameter_only_once),
        SCOPED_TEST(a_failed_layer_fails_the_model_with_its_own_message),
        SCOPED_TEST(nesting_has_a_limit),
        SCOPED_TEST(layers_compute_their_formulas),
        SCOPED_TEST(initializers_have_their_deviations),
        SCOPED_TEST(a_layer_with_its_own_seed_ignores_the_shared_generator),
        SCOPED_TEST(a_module_loads_what_another_saved),
        SCOPED_TEST(presets_have_their_shapes),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
