/* Rank 0 alone makes, locks and tidies a run's folder, and shares the outcome with the other
 * ranks. */
#include "train/run/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <tilegrad/rehearsal.h>
#include <time.h>
#include <unistd.h>

#include "io/json.h"
#include "io/paths.h"
#include "io/support.h"

#define DATE_FORMAT "%Y-%m-%dT%H:%M:%S%z"

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool tg_is_same_folder(const char *first, const char *second) {
    return !tg_is_preset(first) && tg_is_same_file(first, second);
}

/* Whether this file is our own standard output or error. With `> DIR/log.txt` the shell makes it
 * before the command starts, so it must not keep DIR from counting as empty. */
static bool is_own_log(DIR *folder, const char *name) {
    struct stat file, stream;
    if (fstatat(dirfd(folder), name, &file, 0) != 0) return false;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fstat(descriptor, &stream) == 0 && is_same_file(&file, &stream)) return true;
    return false;
}

/* Entries that do not keep a folder from counting as empty: what file managers, file systems and
 * schedulers put there, and what a job leaves if it is killed before it has written run.json. None
 * has the name of a run's file, so none gets overwritten. */
static bool is_insignificant(DIR *folder, const char *name) {
    static const char *const patterns[] = {".*",    "lost+found", "Thumbs.db", "desktop.ini",
                                           "*.out", "*.err",      "*.log",     "*.[oe][0-9]*"};
    for (size_t i = 0; i < TG_LENGTH(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0) return true;
    return tg_is_partial_name(name) ||
           (!tg_has_extension(name, ".json") && !tg_has_extension(name, ".jsonl") &&
            is_own_log(folder, name));
}

char *tg_first_significant_file(const char *path) {
    DIR *folder = opendir(path);
    if (!folder && errno != ENOENT) tg_raise_errno("use --out", path);
    if (!folder) return NULL;
    const struct dirent *entry;
    do entry = readdir(folder);
    while (entry && is_insignificant(folder, entry->d_name));
    char *name = entry ? tg_text("%s", entry->d_name) : NULL;
    closedir(folder);
    return name;
}

static tg_status check_empty(const char *path) {
    tg_scope scope = tg_scope_begin();
    char *name = tg_first_significant_file(path);
    if (name)
        tg_raise(TG_ERROR_IO,
                 "--out %s is not empty (it holds %s), and has no run.json; name a new or empty "
                 "folder, or that of a run to resume",
                 path, name);
    free(name);
    return tg_scope_pass(scope);
}

/* Resuming reads and extends metrics.jsonl, so its version counts too. */
static tg_status check_resumable(const char *path, const json_t *run) {
    tg_scope scope = tg_scope_begin();
    if (!json_object_get(run, "format_version"))
        tg_raise(TG_ERROR_FORMAT, "it is not of a run of tilegrad");
    tg_check_version(run, "format_version", TG_RUN_VERSION);
    tg_check_version(run, "metrics_version", TG_METRICS_VERSION);
    if (!json_object_get(run, "fingerprints"))
        tg_raise(TG_ERROR_FORMAT, "it has no \"fingerprints\"");
    return tg_scope_pass_in(scope, path);
}

tg_status tg_run_folder_read(const char *folder, json_t **run) {
    *run = NULL;
    if (!tg_folder_has(folder, "run.json")) return TG_OK;
    tg_scope scope = tg_scope_begin();
    char *path = tg_text("%s/run.json", folder);
    json_t *found = path ? tg_load_json(path) : NULL;
    if (found && check_resumable(path, found) == TG_OK) *run = json_incref(found);
    json_decref(found);
    free(path);
    return tg_scope_pass(scope);
}

static tg_status claim(const char *path, tg_lock *lock) {
    json_t *run;
    tg_status status = tg_run_folder_read(path, &run);
    bool is_ours = run || (status == TG_OK && tg_folder_has(path, TG_LOCK_FILE));
    if (is_ours) status = tg_lock_folder(path, lock);
    if (status == TG_OK && !run && !tg_folder_has(path, "run.json")) status = check_empty(path);
    json_decref(run);
    return status;
}

/* A save would tidy the checkpoints too, but a job that resumes at the last step makes none. */
tg_status tg_run_folder_tidy(const char *folder) {
    if (tg_this_rank() > 0) return TG_OK;
    char *checkpoints = tg_text("%s/checkpoints", folder);
    tg_status status = checkpoints ? tg_remove_partials(checkpoints) : TG_ERROR_MEMORY;
    free(checkpoints);
    return status == TG_OK ? tg_remove_partials(folder) : status;
}

tg_status tg_run_folder_claim(const char *path, tg_lock *lock) {
    return tg_share_status(tg_this_rank() == 0 ? claim(path, lock) : TG_OK);
}

/* Jobs that start in the same second are told apart by mkdir, which only one of them wins. */
static tg_status make_new_folder(tg_training *training, const struct tm *now) {
    tg_status status = tg_make_folders("runs");
    char date[32];
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", now);
    const char *type = json_string_value(json_object_get(training->model.config, "model_type"));
    for (int attempt = 1; status == TG_OK; attempt++) {
        free(training->folder);
        training->folder = attempt == 1 ? tg_text("runs/%s-%s", type, date)
                                        : tg_text("runs/%s-%s-%d", type, date, attempt);
        if (!training->folder) return TG_ERROR_MEMORY;
        if (mkdir(training->folder, 0777) == 0) return tg_sync_folder("runs");
        if (errno != EEXIST) status = tg_raise_errno("make the folder", training->folder);
    }
    return status;
}

/* How many folders must be made for this one to exist. */
static int count_missing(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    int count = 0;
    for (char *at = path; count < PATH_MAX && !tg_file_exists(at); at = dirname(at)) count++;
    return count;
}

static tg_status make_folder(tg_training *training, const struct tm *now) {
    training->new_folders =
        training->options.out ? count_missing(training->options.out) : 1 + count_missing("runs");
    if (!training->options.out) return make_new_folder(training, now);
    training->folder = tg_text("%s", training->options.out);
    return training->folder ? tg_make_folders(training->folder) : TG_ERROR_MEMORY;
}

static tg_status make_and_lock(tg_training *training) {
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    tg_status status = make_folder(training, &now);
    return status == TG_OK ? tg_lock_folder(training->folder, &training->lock) : status;
}

static tg_status adopt_folder(tg_training *training, const char *path) {
    if (training->options.out && strcmp(training->options.out, path) != 0)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--out is %s, but %s on rank 0; for separate runs, give --alone",
                        training->options.out, path);
    if (!tg_folder_has(path, TG_LOCK_FILE))
        return tg_raise(TG_ERROR_IO, "cannot see %s; --out must be on a file system that all share",
                        path);
    training->folder = tg_text("%s", path);
    return training->folder ? TG_OK : TG_ERROR_MEMORY;
}

tg_status tg_run_folder_make(tg_training *training) {
    if (training->folder) return TG_OK;
    char path[PATH_MAX] = "";
    tg_status status = tg_share_status(tg_this_rank() == 0 ? make_and_lock(training) : TG_OK);
    if (status != TG_OK) return status;
    if (training->folder) snprintf(path, sizeof path, "%s", training->folder);
    status = tg_broadcast_to_ranks(path, sizeof path);
    return tg_share_status(status == TG_OK && !training->folder ? adopt_folder(training, path)
                                                                : status);
}

/* Errors are dropped, so that the cause of the refusal stays the one that is reported. */
void tg_run_folder_abandon(tg_training *training) {
    if (!training->lock.lease || !training->folder || tg_folder_has(training->folder, "run.json"))
        return;
    tg_scope scope = tg_scope_begin();
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", training->folder, TG_TOKEN_CACHE);
    if (tg_file_exists(path)) tg_remove_tree(path);
    tg_unlock_folder(&training->lock);
    snprintf(path, sizeof path, "%s/%s", training->folder, TG_LOCK_FILE);
    unlink(path);
    char *folder = path;
    for (int i = 0; i < training->new_folders; i++) rmdir(folder = dirname(folder));
    tg_scope_end(scope);
}

static json_t *describe_hardware(void) {
    struct utsname system = {0};
    uname(&system);
    return json_pack("{si so so so so}", "ranks", tg_rank_count(), "host",
                     tg_json_text(system.nodename), "cpu", tg_json_text(tg_info(TG_INFO_CPU)),
                     "instruction_set", tg_json_text(tg_info(TG_INFO_INSTRUCTION_SET)), "gpus",
                     tg_json_text(tg_info(TG_INFO_GPUS)));
}

tg_status tg_run_folder_write(const char *folder, const json_t *run) {
    char *path = tg_text("%s/run.json", folder);
    tg_status status = path ? tg_save_json(path, run) : TG_ERROR_MEMORY;
    free(path);
    return status;
}

json_t *tg_run_folder_describe(json_t *identity, const json_t *earlier) {
    struct tm now;
    char date[32];
    strftime(date, sizeof date, DATE_FORMAT, localtime_r(&(time_t){time(NULL)}, &now));
    const char *started = json_string_value(json_object_get(earlier, "started"));
    json_t *versions = json_pack("{ss so}", "tilegrad", tg_info(TG_INFO_VERSION), "build",
                                 tg_json_text(tg_info(TG_INFO_BUILD)));
    json_t *run =
        json_pack("{si si ss sb so so}", "format_version", TG_RUN_VERSION, "metrics_version",
                  TG_METRICS_VERSION, "started", started ? started : date, "finished", false,
                  "versions", versions, "hardware", describe_hardware());
    if (json_object_update(run, identity) == 0) return run;
    json_decref(run);
    tg_raise(TG_ERROR_MEMORY, "no memory to describe the run");
    return NULL;
}

bool tg_run_has_results(const char *folder) {
    return tg_has_metrics(folder) || tg_folder_has(folder, "checkpoints") ||
           tg_folder_has(folder, "model") || tg_folder_has(folder, "adapter");
}

bool tg_run_has_weights(const char *folder, const json_t *run) {
    char *checkpoints = tg_text("%s/checkpoints", folder);
    bool has_checkpoints = checkpoints && tg_has_checkpoints(checkpoints);
    free(checkpoints);
    return has_checkpoints ||
           (json_is_true(json_object_get(run, "finished")) && tg_run_result(folder));
}

/* A run whose adapter has a base writes no model/. Any there is a user's export, which would be out
 * of date once the run is extended. */
const char *tg_run_result(const char *folder) {
    if (tg_folder_has(folder, "adapter/tilegrad_base.json") &&
        tg_folder_has(folder, "adapter/adapter_config.json"))
        return "adapter";
    if (tg_folder_has(folder, "model/config.json")) return "model";
    return tg_folder_has(folder, "adapter/adapter_config.json") ? "adapter" : NULL;
}

bool tg_run_has_whole_result(const char *folder) {
    const char *result = tg_run_result(folder);
    if (result && strcmp(result, "model") == 0)
        return tg_folder_has(folder, "model/model.safetensors") ||
               tg_folder_has(folder, "model/model.safetensors.index.json");
    return result && tg_folder_has(folder, "adapter/adapter_model.safetensors");
}

double tg_run_started(const json_t *run) {
    const char *text = json_string_value(json_object_get(run, "started"));
    struct tm date = {0};
    if (!text || !strptime(text, DATE_FORMAT, &date)) return (double)time(NULL);
    long ahead_of_utc = date.tm_gmtoff;
    return (double)(timegm(&date) - ahead_of_utc);
}

/* Release 1.0.0 wrote no "model_step". */
int64_t tg_run_model_step(const json_t *run) {
    return json_integer_value(json_is_true(json_object_get(run, "finished"))
                                  ? json_object_get(json_object_get(run, "options"), "steps")
                                  : json_object_get(run, "model_step"));
}

int64_t tg_run_best_step(const char *folder, const json_t *run, int64_t last) {
    tg_best_evaluation best;
    int64_t first = json_integer_value(json_object_get(run, "best_from"));
    if (tg_metrics_best(folder, first, last, NULL, &best) == TG_OK && best.step == 0)
        tg_raise(TG_ERROR_ARGUMENT,
                 "the run in %s has no best step, since none of its checkpoints was validated; "
                 "train with --val and --eval-every",
                 folder);
    return best.step;
}

tg_status tg_raise_no_such_step(const char *folder, int64_t step, bool is_best,
                                const tg_checkpoint_list *kept) {
    enum { MOST_LISTED = 12 };
    char steps[MOST_LISTED * 24] = "none";
    for (size_t i = 0, used = 0; i < kept->count && i < MOST_LISTED; i++)
        used += (size_t)snprintf(steps + used, sizeof steps - used, "%s%" PRId64, i ? ", " : "",
                                 kept->steps[i]);
    return tg_raise(TG_ERROR_ARGUMENT,
                    "the run in %s has no checkpoint of step %" PRId64 "%s; it has %s%s", folder,
                    step, is_best ? ", which was its best" : "", steps,
                    kept->count > MOST_LISTED ? " and older ones" : "");
}

static tg_status save_part(tg_model *model, const char *run, bool is_adapter) {
    char *folder = tg_text("%s/%s", run, is_adapter ? "adapter" : "model");
    tg_status status = folder ? TG_OK : TG_ERROR_MEMORY;
    if (folder && tg_this_rank() == 0 && !tg_is_rehearsing()) status = tg_remove_partials(folder);
    if (status == TG_OK)
        status =
            is_adapter ? tg_model_save_adapter(model, folder) : tg_model_save(model, folder, NULL);
    free(folder);
    return status;
}

tg_status tg_save_result_of_run(const tg_opened_model *model, const char *folder) {
    bool has_adapter = tg_model_lora(model->handle) != NULL;
    tg_status status =
        has_adapter && tg_relies_on_base(model) ? TG_OK : save_part(model->handle, folder, false);
    return status == TG_OK && has_adapter ? save_part(model->handle, folder, true) : status;
}
