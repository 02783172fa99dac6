#include "scheduler/report/differences.h"

#include "runtime/base/shape.h"
#include "scheduler/report/document.h"

/* The set-up has the effect of these flags under another key, which is compared in their place. */
static bool is_compared_by_effect(const char *flag) {
    static const char *const flags[] = {
        "--sched", "--cpus",    "--gpus",        "--split",  "--no-fusion",  "--tf32",
        "--seed",  "--machine", "--micro-batch", "--memory", "--gpu-memory", "--free-placement"};
    for (int f = 0; f < TG_COUNT_OF(flags); f++)
        if (strcmp(flag, flags[f]) == 0) return true;
    return false;
}

/* The values of a repeated flag, and the words that are no flags, are joined by spaces. */
static void add_command(const json_t *command, json_t *settings) {
    size_t index;
    const json_t *item;
    json_array_foreach(command, index, item) {
        const char *value = json_string_value(item);
        if (!value) continue;
        tg_short_text name = {"command"};
        if (strncmp(value, "--", 2) == 0) {
            size_t length = strcspn(value, "=");
            snprintf(name.text, sizeof name.text, "%.*s", (int)length, value);
            value = value[length] ? value + length + 1 : "on";
        }
        if (is_compared_by_effect(name.text)) continue;
        const char *earlier = tg_string_at(settings, name.text);
        json_object_set_new(settings, name.text,
                            json_sprintf("%s%s%s", earlier, *earlier ? " " : "", value));
    }
}

/* One flat object, by the names that a comparison shows. */
static json_t *settings_of(const json_t *report, bool with_setup) {
    static const char *const of_report[] = {"hardware", "cpu", "gpus", "scheduler", "used_workers"};
    static const char *const of_setup[] = {"tilegrad", "build", "seed", "machine",
                                           "machine_checksum"};
    json_t *settings = json_object();
    for (int k = 0; k < TG_COUNT_OF(of_report); k++)
        json_object_set(settings, of_report[k], json_object_get(report, of_report[k]));
    if (!with_setup) return settings;
    const json_t *setup = json_object_get(report, "setup");
    for (int k = 0; k < TG_COUNT_OF(of_setup); k++)
        json_object_set(settings, of_setup[k], json_object_get(setup, of_setup[k]));
    json_t *options = json_object_get(setup, "options");
    json_object_set(settings, "gpu_workers", json_object_get(options, "gpus"));
    json_object_update_missing(settings, options);
    json_object_update_missing(settings, json_object_get(setup, "variables"));
    add_command(json_object_get(setup, "command"), settings);
    return settings;
}

json_t *tg_settings_of(const json_t *source) {
    return settings_of(source, true);
}

json_t *tg_changed_settings(const json_t *before, const json_t *after) {
    /* A trace from before set-ups were recorded would seem to differ in everything. */
    bool with_setup = json_object_get(before, "setup") && json_object_get(after, "setup");
    json_t *first = settings_of(before, with_setup);
    json_t *second = settings_of(after, with_setup);
    json_t *all = json_copy(first);
    json_object_update_missing(all, second);
    json_t *changed = json_array();
    const char *name;
    json_t *either;
    json_object_foreach(all, name, either) {
        json_t *was = json_object_get(first, name);
        json_t *is = json_object_get(second, name);
        if (!json_equal(was, is))
            json_array_append_new(
                changed, json_pack("{ss sO? sO?}", "name", name, "before", was, "after", is));
    }
    json_decref(all);
    json_decref(second);
    json_decref(first);
    return changed;
}
