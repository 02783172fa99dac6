/* Whole models, as Hugging Face's folders hold them: a config, weights, a tokenizer and adapters.
 *
 *     tg_lora_options lora = tg_lora_defaults(16);
 *     tg_model_options options = tg_model_defaults();
 *     options.lora = &lora;
 *     tg_model *model = tg_model_load("SmolLM2-135M", &options);
 *     tg_optimizer *optimizer = tg_adamw(tg_model_module(model), 2e-4);
 *     ... tg_optimizer_step(optimizer, tg_backward(tape, tg_model_loss(model, tokens, labels))) ...
 *     tg_model_save_adapter(model, "adapter");
 *
 * A model is a causal language model or a classifier. docs/models.md lists the families and their
 * keys. All ranks load and save together. A model is for one thread at a time. */
#ifndef TILEGRAD_MODEL_H
#define TILEGRAD_MODEL_H

#include <tilegrad/lora.h>
#include <tilegrad/tokenizer.h>

typedef struct tg_model tg_model;

/* A loader that is given a sink passes each weight to it and keeps none, so a model can be
 * converted while memory holds a single weight. `value` is f32, has the name and the shape that the
 * weight has in the module, and lasts until `take` returns. An adapter's weights come first. */
typedef struct {
    void (*take)(void *context, const char *name, tg_tensor *value);
    void *context;
} tg_weight_sink;

typedef struct {
    size_t size;
    /* Of the activations: f32 or bf16. Weights are f32, except that under bf16 a language model's
     * frozen matrices are bf16 too. With no GPU, so are those that its files store in bf16. */
    tg_dtype dtype;
    double dropout; /* for every dropout key of the config; negative keeps the config's own */
    const char *tokenizer; /* a folder, "bytes", or NULL for the model's own */
    /* Adds rows to the embedding and the head if the tokenizer has more tokens than the model.
     * Each starts as the mean of the saved rows. */
    bool grows_embedding;
    bool skips_tokenizer, skips_weights; /* leaves those files unread */
    const char *const *frozen;   /* NULL, or patterns for tg_module_freeze that end with NULL */
    const tg_lora_options *lora; /* NULL, or new adapters for the layers that are not frozen */
    const char *base;            /* an adapter's base, if it is not where the adapter says */
    const tg_weight_sink *sink;  /* NULL, or what gets the saved weights in the model's place */
} tg_model_options;

static inline tg_model_options tg_model_defaults(void) {
    tg_model_options options = {sizeof options, TG_F32, -1,   NULL, false, false,
                                false,          NULL,   NULL, NULL, NULL};
    return options;
}

/* `path` is a model's folder; a PEFT adapter's folder, which gives its base with that adapter,
 * ready to be trained further; or a config.json, which gives fresh weights from the shared
 * generator. NULL options are the defaults. The caller frees the result, which is NULL on an error.
 * Returns once the weights have been read. */
TG_API tg_model *tg_model_load(const char *path, const tg_model_options *options);

/* A model with fresh weights, from the text of a config. `folder` has its tokenizer, or is NULL. */
TG_API tg_model *tg_model_from_config(const char *json, const char *folder,
                                      const tg_model_options *options);

/* Ignores NULL. */
TG_API void tg_model_free(tg_model *model);

/* The built-in configs, such as "gpt2" and "llama-8b". The name is NULL past the last one, and the
 * config for an unknown name. */
TG_API const char *tg_preset_name(size_t index);
TG_API const char *tg_preset_config(const char *name);

/* Whether it is a classifier's, to which you must add "input_shape" and "num_classes". */
TG_API bool tg_preset_needs_sizes(const char *name);

/* What a model has. All of it belongs to the model. */

/* The parameters have the names that transformers gives them. */
TG_API tg_module *tg_model_module(const tg_model *model);

/* Its config as JSON, with every default filled in. */
TG_API const char *tg_model_config(tg_model *model);

/* NULL, with an error, if it has none. */
TG_API const tg_tokenizer *tg_model_tokenizer(tg_model *model);

/* Its adapter's options with nothing left to a default, or NULL if it has no adapter. */
TG_API const tg_lora_options *tg_model_lora(const tg_model *model);

#define TG_MAX_CLASSES (1 << 20)

typedef enum {
    TG_MODEL_PARAMETERS = 0, /* those of an adapter too */
    TG_MODEL_TRAINED_PARAMETERS = 1,
    TG_MODEL_VOCABULARY = 2, /* this and the context are 0 for a classifier */
    TG_MODEL_CONTEXT = 3,
    TG_MODEL_CLASSES = 4 /* 0 for a language model */
} tg_model_size_kind;
TG_API int64_t tg_model_size(const tg_model *model, tg_model_size_kind kind);

/* The shape of one sample of a classifier. */
TG_API tg_shape tg_model_sample_shape(const tg_model *model);

/* The type in which its folder stores most of the weights: f32, bf16 or f16. */
TG_API tg_dtype tg_model_stored_dtype(const tg_model *model);

/* The operations that training a language model takes for each token, in rows of `seq` tokens, as
 * MFU counts them. Those that frozen weights spare are left out. */
TG_API double tg_model_flops_per_token(const tg_model *model, int64_t seq);

/* The loss */

/* The mean cross-entropy, as an f32 scalar of the scope. A language model takes tokens [N, T], and
 * labels [N, T] with the token that follows each, or TG_IGNORED_LABEL. A classifier takes samples
 * [N, ...] and labels [N]. Does not wait. */
TG_API tg_tensor *tg_model_loss(const tg_model *model, tg_tensor *inputs, tg_tensor *labels);

typedef struct {
    size_t size;
    tg_reduction reduction;
    /* NULL, or where a classifier leaves its logits. A language model leaves none, since it never
     * holds all of them at once. */
    tg_tensor **logits;
    /* For a language model's rows that are packed with several examples. NULL, or i32 [N, T] with
     * the place in its row at which each token's example starts: examples of 3 and 2 tokens have 0,
     * 0, 0, 3, 3. Each token then has the loss that it would have with its example alone in a row:
     * attention stays within the example, its positions count from 0, and LongRoPE goes by its
     * length. One plan serves any values, and tg_attention_options says which are errors. */
    tg_tensor *first_keys;
} tg_model_loss_options;

static inline tg_model_loss_options tg_model_loss_defaults(void) {
    tg_model_loss_options options = {sizeof options, TG_REDUCE_MEAN, NULL, NULL};
    return options;
}

TG_API tg_tensor *tg_model_loss_with(const tg_model *model, tg_tensor *inputs, tg_tensor *labels,
                                     const tg_model_loss_options *options);

/* Saving. Each call waits for the weights, and makes the folder if need be. */

/* Passes every weight of a model to the sink, or raises an error. It may start over. */
typedef void (*tg_weight_source)(void *context, const tg_weight_sink *sink);

typedef struct {
    size_t size;
    tg_dtype dtype;     /* f32, bf16 or f16; a weight that is too large for f16 is an error */
    int64_t shard_size; /* a language model of more bytes is written in files of at most so many */
    /* NULL, or what gives the weights in the model's place, as a load with a sink does. */
    tg_weight_source source;
    void *context;
} tg_model_save_options;

static inline tg_model_save_options tg_model_save_defaults(void) {
    tg_model_save_options options = {sizeof options, TG_F32, (int64_t)5 << 30, NULL, NULL};
    return options;
}

/* Writes a folder for transformers: the config, the weights with any adapter merged into them, and
 * the tokenizer. Frozen weights that were rounded to bf16 are read again from the base, so they are
 * saved as they came. NULL options are the defaults. */
TG_API tg_status tg_model_save(tg_model *model, const char *folder,
                               const tg_model_save_options *options);

/* Writes a folder for PEFT: the adapter, the name and checksum of its base, and the tokenizer. */
TG_API tg_status tg_model_save_adapter(const tg_model *model, const char *folder);

/* Writes only the config and the tokenizer, as new files in a folder that exists. One rank calls
 * this alone. */
TG_API tg_status tg_model_save_config(const tg_model *model, const char *folder);

/* A model's base is the folder from which its weights were read. A program that saves only the
 * trained weights, as in a checkpoint, stores these two texts with them. Both are NULL if the
 * weights were not read from a folder, went to a sink, or have grown. */
TG_API const char *tg_model_base(const tg_model *model);
TG_API const char *tg_model_base_checksum(const tg_model *model);

/* Reads all of a language model's weights but its adapter's from the folder `base`. It is an error
 * if they do not have this checksum; the model's weights are then of no use. `sink` may be NULL. */
TG_API tg_status tg_model_read_base(tg_model *model, const char *base, const char *checksum,
                                    const tg_weight_sink *sink);

/* Gives `model` the module and the base of `other`, and frees `other`. Both must come from the same
 * config. So a program can first load a model without its weights, check its data and its memory,
 * and only then read them. */
TG_API tg_status tg_model_take_weights(tg_model *model, tg_model *other);

/* The folder with the config that tg_model_load finds at `path`: a run keeps it in model/, and
 * Hugging Face's cache in a snapshot. The caller frees the text; NULL on an error. */
TG_API char *tg_model_folder(const char *path);

#endif
