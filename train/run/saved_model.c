/* Loading a model from a run or a checkpoint. The run may still be training, so a checkpoint can
 * disappear at any moment, and the search then starts again. */
#include "train/run/saved_model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/support.h"
#include "nn/checkpoint/folder.h"
#include "nn/checkpoint/reader.h"
#include "train/run/checkpoint_model.h"
#include "train/run/folder.h"

/* A run.json alone does not make a run, since a model's folder may hold some other program's. */
static bool is_run(const char *path) {
    return tg_folder_has(path, "run.json") &&
           (tg_folder_has(path, "checkpoints") || tg_folder_has(path, "model") ||
            !tg_folder_has(path, "config.json"));
}

json_t *tg_saved_settings(const char *path) {
    tg_scope scope = tg_scope_begin();
    json_t *settings = NULL;
    if (tg_is_checkpoint(path))
        settings = tg_read_checkpoint_note(path);
    else if (is_run(path))
        tg_run_folder_read(path, &settings);
    tg_scope_end(scope);
    return settings;
}

const char *tg_saved_path_at(json_t *settings, const char *key, size_t index) {
    json_t *value = json_object_get(json_object_get(settings, "options"), key);
    if (json_is_array(value) || index > 0) value = json_array_get(value, index);
    const char *path = json_string_value(value);
    const char *start = json_string_value(json_object_get(settings, "directory"));
    if (!path || !start || *path == '/' || tg_is_preset(path) || strcmp(path, "bytes") == 0 ||
        strcmp(path, "synthetic") == 0 || strcmp(path, "fashion-mnist") == 0)
        return path;
    char *here = getcwd(NULL, 0), *whole = tg_text("%s/%s", start, path);
    char *megatron_index = tg_text("%s.idx", path);
    if (whole && megatron_index && !(here && strcmp(here, start) == 0) &&
        (tg_folder_has(start, path) || tg_folder_has(start, megatron_index)))
        json_string_set(value, whole);
    free(megatron_index);
    free(whole);
    free(here);
    return json_string_value(value);
}

const char *tg_saved_path(json_t *settings, const char *key) {
    return tg_saved_path_at(settings, key, 0);
}

typedef struct {
    const char *path;
    char *checkpoints;
    int64_t wanted;
    const tg_model_changes *changes;
    tg_opened_model *model;
    char *damage; /* of the newest checkpoint that was passed over */
} search;

/* The result of trying to load. DECIDED is success or a final error. After DAMAGED an older
 * checkpoint is tried, and after REMOVED the folder is listed again. */
typedef enum { DECIDED, DAMAGED, REMOVED } attempt;

static attempt try_checkpoint(search *self, int64_t step, bool may_pass_over) {
    char *path = tg_checkpoint_path(self->checkpoints, step);
    if (!path) return DECIDED;
    tg_scope scope = tg_scope_begin();
    tg_open_checkpoint(path, *self->changes, self->model);
    int64_t result = tg_error() == TG_OK                              ? DECIDED
                     : !tg_file_exists(path)                          ? REMOVED
                     : tg_error() == TG_ERROR_FORMAT && may_pass_over ? DAMAGED
                                                                      : DECIDED;
    free(path);
    if (tg_error() != TG_OK) tg_agree_on_max(&result, 1);
    if (result == DECIDED) {
        tg_scope_pass(scope);
        return DECIDED;
    }
    tg_scope_end(scope);
    if (result == DAMAGED && !self->damage)
        self->damage =
            tg_text("the checkpoint of step %" PRId64 " is damaged: %s", step, tg_error_message());
    return (attempt)result;
}

typedef struct {
    int64_t is_finished, has_diverged, has_model;
    int64_t model_step; /* 0 if it is not known */
    int64_t step;       /* the step to load, or 0 for the newest that is not damaged */
} run_state;

/* A run that is training changes, so the ranks all go by what rank 0 sees. */
static run_state look_at_run(const search *self, const tg_checkpoint_list *list) {
    run_state state = {0};
    json_t *run = NULL;
    if (tg_this_rank() == 0 && tg_run_folder_read(self->path, &run) == TG_OK) {
        state = (run_state){.is_finished = json_is_true(json_object_get(run, "finished")),
                            .has_diverged = json_object_get(run, "diverged_at") != NULL,
                            .has_model = tg_run_result(self->path) != NULL,
                            .model_step = tg_run_model_step(run),
                            .step = self->wanted == TG_LAST_STEP ? 0 : self->wanted};
        int64_t last = list->count > 0 ? list->steps[0] : 0;
        if (state.is_finished) last = state.model_step;
        if (self->wanted == TG_BEST_STEP) state.step = tg_run_best_step(self->path, run, last);
    }
    json_decref(run);
    if (tg_share_status(tg_error()) == TG_OK) tg_broadcast_to_ranks(&state, sizeof state);
    return state;
}

/* An adapter's folder has no config of its own, so the flags with which the run changed its base's
 * are applied again. */
static void load_result(const search *self, int64_t step) {
    json_t *run = tg_saved_settings(self->path);
    const json_t *options = json_object_get(run, "options");
    const char *result = tg_run_result(self->path);
    char *folder = tg_text("%s/%s", self->path, result ? result : "model");
    tg_model_changes changes = *self->changes;
    if (result && strcmp(result, "adapter") == 0) {
        const json_t *dropout = json_object_get(options, "dropout");
        const char *tokenizer = json_string_value(json_object_get(options, "tokenizer"));
        if (changes.dropout < 0 && json_is_number(dropout))
            changes.dropout = json_number_value(dropout);
        if (!changes.tokenizer && tokenizer)
            changes.tokenizer = strcmp(tokenizer, "bytes") == 0 ? tokenizer : folder;
    } else if (json_is_string(json_object_get(run, "base"))) {
        changes.base = NULL;
    }
    if (folder && tg_open_model_files(folder, &changes, self->model) == TG_OK) {
        self->model->step = step;
        self->model->first_dtype = tg_first_dtype_of_run(run);
    }
    free(folder);
    json_decref(run);
}

static attempt try_newest(search *self, const tg_checkpoint_list *list, const run_state *run) {
    for (size_t i = 0; i < list->count; i++) {
        attempt result =
            try_checkpoint(self, list->steps[i], i + 1 < list->count || run->has_model);
        if (result != DAMAGED) return result;
    }
    if (run->has_model)
        load_result(self, run->model_step);
    else if (run->has_diverged)
        tg_raise(TG_ERROR_IO,
                 "the run in %s diverged, and has saved no weights that it can go on from; any in "
                 "%s/step-N.diverged can be named as --model",
                 self->path, self->checkpoints);
    else
        tg_raise(TG_ERROR_IO, "the run in %s has saved no weights yet", self->path);
    return DECIDED;
}

static attempt try_run(search *self) {
    tg_checkpoint_list list;
    tg_list_checkpoints_for_all(self->checkpoints, &list);
    run_state run = tg_error() == TG_OK ? look_at_run(self, &list) : (run_state){0};
    attempt result = DECIDED;
    if (tg_error() != TG_OK)
        result = DECIDED;
    else if (run.has_model && run.is_finished && (run.step == 0 || run.step == run.model_step))
        load_result(self, run.model_step);
    else if (run.step == 0)
        result = try_newest(self, &list, &run);
    else if (tg_lists_step(&list, run.step))
        result = try_checkpoint(self, run.step, false);
    else
        tg_raise_no_such_step(self->path, run.step, self->wanted == TG_BEST_STEP, &list);
    free(list.steps);
    return result;
}

/* The job that trains may remove a checkpoint between the listing and the opening. */
static void load_run(search *self) {
    enum { MOST_ATTEMPTS = 100 };
    for (int i = 0; i < MOST_ATTEMPTS; i++)
        if (try_run(self) == DECIDED) return;
    tg_raise(TG_ERROR_IO, "the run in %s removes its checkpoints faster than they can be opened",
             self->path);
}

tg_status tg_saved_model_load(const char *path, int64_t step, const tg_model_changes *changes,
                              tg_opened_model *model) {
    *model = (tg_opened_model){0};
    tg_scope scope = tg_scope_begin();
    if (is_run(path)) {
        search run = {path, tg_text("%s/checkpoints", path), step, changes, model, NULL};
        if (run.checkpoints) load_run(&run);
        if (tg_error() == TG_OK)
            model->passed_over = run.damage;
        else
            free(run.damage);
        free(run.checkpoints);
    } else if (step != 0) {
        tg_raise(TG_ERROR_ARGUMENT, "--step picks among a run's checkpoints, and %s is no run",
                 path);
    } else if (tg_is_checkpoint(path)) {
        tg_open_checkpoint(path, *changes, model);
    } else if (tg_folder_has(path, "../run.json") && tg_has_checkpoints(path)) {
        tg_raise(TG_ERROR_ARGUMENT, "%s holds checkpoints; name one of them, or their run", path);
    } else {
        tg_open_model_files(path, changes, model);
    }
    return tg_scope_pass(scope);
}
