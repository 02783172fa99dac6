/* An input is a config.json. Its model is built and a loss is recorded, but nothing is computed.
 * The completed config, which is what a run saves, must give the same model again. */
#include "nn/models/model.h"
#include "runtime/graph/thread.h"
#include "tests/fuzz/target.h"

enum { MOST_LAYERS_FOLLOWED = 16 };

static tg_model *load(tg_bytes config) {
    /* The library computes a graph once it has recorded enough nodes. Without this reset, the nodes
     * of many inputs would add up to that count. */
    tg_this_thread()->nodes_since_realize = 0;
    put_file("config.json", config);
    return tg_model_load("config.json", NULL);
}

static void record_loss(const tg_model *model) {
    tg_shape samples = TG_SHAPE(1, 1), labels = model->language ? samples : TG_SHAPE(1);
    for (int axis = 0; axis < model->sizes.sample.rank; axis++) {
        samples.dims[axis + 1] = model->sizes.sample.dims[axis];
        samples.rank = axis + 2;
    }
    tg_model_loss(model, tg_zeros(samples, model->language ? TG_I32 : TG_F32),
                  tg_zeros(labels, TG_I32));
}

static void check_completed(const tg_model *model) {
    char *saved = json_dumps(model->config, 0);
    tg_model *again = load((tg_bytes){(unsigned char *)saved, strlen(saved)});
    REQUIRE(again);
    REQUIRE(json_equal(model->config, again->config));
    REQUIRE(tg_model_size(model, TG_MODEL_PARAMETERS) == tg_model_size(again, TG_MODEL_PARAMETERS));
    tg_model_free(again);
    free(saved);
}

static void run(tg_bytes input) {
    tg_model *model = load(input);
    if (!model) return;
    if (!model->language || model->language->layers <= MOST_LAYERS_FOLLOWED) {
        check_completed(model);
        record_loss(model);
    }
    tg_model_free(model);
}

#define LLAMA                                                                                      \
    "{`model_type`:`llama`,`vocab_size`:9,`hidden_size`:8,`num_hidden_layers`:1,"                  \
    "`num_attention_heads`:2,`intermediate_size`:5,"

static void start(void) {
    start_one_worker();
    add_text_seed("{`model_type`:`mlp`,`input_shape`:[6],`num_classes`:3,`hidden_sizes`:[4,5],"
                  "`tilegrad_config_version`:1}");
    add_text_seed("{`model_type`:`cnn`,`input_shape`:[1,4,4],`num_classes`:3,`channels`:[2],"
                  "`kernel_size`:3}");
    add_text_seed("{`model_type`:`gpt2`,`architectures`:[`GPT2Model`],`vocab_size`:256,"
                  "`n_positions`:4,`hidden_size`:6,`n_layer`:1,`n_head`:2,`n_inner`:null,"
                  "`activation_function`:`relu`,`attn_pdrop`:0.1,`layer_norm_epsilon`:1e-5,"
                  "`initializer_range`:0.02,`tie_word_embeddings`:false,`pruned_heads`:{}}");
    add_text_seed(LLAMA "`num_key_value_heads`:1,`head_dim`:4,`pad_token_id`:-1,`rope_theta`:50.0,"
                        "`rope_scaling`:{`rope_type`:`llama3`,`factor`:8.0,`low_freq_factor`:1.0,"
                        "`high_freq_factor`:4.0,`original_max_position_embeddings`:64}}");
    add_text_seed(LLAMA "`rope_parameters`:{`type`:`linear`,`factor`:2},`mlp_bias`:true,"
                        "`partial_rotary_factor`:1.0,`rms_norm_eps`:1e-6,`sliding_window`:null}");
}

const fuzz_target fuzz_config = {"config", start, run};
