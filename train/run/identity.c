/* Describing a run as JSON, and comparing two such descriptions. */
#include "train/run/identity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "io/json.h"
#include "io/support.h"
#include "train/data/checksum.h"

static json_t *describe_texts(const char *const *texts) {
    json_t *list = *texts ? json_array() : json_null();
    for (; *texts; texts++) json_array_append_new(list, tg_json_text(*texts));
    return list;
}

static json_t *describe_sources(const tg_data_options *data) {
    return data->sources[1] ? describe_texts(data->sources) : tg_json_text(data->sources[0]);
}

static json_t *describe_mix(const tg_mix *mix) {
    json_t *list = mix->count > 0 ? json_array() : json_null();
    for (int i = 0; i < mix->count; i++) json_array_append_new(list, json_real(mix->weights[i]));
    return list;
}

/* The first choice is the default. It is null, so that it equals the absent key of an older run. */
static json_t *describe_choice(const char *const *names, int choice) {
    return tg_json_text(choice > 0 ? names[choice] : NULL);
}

static json_t *describe_options(const tg_training *training) {
    const tg_training_options *options = &training->options;
    const tg_data_options *data = &options->data;
    bool has_split = !options->validation && data->held_out == 0 && training->validation.count > 0;
    const tg_lora_options *lora = tg_model_lora(training->model.handle);
    tg_shape traced = TG_SHAPE(options->traced_steps.first, options->traced_steps.last);
    const struct {
        const char *flag;
        json_t *value;
    } settings[] = {
        {"model", tg_json_text(options->model)},
        {"data", describe_sources(data)},
        {"val", has_split ? describe_sources(data) : tg_json_text(options->validation)},
        {"mix", describe_mix(&data->mix)},
        {"hold_out", data->held_out > 0 ? json_real(data->held_out) : json_null()},
        {"field", tg_json_text(data->rendering.field)},
        {"train_on", describe_choice(tg_trained_part_names, (int)data->rendering.train_on)},
        {"too_long", describe_choice(tg_long_example_names, (int)data->too_long)},
        {"out", tg_json_text(training->folder)},
        {"steps", json_integer(options->schedule.steps)},
        {"epochs", options->epochs ? json_integer(options->epochs) : json_null()},
        {"batch", json_integer(options->batch)},
        {"seq", options->seq ? json_integer(options->seq) : json_null()},
        {"micro_batch", json_integer(options->runtime.micro_batch)},
        {"tokenizer", tg_json_text(options->changes.tokenizer)},
        {"dropout",
         options->changes.dropout < 0 ? json_null() : json_real(options->changes.dropout)},
        {"grow_embedding", json_boolean(options->changes.grows_embedding)},
        {"base", tg_json_text(options->changes.base)},
        {"lora", lora ? json_integer(lora->rank) : json_null()},
        {"lora_alpha", lora ? json_real(lora->alpha) : json_null()},
        {"lora_dropout", lora ? json_real(lora->dropout) : json_null()},
        {"lora_targets", tg_json_text(lora ? lora->targets : NULL)},
        {"freeze", describe_texts(options->changes.frozen)},
        {"seed", json_integer(options->seed)},
        {"shuffle", json_boolean(options->shuffle)},
        {"eval_every", json_integer(options->evaluate_every)},
        {"checkpoint_every",
         options->checkpoint_every < 0 ? json_null() : json_integer(options->checkpoint_every)},
        {"keep", json_integer(options->keep)},
        {"time_limit", json_integer(options->time_limit)},
        {"optimizer", json_string(tg_optimizer_names[options->optimizer.kind])},
        {"lr", json_real(options->optimizer.lr)},
        {"beta1", json_real(options->optimizer.beta1)},
        {"beta2", json_real(options->optimizer.beta2)},
        {"momentum", json_real(options->optimizer.momentum)},
        {"nesterov", json_boolean(options->optimizer.nesterov)},
        {"weight_decay", json_real(options->optimizer.weight_decay)},
        {"clip", json_real(options->optimizer.clip)},
        {"schedule", json_string(tg_schedule_names[options->schedule.kind])},
        {"warmup", json_integer(options->schedule.warmup)},
        {"warmup_share",
         options->warmup_share > 0 ? json_real(options->warmup_share) : json_null()},
        {"min_lr", json_real(options->schedule.min_lr)},
        {"dtype", json_string(tg_dtype_name(options->changes.dtype))},
        {"tf32", json_boolean(options->runtime.tf32)},
        {"cpus", json_integer(tg_count(TG_COUNT_CPU_WORKERS))},
        {"gpus", json_integer(tg_count(TG_COUNT_GPU_WORKERS))},
        {"memory", json_integer(options->runtime.memory)},
        {"gpu_memory", json_integer(options->runtime.gpu_memory)},
        {"sched", tg_json_text(tg_info(TG_INFO_SCHEDULER))},
        {"free_placement", json_boolean(options->runtime.free_placement)},
        {"planned_moves", json_boolean(options->runtime.planned_moves)},
        {"placement", tg_json_text(options->runtime.placement)},
        {"split", json_integer(options->runtime.split)},
        {"fusion", json_boolean(options->runtime.fusion)},
        {"trace", tg_json_text(options->trace)},
        {"trace_steps", options->trace ? tg_json_from_shape(traced) : json_null()},
    };
    json_t *object = json_object();
    int failed = 0;
    for (size_t i = 0; i < TG_LENGTH(settings); i++)
        failed |= json_object_set_new(object, settings[i].flag, settings[i].value);
    if (!failed) return object;
    json_decref(object);
    return NULL;
}

/* A fingerprint reads at most BLOCKS evenly spaced blocks of BLOCK values, so that a run on large
 * data starts at once. */
enum { BLOCKS = 512, BLOCK = 4096 };

typedef struct {
    int64_t first, past;
} stretch;

static stretch block_of(int64_t count, int64_t block) {
    int64_t first = count <= BLOCKS * BLOCK ? block * BLOCK
                    : block == BLOCKS - 1   ? count - BLOCK
                                            : count / BLOCKS * block;
    return (stretch){first, first + BLOCK < count ? first + BLOCK : count};
}

static uLong sum_array(uLong sum, const tg_array *array) {
    int64_t bytes = (int64_t)(array->count * tg_dtype_size(array->dtype));
    for (int64_t block = 0; block < BLOCKS && block * BLOCK < bytes; block++) {
        stretch some = block_of(bytes, block);
        sum =
            crc32_z(sum, (const Bytef *)array->data + some.first, (size_t)(some.past - some.first));
    }
    return sum;
}

/* Tokens are summed as int32 values, not as stored, so that a text and its token file count as the
 * same data. */
static uLong sum_tokens(const tg_tokens *tokens) {
    uLong sum = 0;
    const tg_token_shard *shard = tokens->shards;
    for (int64_t block = 0; block < BLOCKS; block++) {
        int32_t ids[BLOCK];
        size_t count = 0;
        for (stretch some = block_of(tokens->count, block); some.first < some.past; some.first++) {
            while (some.first >= shard->first + shard->count) shard++;
            while (some.first < shard->first) shard--;
            size_t offset = (size_t)(some.first - shard->first) * shard->stored.element_size;
            ids[count++] = (int32_t)tg_stored_integer(&shard->stored, shard->data + offset);
        }
        sum = crc32_z(sum, (const Bytef *)ids, count * sizeof *ids);
    }
    return sum;
}

json_t *tg_fingerprint_data(const tg_dataset *data) {
    if (data->synthetic) return json_string("synthetic");
    if (data->seq > 0) {
        uLong sum = sum_tokens(&data->tokens);
        for (int i = 1; i < data->source_count; i++)
            sum = crc32_z(sum, (const Bytef *)&data->sources[i].first_token, sizeof(int64_t));
        return json_sprintf("%" PRId64 " tokens, checksum %08lx", data->tokens.count, sum);
    }
    return json_sprintf("%" PRId64 " samples, checksum %08lx", data->count,
                        sum_array(sum_array(0, &data->samples), &data->labels));
}

/* Reads only the middle element of each tensor. Training changes nearly every element, so that is
 * enough to tell two models apart. */
static json_t *fingerprint_weights(const tg_training *training) {
    const tg_opened_model *model = &training->model;
    if (!model->has_saved_weights) return json_string("fresh weights");
    if (!tg_training_reads_weights(training)) return json_string("the run's own weights");
    tg_dict *weights = tg_module_parameters(tg_model_module(model->handle), NULL);
    uLong sum = 0;
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        tg_tensor *weight = tg_dict_tensor(weights, i);
        tg_shape middle = tg_shape_of(weight);
        for (int d = 0; d < middle.rank; d++) middle.dims[d] /= 2;
        double element = tg_at(weight, middle);
        sum = crc32_z(sum, (const Bytef *)&element, sizeof element);
    }
    tg_dict_free(weights);
    return json_sprintf("saved weights, checksum %08lx", sum);
}

json_t *tg_describe_run(const tg_training *training) {
    json_t *run = json_pack("{so sO s{so so so}}", "options", describe_options(training), "config",
                            training->model.config, "fingerprints", "data",
                            tg_fingerprint_data(&training->data), "all_data",
                            tg_data_checksum_describe(training->data.checksum), "model",
                            fingerprint_weights(training));
    if (!run) tg_raise(TG_ERROR_MEMORY, "no memory to describe the run");
    json_object_set_new(json_object_get(run, "fingerprints"), "val",
                        training->validation.count > 0 ? tg_fingerprint_data(&training->validation)
                                                       : json_null());
    json_object_set_new(json_object_get(run, "fingerprints"), "model_checkpoint",
                        training->model.is_from_checkpoint ? json_integer(training->model.step)
                                                           : json_null());
    const tg_model *based = tg_relies_on_base(&training->model) ? training->model.handle : NULL;
    json_object_set_new(json_object_get(run, "fingerprints"), "base",
                        tg_json_text(tg_model_base_checksum(based)));
    json_object_set_new(run, "base", tg_json_text(tg_model_base(based)));
    json_object_set_new(run, "model_dtype",
                        json_string(tg_dtype_name(training->model.first_dtype)));
    char *directory = getcwd(NULL, 0);
    json_object_set_new(run, "directory", tg_json_text(directory));
    free(directory);
    return run;
}

typedef struct {
    const char *key, *name;
} option;

/* The options that must never change within a run. Those in neither this table nor the next change
 * only where a run is made, how long it is, or its result by rounding. */
static const option defining_options[] = {
    {"batch", "--batch"},
    {"seq", "--seq"},
    {"seed", "--seed"},
    {"shuffle", "shuffling (--no-shuffle)"},
    {"optimizer", "--optimizer"},
    {"beta1", "--beta1"},
    {"beta2", "--beta2"},
    {"momentum", "--momentum"},
    {"nesterov", "--nesterov"},
    {"weight_decay", "--weight-decay"},
    {"dtype", "--dtype"},
    {"mix", "--mix"},
    {"hold_out", "--hold-out"},
    {"train_on", "--train-on"},
    {"too_long", "--too-long"},
    {"freeze", "--freeze"},
    {"lora", "--lora"},
    {"lora_alpha", "--lora-alpha"},
    {"lora_dropout", "--lora-dropout"},
    {"lora_targets", "--lora-targets"},
};

/* These may change within a run, after a divergence or on request. */
static const option tuning_options[] = {
    {"lr", "--lr"},         {"clip", "--clip"},     {"schedule", "--schedule"},
    {"warmup", "--warmup"}, {"min_lr", "--min-lr"},
};

/* A value as text, with numbers to the 15 digits that run.json holds, so that a value compares
 * equal to its saved copy. The caller frees it. */
static char *show(const json_t *value) {
    if (json_is_string(value)) return tg_text("%s", json_string_value(value));
    if (json_is_number(value) && !json_is_integer(value))
        return tg_text("%.15g", json_number_value(value));
    if (json_is_boolean(value)) return tg_text("%s", json_is_true(value) ? "on" : "off");
    if (!value || json_is_null(value)) return tg_text("%s", "absent");
    return json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_REAL_PRECISION(15));
}

typedef struct {
    const json_t *earlier, *now;
    char differences[768];
} comparison;

static void compare(comparison *self, const char *section, const char *key, const char *name) {
    char *old = show(json_object_get(json_object_get(self->earlier, section), key));
    char *new = show(json_object_get(json_object_get(self->now, section), key));
    size_t used = strlen(self->differences);
    if (!old || !new || strcmp(old, new) != 0)
        snprintf(self->differences + used, sizeof self->differences - used, "%s%s was %s, not %s",
                 used ? "; " : "", name, old ? old : "?", new ? new : "?");
    free(old);
    free(new);
}

/* Release 1.0.0 kept a padding token that --tokenizer had made an ordinary one. Its runs go on
 * without it. */
static bool has_dropped_old_padding(const comparison *self) {
    return !json_object_get(json_object_get(self->earlier, "fingerprints"), "all_data") &&
           json_is_string(
               json_object_get(json_object_get(self->earlier, "options"), "tokenizer")) &&
           json_is_null(json_object_get(json_object_get(self->now, "config"), "pad_token_id"));
}

/* A saved config has all its defaults filled in. So a key that only one config has is one that the
 * other's release did not know, and it is not compared. */
static void compare_configs(comparison *self) {
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(self->now, "config"), key, value) {
        if (!json_object_get(json_object_get(self->earlier, "config"), key)) continue;
        /* These two follow the tokenizer, which the data's checksum covers. */
        if (strcmp(key, "bos_token_id") == 0 || strcmp(key, "eos_token_id") == 0) continue;
        if (strcmp(key, "pad_token_id") == 0 && has_dropped_old_padding(self)) continue;
        char name[96];
        snprintf(name, sizeof name, strstr(key, "drop") ? "--dropout (%s)" : "--model (%s)", key);
        compare(self, "config", key, name);
    }
}

static void compare_tuning(comparison *self) {
    for (size_t i = 0; i < TG_LENGTH(tuning_options); i++)
        compare(self, "options", tuning_options[i].key, tuning_options[i].name);
}

tg_differences tg_list_retuning(const json_t *earlier, const json_t *now) {
    comparison found = {earlier, now, ""};
    compare_tuning(&found);
    tg_differences list;
    snprintf(list.text, sizeof list.text, "%s", found.differences);
    return list;
}

json_t *tg_describe_retuning(const json_t *earlier, const json_t *now) {
    json_t *changes = json_object();
    for (size_t i = 0; i < TG_LENGTH(tuning_options); i++) {
        const char *key = tuning_options[i].key;
        comparison found = {earlier, now, ""};
        compare(&found, "options", key, key);
        if (*found.differences)
            json_object_set_new(changes, key,
                                json_pack("{sO? sO?}", "from",
                                          json_object_get(json_object_get(earlier, "options"), key),
                                          "to",
                                          json_object_get(json_object_get(now, "options"), key)));
    }
    return changes;
}

/* Release 1.0.0 recorded no fingerprint of the validation data, so for its runs the paths are
 * compared. */
bool tg_has_same_validation(const json_t *earlier, const json_t *now) {
    comparison found = {earlier, now, ""};
    bool has_checksum = json_object_get(json_object_get(earlier, "fingerprints"), "val");
    compare(&found, has_checksum ? "fingerprints" : "options", "val", "--val");
    return !*found.differences;
}

static comparison compare_defining(const json_t *earlier, const json_t *now) {
    comparison found = {earlier, now, ""};
    for (size_t i = 0; i < TG_LENGTH(defining_options); i++)
        compare(&found, "options", defining_options[i].key, defining_options[i].name);
    return found;
}

static tg_status refuse_other_run(const char *holder, const comparison *found) {
    return tg_raise(TG_ERROR_ARGUMENT,
                    "%s holds a different run: %s. Give that run's flags, or another --out", holder,
                    found->differences);
}

tg_status tg_check_flags_of_run(const tg_training *training, const json_t *earlier) {
    json_t *now = json_pack("{so sO}", "options", describe_options(training), "config",
                            training->model.config);
    if (!now) return tg_raise(TG_ERROR_MEMORY, "no memory to describe the run");
    comparison found = compare_defining(earlier, now);
    compare_configs(&found);
    json_decref(now);
    return *found.differences ? refuse_other_run(training->folder, &found) : TG_OK;
}

static comparison compare_runs(const json_t *earlier, const json_t *now) {
    comparison found = compare_defining(earlier, now);
    bool has_same_tokenizer =
        json_equal(json_object_get(json_object_get(earlier, "options"), "tokenizer"),
                   json_object_get(json_object_get(now, "options"), "tokenizer"));
    compare(&found, "fingerprints", "data",
            has_same_tokenizer ? "--data" : "--data with its --tokenizer");
    compare(&found, "fingerprints", "model", "--model");
    if (!*found.differences)
        compare(&found, "fingerprints", "base", "the checksum of the frozen weights");
    compare_configs(&found);
    return found;
}

tg_status tg_check_same_run(const char *holder, const json_t *earlier, const json_t *now,
                            bool may_retune) {
    comparison found = compare_runs(earlier, now);
    bool is_other_run = *found.differences;
    if (!may_retune) compare_tuning(&found);
    if (!*found.differences) return TG_OK;
    if (!is_other_run)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "%s holds a different run: %s. Give that run's flags, another --out, or "
                        "--resume-from last to go on with the new ones",
                        holder, found.differences);
    return refuse_other_run(holder, &found);
}

/* Rank 0's copy of `own`, on every rank. The caller frees it; NULL on an error. */
static json_t *from_first_rank(const json_t *own) {
    size_t size = json_dumpb(own, NULL, 0, JSON_COMPACT);
    char *text = tg_broadcast_to_ranks(&size, sizeof size) == TG_OK ? tg_zeroed(size, 1) : NULL;
    if (text) json_dumpb(own, text, size, JSON_COMPACT);
    json_t *first =
        text && tg_broadcast_to_ranks(text, size) == TG_OK ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    if (!first) tg_raise(TG_ERROR_MEMORY, "no memory to describe the run");
    return first;
}

tg_status tg_check_same_on_all_ranks(const json_t *own) {
    json_t *first = from_first_rank(own);
    comparison found = compare_runs(first, own);
    compare_tuning(&found);
    if (!*found.differences) compare(&found, "fingerprints", "all_data", "the sum of --data");
    compare(&found, "options", "steps", "--steps");
    compare(&found, "options", "eval_every", "--eval-every");
    compare(&found, "options", "checkpoint_every", "--checkpoint-every");
    compare(&found, "options", "trace_steps", "--trace with its --trace-steps");
    json_decref(first);
    if (*found.differences)
        tg_raise(TG_ERROR_ARGUMENT, "its run differs from that of rank 0, where %s",
                 found.differences);
    return tg_share_status(tg_error());
}
