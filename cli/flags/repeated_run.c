/* run.json has every option with its default filled in. Some of them could not be typed together,
 * and some only follow from others, so those are taken out. */
#include "cli/flags/repeated_run.h"

#include <string.h>

#include "io/json.h"
#include "io/support.h"
#include "train/run/folder.h"
#include "train/run/saved_model.h"

bool tg_describes_run(const json_t *file) {
    return json_object_get(file, "format_version") &&
           json_is_object(json_object_get(file, "options"));
}

static double number_at(const json_t *options, const char *key) {
    return json_number_value(json_object_get(options, key));
}

static void drop_settings_of_job(json_t *options) {
    static const char *const keys[] = {"out",           "time_limit",     "cpus",  "gpus",
                                       "memory",        "gpu_memory",     "sched", "placement",
                                       "planned_moves", "free_placement", "trace", "trace_steps"};
    for (size_t i = 0; i < TG_LENGTH(keys); i++) json_object_del(options, keys[i]);
}

static void drop_if(json_t *options, const char *key, bool condition) {
    if (condition) json_object_del(options, key);
}

static void drop_implied(json_t *options) {
    const char *optimizer = json_string_value(json_object_get(options, "optimizer"));
    bool is_sgd = optimizer && strcmp(optimizer, tg_optimizer_names[TG_SGD]) == 0;
    drop_if(options, "beta1", is_sgd);
    drop_if(options, "beta2", is_sgd);
    drop_if(options, "micro_batch", number_at(options, "micro_batch") == 0);
    drop_if(options, "split", number_at(options, "split") == 0);
    drop_if(options, "steps", number_at(options, "epochs") > 0);
    drop_if(options, "lora_alpha", number_at(options, "lora_alpha") == number_at(options, "lora"));
    /* The two are the same if the data's folder has a held-out part, which is found again. */
    drop_if(options, "val",
            json_equal(json_object_get(options, "val"), json_object_get(options, "data")));
}

/* The share is kept, so that it follows another --steps. But in a run that was extended it no
 * longer gives the warm-up's steps. */
static void choose_form_of_warmup(json_t *options) {
    double share = number_at(options, "warmup_share");
    int64_t steps = json_integer_value(json_object_get(options, "steps"));
    if (share > 0 &&
        tg_share_of_steps(share, steps) == json_integer_value(json_object_get(options, "warmup")))
        json_object_set_new(options, "warmup", json_sprintf("%.15g%%", 100 * share));
    json_object_del(options, "warmup_share");
}

/* tg_saved_path_at leaves each path in the settings as it leads from the current folder. */
static void resolve_paths(json_t *run) {
    static const char *const keys[] = {"model", "data", "val", "tokenizer", "base"};
    for (size_t k = 0; k < TG_LENGTH(keys); k++)
        for (size_t index = 0; tg_saved_path_at(run, keys[k], index);) index++;
}

json_t *tg_flags_to_repeat(json_t *run) {
    if (tg_check_version(run, "format_version", TG_RUN_VERSION) != TG_OK) return NULL;
    json_t *options = json_object_get(run, "options");
    const json_t *changes = json_object_get(run, "changes");
    bool was_retuned = false;
    for (size_t i = 0; i < json_array_size(changes); i++)
        was_retuned |= json_object_size(json_object_get(json_array_get(changes, i), "options")) > 0;
    if (was_retuned)
        fputs("warning: the run in --config changed its flags on the way; these are its last\n",
              stderr);
    choose_form_of_warmup(options);
    drop_settings_of_job(options);
    drop_implied(options);
    resolve_paths(run);
    return json_incref(options);
}
