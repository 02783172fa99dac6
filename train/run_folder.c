#include "train/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "io/json.h"
#include "io/support.h"

enum { RUN_VERSION = 1 };

tg_status tg_run_folder_check(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return errno == ENOENT ? TG_OK : tg_raise_errno("use --out", path);
    const struct dirent *entry;
    do entry = readdir(folder);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    tg_status status = TG_OK;
    if (entry)
        status =
            tg_raise(TG_ERROR_IO, "--out %s is not empty (it holds %s); name a new or empty folder",
                     path, entry->d_name);
    closedir(folder);
    return status;
}

/* Jobs that start in the same second are told apart by mkdir, which only one of them wins. */
static tg_status make_new_folder(tg_job *job, const struct tm *now) {
    tg_status status = tg_make_folders("runs");
    char date[32];
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", now);
    const char *type = json_string_value(json_object_get(job->model.config, "model_type"));
    for (int attempt = 1; status == TG_OK; attempt++) {
        free(job->folder);
        job->folder = attempt == 1 ? tg_text("runs/%s-%s", type, date)
                                   : tg_text("runs/%s-%s-%d", type, date, attempt);
        if (!job->folder) return TG_ERROR_MEMORY;
        if (mkdir(job->folder, 0777) == 0) break;
        if (errno != EEXIST) status = tg_raise_errno("make the folder", job->folder);
    }
    return status;
}

static tg_status make_folder(tg_job *job, const struct tm *now) {
    if (!job->options.out) return make_new_folder(job, now);
    job->folder = tg_text("%s", job->options.out);
    return job->folder ? tg_make_folders(job->folder) : TG_ERROR_MEMORY;
}

/* Tracing may begin hours into the run, which is too late to learn of a wrong path. */
static tg_status check_writable(const char *path) {
    FILE *stream = fopen(path, "ae");
    if (!stream) return tg_raise_errno("write the trace", path);
    fclose(stream);
    return TG_OK;
}

static json_t *describe_options(const tg_job *job) {
    const tg_job_options *options = &job->options;
    const char *validation = options->validation;
    if (!validation && job->validation.count > 0) validation = options->data;
    tg_shape traced = TG_SHAPE(options->traced_steps.first, options->traced_steps.last);
    const struct {
        const char *flag;
        json_t *value;
    } settings[] = {
        {"model", tg_json_text(options->model)},
        {"data", tg_json_text(options->data)},
        {"val", tg_json_text(validation)},
        {"out", tg_json_text(job->folder)},
        {"steps", json_integer(options->schedule.steps)},
        {"epochs", options->epochs ? json_integer(options->epochs) : json_null()},
        {"batch", json_integer(options->batch)},
        {"seq", options->seq ? json_integer(options->seq) : json_null()},
        {"micro_batch", json_integer(options->runtime.micro_batch)},
        {"tokenizer", tg_json_text(options->changes.tokenizer)},
        {"dropout",
         options->changes.dropout < 0 ? json_null() : json_real(options->changes.dropout)},
        {"seed", json_integer(options->seed)},
        {"shuffle", json_boolean(options->shuffle)},
        {"eval_every", json_integer(options->evaluate_every)},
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
        {"min_lr", json_real(options->schedule.min_lr)},
        {"dtype", json_string(tg_dtype_name(options->changes.dtype))},
        {"tf32", json_boolean(options->runtime.tf32)},
        {"cpus", json_integer(tg_count(TG_COUNT_CPU_WORKERS))},
        {"gpus", json_integer(tg_count(TG_COUNT_GPU_WORKERS))},
        {"memory", json_integer(options->runtime.memory)},
        {"gpu_memory", json_integer(options->runtime.gpu_memory)},
        {"sched", tg_json_text(tg_info(TG_INFO_SCHEDULER))},
        {"free_placement", json_boolean(options->runtime.free_placement)},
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

static json_t *describe_hardware(void) {
    struct utsname system = {0};
    uname(&system);
    return json_pack("{so so so so}", "host", tg_json_text(system.nodename), "cpu",
                     tg_json_text(tg_info(TG_INFO_CPU)), "instruction_set",
                     tg_json_text(tg_info(TG_INFO_INSTRUCTION_SET)), "gpus",
                     tg_json_text(tg_info(TG_INFO_GPUS)));
}

static tg_status write_description(const tg_job *job, const struct tm *now) {
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S%z", now);
    json_t *versions = json_pack("{ss so}", "tilegrad", tg_info(TG_INFO_VERSION), "build",
                                 tg_json_text(tg_info(TG_INFO_BUILD)));
    json_t *run =
        json_pack("{si si ss so sO so so}", "format_version", RUN_VERSION, "metrics_version",
                  TG_METRICS_VERSION, "started", date, "options", describe_options(job), "config",
                  job->model.config, "versions", versions, "hardware", describe_hardware());
    char *path = tg_text("%s/run.json", job->folder);
    tg_status status = path ? tg_save_json(path, run) : TG_ERROR_MEMORY;
    free(path);
    json_decref(run);
    return status;
}

tg_status tg_run_folder_create(tg_job *job, tg_metrics *metrics) {
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    tg_status status = make_folder(job, &now);
    if (status == TG_OK && job->options.trace) status = check_writable(job->options.trace);
    if (status == TG_OK) status = tg_metrics_create(job->folder, metrics);
    return status == TG_OK ? write_description(job, &now) : status;
}

tg_status tg_run_folder_save_model(const tg_job *job) {
    char *folder = tg_text("%s/model", job->folder);
    tg_status status = folder ? tg_model_save(&job->model, folder) : TG_ERROR_MEMORY;
    free(folder);
    return status;
}
